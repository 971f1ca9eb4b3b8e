"""Reads a file only if nobody is writing it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from sidings.api import has_writer, open_untrusted


class StillWritten(Exception):
    """The file is not whole yet."""


def open_file(path: Path) -> BinaryIO:
    return os.fdopen(open_untrusted(path), "rb", buffering=2**16)


def check_closed(path: Path, *, seems_written: bool = False) -> None:
    """Raises `StillWritten` if the file is open for writing, and `OSError` if it cannot be read."""
    descriptor = open_untrusted(path)
    try:
        _refuse_writers(descriptor, seems_written)
    finally:
        os.close(descriptor)


@contextmanager
def unchanged(path: Path, seen: os.stat_result) -> Iterator[BinaryIO]:
    """Opens a file, and on leaving raises `StillWritten` unless it is still as it was seen."""
    with open_file(path) as stream:
        yield stream
        _refuse_writers(stream.fileno())
        now = os.fstat(stream.fileno())
        if (now.st_size, now.st_mtime_ns) != (seen.st_size, seen.st_mtime_ns):
            raise StillWritten("changed while it was read")


def _refuse_writers(descriptor: int, seems_written: bool = False) -> None:
    """Where the system does not say, the events decide if they saw a writer, and else the quiet time."""
    is_written = has_writer(descriptor)
    if seems_written if is_written is None else is_written:
        raise StillWritten("is open for writing")
