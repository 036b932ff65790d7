"""Memory that the workers share, made before they fork: a slot of counters for each."""

import mmap
from collections.abc import Iterator

WIDTH = 20
MAX_SERIES = 8192

FREE, STARTING, SERVING, DRAINING = range(4)

_NAME_BYTES = 256
# The places of the three 64-bit numbers in a slot's head.
_STATE, _ROWS, _CONNECTIONS = range(3)


class WorkerSlot:
    """Named rows of WIDTH numbers. One worker writes; its successor carries the counts on."""

    def __init__(self) -> None:
        self._head = memoryview(mmap.mmap(-1, 24)).cast("q")
        self._names = mmap.mmap(-1, MAX_SERIES * _NAME_BYTES)
        self.cells = memoryview(mmap.mmap(-1, MAX_SERIES * WIDTH * 8)).cast("d")

    @property
    def state(self) -> int:
        return self._head[_STATE]

    @state.setter
    def state(self, state: int) -> None:
        self._head[_STATE] = state

    @property
    def connections(self) -> int:
        return self._head[_CONNECTIONS]

    @connections.setter
    def connections(self, count: int) -> None:
        self._head[_CONNECTIONS] = count

    def __len__(self) -> int:
        return self._head[_ROWS]

    def __iter__(self) -> Iterator[tuple[tuple[str, ...], int]]:
        """Each row's name, and the place of its first cell."""
        for row in range(len(self)):
            name = self._names[row * _NAME_BYTES : (row + 1) * _NAME_BYTES].rstrip(b"\0")
            yield tuple(name.decode().split("\t")), row * WIDTH

    def add(self, name: tuple[str, ...]) -> int:
        row, text = len(self), "\t".join(name).encode().ljust(_NAME_BYTES, b"\0")
        self._names[row * _NAME_BYTES : (row + 1) * _NAME_BYTES] = text[:_NAME_BYTES]
        # The row is counted last, so that no reader meets half a name.
        self._head[_ROWS] = row + 1
        return row * WIDTH


class WorkerSlots:
    def __init__(self, workers: int) -> None:
        # During a restart, old workers drain beside the new.
        self._slots = [WorkerSlot() for _ in range(3 * workers + 8)]

    def __iter__(self) -> Iterator[WorkerSlot]:
        return iter(self._slots)

    def claim(self) -> WorkerSlot:
        slot = next((slot for slot in self._slots if slot.state == FREE), self._slots[-1])
        slot.state = STARTING
        return slot

    def anyone(self, state: int) -> bool:
        return any(slot.state == state for slot in self._slots)
