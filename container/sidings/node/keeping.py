"""Puts kept files away so that each takes room once, and lets them go when they are old."""

from __future__ import annotations

import hashlib
import io
import logging
import os
import threading
import zlib
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO, cast

import msgspec
import sqlalchemy as sa

from sidings.api import BYTES, Attachment, ClockHistory, Keeper, Outage, Rejected, crash_point
from sidings.bus.bus import Bus
from sidings.node.receipt_checks import ReceiptChecks
from sidings.store.kept_files import IS_AS_IT_CAME, column

_FILES_PER_COMMIT = 200
_PAUSE = 5
_TURNS_PER_CHECK = 120
_PRUNE_EVERY = 600
_GZIP_AT_ITS_QUICKEST = 1, zlib.DEFLATED, 31
log = logging.getLogger(__name__)


class Keeping:
    def __init__(
        self, bus: Bus, home: Path, keepers: Callable[[], Mapping[str, Keeper]], closing: threading.Event
    ) -> None:
        self._bus, self._kept, self._home = bus, bus.store.kept_files, home
        self._keepers, self._closing = keepers, closing
        self._next_pruning = 0.0

    def start(self, checks: ReceiptChecks) -> Callable[[], None]:
        """On a thread of its own, since a large file takes long. Returns what waits for it, once `closing` is set."""
        thread = threading.Thread(target=self._run, args=(checks,), name="keeping", daemon=True)
        thread.start()
        return partial(thread.join, _PAUSE)

    def tidy(self, older_than: float = 0) -> None:
        self._put_away_new(older_than)
        self._prune()

    def _run(self, checks: ReceiptChecks) -> None:
        for turn in count():
            if self._closing.wait(_PAUSE):
                return
            try:
                # A source archives a file just after it hands it in, so the very newest are left for the next turn.
                self.tidy(older_than=_PAUSE)
                if turn % _TURNS_PER_CHECK == 0:
                    checks.check_within(0)
            except Outage as error:
                log.debug("kept files must wait: %s", error)
            except Exception:
                log.exception("the upkeep of kept files failed")

    def _put_away_new(self, older_than: float) -> None:
        due = IS_AS_IT_CAME, column.kept_at <= self._bus.clock.time() - older_than
        archive, after = _Archive(self._home), 0
        while rows := self._kept.rows(*due, column.position > after, most=_FILES_PER_COMMIT):
            copies: list[tuple[sa.Row[Any], Attachment | str]] = []
            for row in rows:
                try:
                    # Other nodes on the store cannot read this home.
                    twin = None if self._bus.store.database.shared else archive.twin_of(row)
                    copies.append((row, twin or self._compressed(row)))
                except Rejected as error:
                    log.debug("%s cannot be put away: %s", row.name, error)
            with crash_point("the putting away of kept files"):
                self._write(self._kept.put_away, copies)
            after = rows[-1].position

    def _prune(self) -> None:
        """A file that is in the archive can be replayed for as long as the archive has it."""
        bus = self._bus
        history = msgspec.convert(bus.store.fact("clock"), ClockHistory | None)
        if history is None or bus.clock.monotonic() < self._next_pruning:
            return
        for owner, keeper in self._keepers().items():
            if self._kept.count(column.owner == owner, column.days != keeper.days):
                self._write(self._kept.set_days, owner, keeper.days)
        for (days,) in bus.store.database.read("SELECT DISTINCT days FROM sidings_kept_files WHERE days > 0"):
            old, after = (column.days == days, column.kept_at < history.cutoff(days * 86400)), 0
            while rows := self._kept.rows(*old, column.position > after, most=10 * _FILES_PER_COMMIT):
                if gone := [row.position for row in rows if not (row.path and (self._home / row.path).exists())]:
                    self._write(self._kept.delete, gone)
                after = rows[-1].position
        self._next_pruning = bus.clock.monotonic() + _PRUNE_EVERY

    def _write(self, operation: Callable[..., None], *arguments: object) -> None:
        self._bus.write(lambda _: operation(*arguments))

    def _compressed(self, row: sa.Row[Any]) -> Attachment:
        with self._kept.open(row.position, self._home) as source:
            return self._bus.store.blobs.attach(row.name, cast(BinaryIO, _Packing(source, self._closing.is_set)), BYTES)


class _Packing:
    """Reads a stream as gzip."""

    def __init__(self, source: BinaryIO, is_closing: Callable[[], bool]) -> None:
        self._source, self._is_closing = source, is_closing
        self._packer = zlib.compressobj(*_GZIP_AT_ITS_QUICKEST)
        self._packed, self._has_ended = io.BytesIO(), False

    def read(self, size: int) -> bytes:
        while not (data := self._packed.read(size)) and not self._has_ended:
            if self._is_closing():
                raise Outage("The node is stopping.")
            block = self._source.read(2**20)
            self._has_ended = not block
            self._packed = io.BytesIO(self._packer.compress(block) if block else self._packer.flush())
        return data


class _Archive:
    """The home's `archive/<source>/<day>/`, in which sources put the files that they take."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self._listings: dict[str, list[tuple[str, str]]] = {}

    def twin_of(self, row: sa.Row[Any]) -> str | None:
        """The path, from the home, of a file with the same bytes."""
        for path in self._namesakes(row):
            with suppress(OSError):
                if path.stat().st_size == row.size and str(path).isprintable():
                    with path.open("rb") as file:
                        if hashlib.file_digest(file, "sha256").hexdigest() == row.sha256:
                            return path.relative_to(self._home).as_posix()
        return None

    def _namesakes(self, row: sa.Row[Any]) -> Iterator[Path]:
        """Where a name is taken, an archive adds a hyphen and a tag to its stem."""
        name, taken_on = Path(row.name), datetime.fromtimestamp(row.taken_in, UTC).date()
        for day in (taken_on, taken_on + timedelta(days=1)):
            listing = self._listing(day.isoformat())
            for start in (name.name, f"{name.stem}-"):
                alike = listing[bisect_left(listing, (start,)) : bisect_left(listing, (f"{start}\U0010ffff",))]
                yield from (Path(folder, found) for found, folder in alike)

    def _listing(self, day: str) -> list[tuple[str, str]]:
        if day not in self._listings:
            walked = (each for top in self._home.glob(f"archive/*/{day}") for each in os.walk(top))
            self._listings[day] = sorted((name, folder) for folder, _, names in walked for name in names)
        return self._listings[day]
