"""Reads several streams as one."""

import io
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO

from sidings.api import Rejected

Piece = tuple[int, Callable[[], BinaryIO]]
"""A size, and how to open a stream of that size."""
_CHUNK = 2**20


class Concatenation(io.RawIOBase):
    """Holds one chunk at a time. With `left` set, it ends after that many more bytes until `left` is set again."""

    def __init__(self, pieces: Iterable[Piece], start: int = 0) -> None:
        self._chunks = _chunks(pieces, start)
        self._chunk = memoryview(b"")
        self.left = 0

    def take(self, size: int) -> bytes:
        """Fewer only at the end."""
        self.left = size
        return b"".join(iter(lambda: self.read(min(self.left, _CHUNK)), b""))

    def readinto(self, buffer: Any) -> int:
        if self.left and not self._chunk:
            self._chunk = memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._chunk), self.left)
        buffer[:size], self._chunk = self._chunk[:size], self._chunk[size:]
        self.left -= size
        return size


def _chunks(pieces: Iterable[Piece], start: int) -> Iterator[bytes]:
    for size, open_stream in pieces:
        if start < size:
            with open_stream() as stream:
                left = size - stream.seek(start)
                while left:
                    if not (chunk := stream.read(min(left, _CHUNK))):
                        raise Rejected(f"An attachment in the store lacks its last {left:,} bytes.")
                    left -= len(chunk)
                    yield chunk
        start = max(start - size, 0)
