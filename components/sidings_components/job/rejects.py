"""What becomes of bad rows: they refuse the file, or go to a file of their own."""

from __future__ import annotations

import os
from pathlib import Path
from typing import BinaryIO

from sidings.api import Rejected, crash_point
from sidings_kit.folders.syncing import make_folder, sync_folder
from sidings_kit.records.batches import BadRow
from sidings_kit.records.faults import FAULT_LIMIT, Flaw
from sidings_kit.records.file import FileReader, RejectsWriter

_LONGEST_NAME = 255


class Rejects:
    """Counts the bad rows of one pass, and keeps their first faults."""

    def __init__(self) -> None:
        self.rows = 0
        self.flaws: list[Flaw] = []
        self._waiting: list[BadRow] = []

    @property
    def is_full(self) -> bool:
        return len(self.flaws) >= FAULT_LIMIT

    def add(self, bad: BadRow) -> None:
        self.rows += 1
        if not self.is_full:
            self.flaws += bad.flaws
        self._waiting.append(bad)

    def end_batch(self) -> None:
        """The reader finds a batch's bad rows first, and the database its own after: this puts them in order."""
        for bad in sorted(self._waiting):
            self._write(bad)
        self._waiting.clear()

    def _write(self, bad: BadRow) -> None:
        pass

    def keep(self) -> None:
        """Comes before the commit, so that no row is ever in neither place."""

    def discard(self) -> None:
        """Removes whatever was not kept."""


class RejectsFile(Rejects):
    """The rows as they came, under their header, and beside them a list of their faults."""

    def __init__(self, path: Path, reader: FileReader, name: str) -> None:
        super().__init__()
        self._paths = [path, _beside(path, "", ".faults.txt")]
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
        if self._rows:
            self._rows.abandon()
        for stream, path in zip(self._streams, self._paths, strict=False):
            stream.close()
            _unfinished(path).unlink(missing_ok=True)


def _unfinished(path: Path) -> Path:
    return _beside(path, ".", ".faults.part" if path.name.endswith(".faults.txt") else ".part")


def _beside(path: Path, prefix: str, suffix: str) -> Path:
    """The name is cut where it would be too long for a file system."""
    name = os.fsencode(path.name)[: _LONGEST_NAME - len(prefix + suffix)].decode(errors="ignore")
    return path.with_name(prefix + name + suffix)
