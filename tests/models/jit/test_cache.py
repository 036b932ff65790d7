"""Whatever state the cache is in, kernels give the right answer."""

import os
import shutil
from pathlib import Path

import pytest

from milliner_models.jit import cache

COMPILED, LOADED = ("42", True), ("42", False)


def flip_bytes(path):
    """Of the machine code, which follows its object file's header."""
    content = bytearray(path.read_bytes())
    start = max(content.find(b"\x7fELF"), 0) + 64
    content[start : start + 256] = bytes(byte ^ 0x10 for byte in content[start : start + 256])
    path.write_bytes(content)


def replace_with_folder(path):
    path.unlink()
    path.mkdir()


def replace_with_file(path):
    shutil.rmtree(path)
    path.write_text("in the way")


DAMAGE = {
    "truncated index": ("*.nbi", lambda path: os.truncate(path, 40)),
    "empty index": ("*.nbi", lambda path: os.truncate(path, 0)),
    "garbage index": ("*.nbi", lambda path: path.write_bytes(b"\x80\x05garbage")),
    "truncated code": ("*.nbc", lambda path: os.truncate(path, 2000)),
    "empty code": ("*.nbc", lambda path: os.truncate(path, 0)),
    "garbage code": ("*.nbc", lambda path: path.write_bytes(b"garbage" * 1000)),
    "flipped code": ("*.nbc", flip_bytes),
    "missing code": ("*.nbc", Path.unlink),
    "folder for a checksum": ("checksum", replace_with_folder),
    "file for an entry": ("first_scaled-*", replace_with_file),
}


@pytest.mark.parametrize(("pattern", "damage"), DAMAGE.values(), ids=DAMAGE)
def test_damage_is_repaired(program, pattern, damage):
    assert program.run() == COMPILED
    [path] = program.cache.rglob(pattern)
    damage(path)
    assert [program.run(), program.run()] == [COMPILED, LOADED]


def test_with_nowhere_to_write_every_run_compiles(installed):
    del installed.environment["NUMBA_CACHE_DIR"]
    assert [installed.run(), installed.run()] == [COMPILED, COMPILED]


def test_a_file_in_the_way_of_the_folder_sends_the_cache_home(installed):
    installed.cache.write_text("in the way")
    installed.environment["HOME"] = str(installed.folder)
    assert [installed.run(), installed.run()] == [COMPILED, LOADED]
    assert list((installed.folder / ".cache").rglob("*.nbc"))


def test_a_read_only_cache_is_read(installed):
    assert installed.run() == COMPILED
    for path in [installed.cache, *installed.cache.rglob("*")]:
        path.chmod(0o555)
    assert installed.run() == LOADED
    assert installed.run("print(first_scaled(np.array([0.25])))") == ("0.5", True)


def test_a_full_disk_costs_only_the_cache(program):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))\n"
    assert program.run(limit + "print(first_scaled(np.array([21])))") == COMPILED
    assert program.run() == COMPILED
    assert program.run(limit + "print(first_scaled(np.array([21])))").printed == "42"
    assert program.run() == LOADED


def test_processes_that_compile_at_once_keep_each_signature(program):
    kinds = ["int8", "int64", "float32", "float64"]
    calls = [f"print(int(first_scaled(np.array([21], np.{kind}))))" for kind in kinds]
    rivals = [program.start(call) for call in calls]
    assert [program.finish(rival) for rival in rivals] == [COMPILED] * len(kinds)
    assert program.run("\n".join(calls)) == ("\n".join(["42"] * len(kinds)), False)


def test_the_users_own_functions_are_cached_where_they_would_be(program):
    own = "import numba\n@numba.njit(cache=True)\ndef one():\n    return 1\n"
    (program.folder / "own.py").write_text(own)
    program.run("length(np.zeros(1))\nimport own\nown.one()")
    [index] = program.cache.rglob("own.one*.nbi")
    assert index.parent.parent == program.cache


def test_the_entries_used_least_recently_are_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "CHOSEN_FOLDER", str(tmp_path))
    monkeypatch.setattr(cache, "MOST_ENTRIES", 3)
    for age, name in enumerate(["used", "unused", "recent"]):
        cache.write(name, {"code": name.encode()})
        os.utime(next(tmp_path.glob(f"*/{name}")), (age, age))
    assert cache.read("used") == {"code": b"used"}
    cache.write("new", {"code": b"new"})
    assert {path.name for path in tmp_path.glob("*/*")} == {"used", "recent", "new"}
