"""What becomes of bad rows: they refuse the file, or go to a file of their own."""

from __future__ import annotations

import heapq
import os
import pickle
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import tee
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import BinaryIO

from sidings.api import Rejected, crash_point, sync_folder
from sidings_kit.folders.syncing import make_folder
from sidings_kit.records.batches import BadRow, Source
from sidings_kit.records.faults import FAULT_LIMIT, Flaw
from sidings_kit.records.file import FileReader, RejectsWriter

_LONGEST_NAME = 255
_IN_MEMORY_BYTES = 2**20


class Rejects:
    """Counts the bad rows of one pass, and keeps their first faults."""

    def __init__(self) -> None:
        self.rows = 0
        self.flaws: list[Flaw] = []
        self.bad_lines, self.ruled_lines = array("q"), array("q")
        self._first: Source | None = None
        self._waiting: list[BadRow] = []
        self._postponed: SpooledTemporaryFile[bytes] | None = None

    @property
    def is_full(self) -> bool:
        return len(self.flaws) >= FAULT_LIMIT

    @property
    def first_cells(self) -> Sequence[str]:
        return self._first.cells if self._first else ()

    def add(self, bad: BadRow) -> None:
        self._waiting.append(self._count(bad, self.bad_lines))

    def end_batch(self) -> None:
        """The reader finds a batch's bad rows first, and the database its own after: this puts them in order."""
        for bad in sorted(self._waiting):
            if self._postponed:
                pickle.dump((bad.source.line, bad.flaws), self._postponed)
            else:
                self._write(bad)
        self._waiting.clear()

    def postpone(self) -> None:
        """Has the bad rows wait for `merge`, since a mapping's rules find theirs only after the last batch."""
        self._postponed = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115

    def merge(self, more: Iterable[BadRow], reader: FileReader) -> None:
        """These are in the order of their lines."""
        ahead, postponed = tee(self._read_postponed())
        sources = reader.sources(line for line, _ in ahead)
        earlier = (BadRow(source, flaws) for source, (_, flaws) in zip(sources, postponed, strict=True))
        ruled = (self._count(each, self.ruled_lines) for each in more)
        for bad in heapq.merge(earlier, ruled, key=lambda each: each.source.line):
            self._write(bad)

    def _read_postponed(self) -> Iterator[tuple[int, Sequence[Flaw]]]:
        assert self._postponed
        self._postponed.seek(0)
        with suppress(EOFError):
            while True:
                yield pickle.load(self._postponed)

    def _count(self, bad: BadRow, lines: array[int]) -> BadRow:
        self.rows += 1
        lines.append(bad.source.line)
        if not self._first or bad.source.line < self._first.line:
            self._first = bad.source
        if not self.is_full:
            self.flaws += bad.flaws
        return bad

    def _write(self, bad: BadRow) -> None:
        pass

    def keep(self) -> None:
        """Comes before the commit, so that no row is ever in neither place."""

    def discard(self) -> None:
        """Removes whatever was not kept."""
        if self._postponed:
            self._postponed.close()


class RejectsFile(Rejects):
    """The rows as they came, under their header, and beside them a list of their faults."""

    def __init__(self, path: Path, reader: FileReader, name: str) -> None:
        super().__init__()
        self._paths = [path, faults_beside(path)]
        self._reader = reader
        self._name = name
        self._streams: list[BinaryIO] = []
        self._rows: RejectsWriter | None = None

    def _write(self, bad: BadRow) -> None:
        if not self._rows:
            self._open()
            self._rows = self._reader.rejects_writer(self._streams[0])
        self._rows.write(bad.source)
        self._streams[1].writelines(f"{flaw.describe(self._name)}\n".encode() for flaw in bad.flaws)

    def _open(self) -> None:
        try:
            make_folder(self._paths[0].parent)
            for each in self._paths:
                self._streams.append(_unfinished(each).open("wb"))
        except OSError as error:
            raise Rejected(
                f"Cannot write the bad rows of {self._name} to {self._paths[0]}: {error}. Nothing was loaded."
            ) from None

    def keep(self) -> None:
        if self._rows:
            self._rows.close()
        elif self._paths[0].exists():
            # A try that never committed wrote them. Its rows load now, and must not be sent again.
            for each in reversed(self._paths):
                each.unlink(missing_ok=True)
        for stream, path in zip(self._streams, self._paths, strict=False):
            stream.flush()
            os.fsync(stream.fileno())
            stream.close()
            with crash_point("the rename of a file of rejected rows"):
                _unfinished(path).replace(path)
        if self._streams:
            sync_folder(self._paths[0].parent)
        self._streams = []

    def discard(self) -> None:
        super().discard()
        if self._rows:
            self._rows.abandon()
        for stream, path in zip(self._streams, self._paths, strict=False):
            stream.close()
            _unfinished(path).unlink(missing_ok=True)


def faults_beside(rows: Path) -> Path:
    return _beside(rows, "", ".faults.txt")


def _unfinished(path: Path) -> Path:
    return _beside(path, ".", ".faults.part" if path.name.endswith(".faults.txt") else ".part")


def _beside(path: Path, prefix: str, suffix: str) -> Path:
    """The name is cut where it would be too long for a file system."""
    name = os.fsencode(path.name)[: _LONGEST_NAME - len(prefix + suffix)].decode(errors="ignore")
    return path.with_name(prefix + name + suffix)
