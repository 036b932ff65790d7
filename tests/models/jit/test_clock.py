import time

from milliner_models.jit import clock

SCRIPT = """
from numba.core import event
from milliner_models.jit import clock

readings = set()
class Reader(event.Listener):
    on_start = on_end = lambda *_: readings.add(clock.now())

with event.install_listener("numba:compile", Reader()):
    first_scaled(np.array([21]))
print(len(readings))
"""


def test_the_clock_stands_still_while_a_kernel_compiles(program):
    assert program.run(SCRIPT) == ("1", True)


def test_the_clock_goes_on_from_where_the_first_of_two_pauses_stopped_it():
    with clock.paused():
        stopped_at = clock.now()
        with clock.paused():
            time.sleep(0.05)
        assert clock.now() == stopped_at
        last_moment = time.monotonic()
    time.sleep(0.01)
    assert 0.01 <= clock.now() - stopped_at <= time.monotonic() - last_moment
