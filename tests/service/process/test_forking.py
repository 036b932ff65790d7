"""The master has one thread whenever it forks."""

import os
import signal
import subprocess
import sys

import pytest

from milliner_models.errors import MillinerError, Refused
from milliner_service.process.forking import in_child
from tests.support.forks import threads_at_forks, watching_forks
from tests.support.ports import eventually
from tests.support.server import serving


def python(code):
    finished = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout.strip()


def test_no_thread_runs_beside_the_first_fork_or_a_later_one(store, tmp_path):
    with serving(store, env=watching_forks(tmp_path)) as server:
        server.process.send_signal(signal.SIGHUP)
        eventually(lambda: len(server.events("ready")) == 2)
        assert threads_at_forks(server.log_text()) == {1}


def test_a_worker_gets_its_blas_threads_and_work_in_a_child_leaves_none():
    code = """
import os, threading, time
os.environ["OPENBLAS_NUM_THREADS"] = "2"
from threadpoolctl import threadpool_info
from milliner_service.process import forking
forking.import_numpy_without_threads()
forking.in_child(lambda: threading.Thread(target=time.sleep, args=[9], daemon=True).start())
before = threadpool_info()
forking.start_blas_threads()
print(threading.active_count(), *(pool["num_threads"] for pool in before + threadpool_info()))
"""
    # NumPy for macOS uses the system's BLAS, which has no pool.
    assert python(code) == ("1 1 2" if sys.platform == "linux" else "1")


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_child_gives_its_result_its_failure_or_word_of_its_death():
    def refuse():
        raise Refused("No.", code="keys_needed")

    assert in_child(os.getppid) == os.getpid()
    with pytest.raises(Refused, match="No") as refusal:
        in_child(refuse)
    assert refusal.value.code == "keys_needed"
    with pytest.raises(MillinerError, match="killed"):
        in_child(signal.raise_signal, signal.SIGKILL)
