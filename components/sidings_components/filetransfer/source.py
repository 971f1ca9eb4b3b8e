"""The consuming side: scans the folder, waits for files to be whole, and takes them in batches."""

import logging
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from sidings.api import Consumer, Context, Outage, Poll, Step
from sidings_components.filetransfer.archive import Archive
from sidings_components.filetransfer.claims import owner_name
from sidings_components.filetransfer.events import FolderEvents
from sidings_components.filetransfer.moving import MovingIntake
from sidings_components.filetransfer.offers import Offers, batches
from sidings_components.filetransfer.remote.intake import CopyingIntake
from sidings_components.filetransfer.remote.opening import folder_to_copy_from
from sidings_components.filetransfer.scan import FileT, Listing
from sidings_components.filetransfer.settings import SourceSettings
from sidings_components.filetransfer.waiting import WaitingRoom
from sidings_kit.folders.names import is_unfinished, shown

log = logging.getLogger("sidings.filetransfer")

MOST_WARNINGS = 20
_SOON = 0.1
_LONGEST_DOWNLOAD = 3600.0
_BETWEEN_MENTIONS = 60.0


class Intake(Protocol[FileT]):
    """Both methods add to `warnings` what `sidings status` should say."""

    def scan(self, warnings: list[str]) -> Listing[FileT]:
        """Finishes with the files that are accepted already, and lists the others."""

    def take(self, batch: Sequence[FileT], warnings: list[str]) -> int:
        """Accepts what it can of these files in one commit, and returns how many that was."""


class FolderSource(Consumer[SourceSettings]):
    admin_operations = ("backlog",)
    keeps_thread = False

    def __init__(self, settings: SourceSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._offers = Offers(settings, context)
        self.sample = self._offers.packer.sample()
        self._waiting = WaitingRoom(settings)
        self._remote = folder_to_copy_from(settings, settings.folder, context.timeout)
        self._events: FolderEvents | None = None
        self._mentioned: set[str] = set()
        self._next_mention = -math.inf
        if isinstance(settings.folder, str):
            # Each request has a deadline, so a long poll is a large download.
            self.stuck_after = _LONGEST_DOWNLOAD

    def open(self) -> None:
        settings, context = self.settings, self.context
        self._owner = owner_name(context.store_id, context.address.key)
        self._archive = Archive(self._remote.url.path if self._remote else Path(settings.folder), settings, context)
        parts = (settings, context, self._owner, self._offers, self._waiting, self._archive)
        self._intake: Intake[Any]
        if self._remote:
            self._intake = CopyingIntake(self._remote, *parts)
        else:
            self._events = FolderEvents(Path(settings.folder), settings.subfolders, context.wake)
            self._intake = MovingIntake(self._events, *parts)

    def stop(self) -> None:
        if self._events:
            self._events.stop()
        if self._remote:
            self._remote.close()

    def administer(self, operation: str, arguments: Mapping[str, Any], step: Step) -> int | None:
        """How many files are in the folder, for `status` to show while the source is halted. It asks no server."""
        return self._intake.count() if isinstance(self._intake, MovingIntake) else None

    def poll(self) -> Poll:
        period = self.settings.polling_period.total_seconds()
        if self._events and self.settings.events and self._events.listen():
            period = min(period, _SOON)
        with self.context.exclusive(f"filetransfer:{self._owner}") as alone:
            if not alone:
                return Poll(min(period, _SOON), pending=True)
            warnings: list[str] = []
            try:
                return self._scan(period, warnings)
            finally:
                if (more := len(warnings) - MOST_WARNINGS) > 0:
                    warnings[MOST_WARNINGS:] = [f"And {more:,} more."]
                self.context.warn(warnings)

    def _scan(self, period: float, warnings: list[str]) -> Poll:
        started = self.context.monotonic()
        if isinstance(folder := self.settings.folder, Path) and folder.resolve() == self.context.home.resolve():
            raise Outage(f"{shown(folder)} is the node's home, and holds its store. Watch another folder.")
        listing = self._intake.scan(warnings)
        now = self.context.monotonic()
        self._mention_unmatched(listing.unmatched, now)
        verdict = self._waiting.review(listing, now)
        warnings += listing.warnings + verdict.warnings
        # Listing a huge folder again after every second would take longer than emptying it.
        deadline = now + max(1.0, 4 * (now - started))
        for batch in batches(verdict.ready):
            taken = self._intake.take(batch, warnings)
            if taken and self.context.monotonic() > deadline:
                return Poll(0, pending=True)
        self._archive.prune()
        until_quiet = max(verdict.next_ready - self.context.monotonic(), min(_SOON, verdict.next_ready - now))
        return Poll(min(period, until_quiet), verdict.pending)

    def _mention_unmatched(self, names: set[str], now: float) -> None:
        """A misnamed file would lie there without a word. It is no warning, since it may be for another reader."""
        if now < self._next_mention:
            return
        if new := [name for name in names - self._mentioned if not is_unfinished(name)]:
            files = shown(min(new)) + (f" and {len(new) - 1:,} more" if len(new) > 1 else "")
            patterns = " or ".join(self.settings.filename)
            log.info("left %s in the folder: only files named %s are taken", files, patterns)
            self._next_mention = now + _BETWEEN_MENTIONS
        self._mentioned = names
