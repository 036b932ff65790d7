import os

import pytest

from milliner_models.system.cores import usable_cores

pytestmark = pytest.mark.skipif(usable_cores() < 2, reason="One core needs no other process.")

# Prints the answers, how many processes it started, and whether it compiled anything itself.
SCRIPT = """
import sys
from numba.core import event
from milliner_models.jit.parallel import side_by_side

started = []
sys.addaudithook(lambda name, _: started.append(name) if name == "subprocess.Popen" else None)
with event.install_recorder("numba:compile") as compiled:
    answers = side_by_side(lambda: first_scaled(np.array([21])), lambda: length(np.zeros(5)))
print(*answers, len(started), bool(compiled.buffer))
"""


def test_kernels_are_compiled_in_a_process_each_and_only_once(program):
    assert program.run(SCRIPT) == ("42 5 2 False", True)
    assert program.run(SCRIPT) == ("42 5 0 False", False)


def test_a_script_with_no_main_guard_runs_once(program):
    script = program.folder / "script.py"
    imports = "import numpy as np\nfrom kernels import *\nfrom others import *\n"
    script.write_text(imports + "open('runs', 'a').write('once')\n" + SCRIPT)
    assert program.run("import runpy; runpy.run_path('script.py', run_name='__main__')").compiled
    assert (program.folder / "runs").read_text() == "once"


def test_code_arrives_though_it_cannot_be_cached(installed):
    del installed.environment["NUMBA_CACHE_DIR"]
    assert installed.run(SCRIPT) == ("42 5 2 False", True)


@pytest.mark.parametrize("interpreter", ["/no/such/python", "false"])
def test_a_compiler_that_fails_leaves_the_work_to_its_caller(program, interpreter):
    script = f"import sys; sys.executable = {interpreter!r}" + SCRIPT
    assert program.run(script) == ("42 5 2 True", True)


def test_a_source_that_changes_after_import_does_not_change_the_answer(program):
    upgrade = "import pathlib\nfile = pathlib.Path('constants.py')\n"
    upgrade += "file.write_text(file.read_text().replace('2', '3'))"
    assert program.run(upgrade + SCRIPT).printed.startswith("42 5")
    assert program.run() == ("63", True)


def test_no_scratch_folder_is_left(program):
    scratch = program.folder / "scratch"
    scratch.mkdir()
    program.environment["TMPDIR"] = os.fspath(scratch)
    program.run(SCRIPT)
    assert not list(scratch.iterdir())


def test_an_interrupt_ends_the_compilers_and_the_wait(program):
    script = """
import os, polars, signal, sys, threading
from milliner_models.jit.parallel import side_by_side

# This compiler never answers.
sys.executable = os.path.abspath("stuck")
threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    side_by_side(lambda: length(np.zeros(5)))
except KeyboardInterrupt:
    print("interrupted")
"""
    (program.folder / "stuck").write_text("#!/bin/sh\nexec sleep 600\n")
    (program.folder / "stuck").chmod(0o755)
    assert program.run(script).printed == "interrupted"
