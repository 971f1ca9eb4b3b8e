"""Takes the files of a local folder: each is claimed, copied, accepted and only then moved to the archive."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from sidings.api import Context, Offer, Outage
from sidings_components.filetransfer.archive import Archive
from sidings_components.filetransfer.claims import ABANDONED_AFTER, Claim, abandoned
from sidings_components.filetransfer.disk import cause
from sidings_components.filetransfer.events import FolderEvents
from sidings_components.filetransfer.offers import Offers
from sidings_components.filetransfer.reading import StillWritten, check_closed, unchanged
from sidings_components.filetransfer.scan import Found, Listing, Scanner, age, folder_is_down
from sidings_components.filetransfer.settings import SourceSettings
from sidings_components.filetransfer.waiting import WaitingRoom
from sidings_kit.folders.names import Wildcards, shown


class MovingIntake:
    def __init__(
        self,
        events: FolderEvents,
        settings: SourceSettings,
        context: Context,
        owner: str,
        offers: Offers,
        waiting: WaitingRoom,
        archive: Archive,
    ) -> None:
        self._events = events
        self._folder = Path(settings.folder)
        self._context = context
        self._owner = owner
        self._offers = offers
        self._waiting = waiting
        self._archive = archive
        self._scanner = Scanner(Wildcards(settings.filename), settings.marker, settings.subfolders)

    def scan(self, warnings: list[str]) -> Listing[Found]:
        try:
            listing = self._list()
        except Outage:
            self._events.stop()
            raise
        self._resume_claims(listing, warnings)
        return listing

    def count(self) -> int | None:
        with suppress(Outage):
            return len(self._list().files)
        return None

    def _list(self) -> Listing[Found]:
        return self._scanner.scan(self._folder, leave_out=(self._archive.root, self._context.home))

    def _resume_claims(self, listing: Listing[Found], warnings: list[str]) -> None:
        """Puts the files of our unfinished claims in front, and keeps newer ones of the same name behind them."""
        unfinished: dict[tuple[Path, str], Found] = {}
        for claim in listing.claims:
            try:
                if not claim.belongs_to(self._owner):
                    if self._context.now().timestamp() - claim.path.stat().st_mtime > ABANDONED_AFTER and claim.names():
                        warnings.append(abandoned(shown(claim.path)))
                elif claim.is_accepted:
                    self._put_away(claim, claim.names(), warnings)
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
                warnings.append(str(folder_is_down(claim.path, error)))
        if unfinished:
            fresh = [file for file in listing.files if (file.folder, file.name) not in unfinished]
            listing.files = [*sorted(unfinished.values(), key=age), *fresh]

    def take(self, batch: Sequence[Found], warnings: list[str]) -> int:
        offers: list[Offer] = []
        accepted: dict[Claim, list[str]] = defaultdict(list)
        claimed = self._claim(batch, warnings)
        claims = {claim for _, claim in claimed}
        for claim in claims:
            claim.sync()
        for file, claim in claimed:
            try:
                offers.append(self._offer(file, claim))
            except (StillWritten, OSError) as error:
                warnings.append(self._waiting.report(file, error))
                # An earlier scan's claim may be accepted already, so that file has to keep its key.
                if not file.claim and claim.put_back(file.name) and file.marker:
                    claim.put_back(file.marker)
            else:
                accepted[claim] += file.names
                self._waiting.forget(file)
        self._offers.accept(offers)
        for claim in claims:
            self._put_away(claim, accepted[claim], warnings)
        return len(offers)

    def _claim(self, batch: Sequence[Found], warnings: list[str]) -> list[tuple[Found, Claim]]:
        claimed = []
        made: dict[Path, Claim] = {}
        for file in batch:
            try:
                check_closed(path := file.path, seems_written=path in self._events.writers)
                claimed.append((file, file.claim or self._claim_one(file, made)))
            except FileNotFoundError:
                continue
            except (StillWritten, OSError) as error:
                warnings.append(self._waiting.report(file, error))
        for claim in set(made.values()) - {claim for _, claim in claimed}:
            claim.remove_if_empty()
        return claimed

    def _claim_one(self, file: Found, made: dict[Path, Claim]) -> Claim:
        if file.folder not in made:
            try:
                made[file.folder] = Claim.make(file.folder, self._owner)
            except OSError as error:
                if file.folder == self._folder:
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
        with unchanged(claim.path / file.name, file.stat) as stream:
            return self._offers.make(
                file, stream, file.folder.parts[len(self._folder.parts) :], claim.key_of(file.name)
            )

    def _put_away(self, claim: Claim, names: Sequence[str], warnings: list[str]) -> None:
        """Archives accepted files. A marker goes before its file, so that a lone one is known not to be spent."""
        files = [claim.path / name for name in names]
        failures = self._archive.store(files, claim.folder.relative_to(self._folder)) if files else {}
        for file, error in failures.items():
            warnings.append(
                f"{shown(claim.folder / file.name)} is accepted, but cannot be archived in "
                f"{shown(self._archive.root)}: {cause(error)}. It is kept in a hidden folder until it can."
            )
            if not claim.is_accepted:
                with suppress(OSError):
                    claim.mark_accepted(file.name)
        claim.remove_if_empty()
