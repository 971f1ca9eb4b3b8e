"""Records which exchanges are being worked on, so that the next start knows which were when the process died."""

import mmap
from pathlib import Path

_SLOTS = 4096


class InFlight:
    """A mapped file: writing to it needs no system call, and what was written outlives the process."""

    def __init__(self, path: Path) -> None:
        with path.open("a+b") as file:
            # Real zeros, because writing to a hole in a mapped file kills the process when the disk is full.
            file.write(bytes(max(_SLOTS * 8 - file.tell(), 0)))
            file.flush()
            self._slots = memoryview(mmap.mmap(file.fileno(), _SLOTS * 8)).cast("q")
        self._free = list(range(_SLOTS))

    def positions(self) -> list[int]:
        return [position for position in self._slots if position]

    def clear(self) -> None:
        self._slots.cast("B")[:] = bytes(_SLOTS * 8)

    def add(self, position: int) -> int:
        slot = self._free.pop()
        self._slots[slot] = position
        return slot

    def remove(self, slot: int) -> None:
        self._slots[slot] = 0
        self._free.append(slot)
