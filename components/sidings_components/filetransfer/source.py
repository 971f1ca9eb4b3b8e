"""The consuming side: each file is claimed, copied, accepted and only then archived."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from sidings.api import Consumer, Context, Offer, Outage, Poll, Rejected, Step, derived_id
from sidings_components.filetransfer.archive import Archive
from sidings_components.filetransfer.claims import Claim, owner_name
from sidings_components.filetransfer.disk import cause
from sidings_components.filetransfer.events import Doorbell
from sidings_components.filetransfer.messages import Packer
from sidings_components.filetransfer.names import Wildcards, shown
from sidings_components.filetransfer.parts import fill
from sidings_components.filetransfer.reading import StillWritten, check_closed, unchanged
from sidings_components.filetransfer.scan import Found, Listing, Scanner, folder_is_down
from sidings_components.filetransfer.settings import SourceSettings
from sidings_components.filetransfer.waiting import WaitingRoom

BATCH_FILES = 256
BATCH_BYTES = 8 * 2**20
MOST_WARNINGS = 20
_SOON = 0.1
# Another node's claim is at work for as long as a copy takes. After this many seconds it looks abandoned.
_ABANDONED_AFTER = 600


class FolderSource(Consumer[SourceSettings]):
    admin_operations = ("backlog",)

    def __init__(self, settings: SourceSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._packer = Packer(settings, context)
        self.sample = self._packer.sample()
        self._scanner = Scanner(Wildcards(settings.filename), settings.marker, settings.subfolders)
        self._waiting = WaitingRoom(settings)
        self._doorbell = Doorbell(settings.folder, settings.subfolders, context.wake)
        self._warnings: list[str] = []

    def open(self) -> None:
        self._owner = owner_name(self.context.store_id, self.context.address.key)
        self._archive = Archive(self.settings.folder, self.settings, self.context)

    def stop(self) -> None:
        self._doorbell.stop()

    def administer(self, operation: str, arguments: Mapping[str, Any], step: Step) -> int | None:
        """How many files are in the folder, for `status` to show while the source is paused or stopped."""
        with suppress(Outage):
            return len(
                self._scanner.scan(self.settings.folder, leave_out=(self._archive.root, self.context.home)).files
            )
        return None

    def poll(self) -> Poll:
        period = self.settings.polling_period.total_seconds()
        if self.settings.events and self._doorbell.listen():
            period = min(period, _SOON)
        with self.context.exclusive(f"filetransfer:{self._owner}") as alone:
            if not alone:
                return Poll(min(period, _SOON), pending=True)
            self._warnings = []
            try:
                return self._scan(period)
            finally:
                if (more := len(self._warnings) - MOST_WARNINGS) > 0:
                    self._warnings[MOST_WARNINGS:] = [f"And {more:,} more."]
                self.context.warn(self._warnings)

    def _scan(self, period: float) -> Poll:
        started = self.context.monotonic()
        if self.settings.folder.resolve() == self.context.home.resolve():
            raise Outage(
                f"{shown(self.settings.folder)} is the node's home, and holds its store. Watch another folder."
            )
        try:
            listing = self._scanner.scan(self.settings.folder, leave_out=(self._archive.root, self.context.home))
        except Outage:
            self._doorbell.stop()
            raise
        self._resume_claims(listing)
        now = self.context.monotonic()
        verdict = self._waiting.review(listing, now)
        self._warnings += listing.warnings + verdict.warnings
        # Listing a huge folder again after every second would take longer than emptying it.
        deadline = now + max(1.0, 4 * (now - started))
        for batch in _batches(verdict.ready):
            taken = self._take(batch)
            if taken and self.context.monotonic() > deadline:
                return Poll(0, pending=True)
        self._archive.prune()
        until_quiet = max(verdict.next_ready - self.context.monotonic(), min(_SOON, verdict.next_ready - now))
        return Poll(min(period, until_quiet), verdict.pending)

    def _resume_claims(self, listing: Listing) -> None:
        """Puts the files of our unfinished claims in front, and keeps newer ones of the same name behind them."""
        unfinished: dict[tuple[Path, str], Found] = {}
        for claim in listing.claims:
            try:
                if not claim.belongs_to(self._owner):
                    self._report_if_abandoned(claim)
                elif claim.is_accepted:
                    self._put_away(claim, claim.names())
                else:
                    left = self._scanner.scan_claim(claim)
                    for marker in left.lone_markers:
                        if not claim.put_back(marker.name):
                            marker.path.unlink()
                    claim.remove_if_empty()
                    for file in left.files:
                        unfinished.setdefault((file.folder, file.name), file)
            except FileNotFoundError:
                continue
            except OSError as error:
                self._warnings.append(str(folder_is_down(claim.path, error)))
        if unfinished:
            fresh = [file for file in listing.files if (file.folder, file.name) not in unfinished]
            listing.files = [*unfinished.values(), *fresh]

    def _report_if_abandoned(self, claim: Claim) -> None:
        if self.context.now().timestamp() - claim.path.stat().st_mtime > _ABANDONED_AFTER and claim.names():
            self._warnings.append(
                f"{shown(claim.path)} holds files that another node or unit began to take. Start it again; "
                "if it is gone for good, move out those that did not arrive."
            )

    def _take(self, batch: Sequence[Found]) -> int:
        """Accepts what it can of these files in one commit, and returns how many that was."""
        offers: list[Offer] = []
        accepted: dict[Claim, list[str]] = defaultdict(list)
        claimed = self._claim(batch)
        claims = {claim for _, claim in claimed}
        for claim in claims:
            claim.sync()
        for file, claim in claimed:
            try:
                offers.append(self._offer(file, claim))
            except (StillWritten, OSError) as error:
                self._report(file, error)
                # An earlier scan's claim may be accepted already, so that file has to keep its key.
                if not file.claim and claim.put_back(file.name) and file.marker:
                    claim.put_back(file.marker)
            else:
                accepted[claim] += file.names
                self._waiting.forget(file)
        if offers:
            stamps = enumerate(offers, self.context.stamp(len(offers)))
            self.context.accept(
                *(replace(each, message=each.message.with_environment({"File/Taken": at})) for at, each in stamps)
            )
        for claim in claims:
            self._put_away(claim, accepted[claim])
        return len(offers)

    def _claim(self, batch: Sequence[Found]) -> list[tuple[Found, Claim]]:
        claimed = []
        made: dict[Path, Claim] = {}
        for file in batch:
            try:
                check_closed(path := file.path, seems_written=path in self._doorbell.writers)
                claimed.append((file, file.claim or self._claim_one(file, made)))
            except FileNotFoundError:
                continue
            except (StillWritten, OSError) as error:
                self._report(file, error)
        for claim in set(made.values()) - {claim for _, claim in claimed}:
            claim.remove_if_empty()
        return claimed

    def _claim_one(self, file: Found, made: dict[Path, Claim]) -> Claim:
        if file.folder not in made:
            try:
                made[file.folder] = Claim.make(file.folder, self._owner)
            except OSError as error:
                if file.folder == self.settings.folder:
                    raise folder_is_down(file.folder, error, "changed, which taking a file needs") from None
                raise
        claim = made[file.folder]
        # The marker goes first: left behind by a crash, it would announce the next file of that name.
        if file.marker:
            claim.take(file.marker)
        try:
            claim.take(file.name)
        except OSError:
            if file.marker:
                claim.put_back(file.marker)
            raise
        return claim

    def _offer(self, file: Found, claim: Claim) -> Offer:
        name, size = shown(file.name), file.stat.st_size
        with unchanged(claim.path / file.name, file.stat) as stream:
            message, refusal = self._packer.pack(name, stream, size)
        below = file.folder.parts[len(self.settings.folder.parts) :]
        about = {"File/Name": name, "File/Directory": shown(file.folder), "File/Size": size}
        origin = shown(below[0]) if below else self.context.node_name
        try:
            parts = self._scanner.wanted.parts_of(name)
            origin = fill(self.settings.origin, parts) or origin
        except Rejected as error:
            parts, refusal = {}, f"{name}: {str(error).rstrip('.')}. Then drop the file again."
        if parts:
            about["File/Parts"] = list(parts)
        if file.marker:
            about["File/Marker"] = shown(file.marker)
        if not (self.settings.origin or below):
            # Another node may watch this folder too, or this one may be given another name.
            about["File/Folder"] = derived_id(shown(file.folder.resolve().name), file.folder.stat().st_ino)
        return Offer(
            claim.key_of(file.name),
            message.with_properties(parts).with_environment(about),
            order_key=f"file:{origin}/{name}",
            origin=origin,
            subject=name,
            refusal=refusal,
        )

    def _put_away(self, claim: Claim, names: Sequence[str]) -> None:
        """Archives accepted files. A marker goes before its file, so that a lone one is known not to be spent."""
        files = [claim.path / name for name in names]
        failures = self._archive.store(files, claim.folder.relative_to(self.settings.folder)) if files else {}
        for file, error in failures.items():
            self._warnings.append(
                f"{shown(claim.folder / file.name)} is accepted, but cannot be archived in "
                f"{shown(self._archive.root)}: {cause(error)}. It is kept in a hidden folder until it can."
            )
            if not claim.is_accepted:
                with suppress(OSError):
                    claim.mark_accepted(file.name)
        claim.remove_if_empty()

    def _report(self, file: Found, error: StillWritten | OSError) -> None:
        trouble = f"cannot be taken: {cause(error)}" if isinstance(error, OSError) else str(error)
        self._warnings.append(self._waiting.report(file, trouble))


def _batches(files: Sequence[Found]) -> Iterator[list[Found]]:
    batch: list[Found] = []
    size = 0
    for file in files:
        if batch and (len(batch) == BATCH_FILES or size + file.stat.st_size > BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(file)
        size += file.stat.st_size
    if batch:
        yield batch
