"""Takes files by copying: each is downloaded, claimed, accepted, archived, and only then removed from the server."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from sidings.api import Context, Offer, crash_point
from sidings_components.filetransfer.archive import Archive, dated
from sidings_components.filetransfer.disk import cause
from sidings_components.filetransfer.offers import Offers, batches
from sidings_components.filetransfer.reading import StillWritten
from sidings_components.filetransfer.remote.claims import RemoteClaims
from sidings_components.filetransfer.remote.downloads import Downloads, check_unchanged
from sidings_components.filetransfer.remote.ledger import Ledger
from sidings_components.filetransfer.remote.scan import RemoteFile, RemoteScanner
from sidings_components.filetransfer.scan import Listing
from sidings_components.filetransfer.settings import SourceSettings
from sidings_components.filetransfer.waiting import WaitingRoom
from sidings_kit.folders import Entry, RemoteFolder
from sidings_kit.folders.names import Wildcards, shown

_TRY_AGAIN_AFTER = 60
"""Seconds until an accepted file that could not be archived or removed is tried again."""


class CopyingIntake:
    def __init__(
        self,
        remote: RemoteFolder,
        settings: SourceSettings,
        context: Context,
        owner: str,
        offers: Offers,
        waiting: WaitingRoom,
        archive: Archive,
    ) -> None:
        self._remote = remote
        self._context = context
        self._offers = offers
        self._waiting = waiting
        self._archive_root = archive.root
        self._leaves = settings.leave_in_place
        self._backup = settings.remote_backup.path if settings.remote_backup else None
        leave_out = [self._backup] if self._backup else []
        if isinstance(folder := settings.folder, Path):
            root, ours = folder.resolve(), [archive.root.resolve(), context.home.resolve()]
            leave_out = [remote.url.path / each.relative_to(root) for each in ours if each.is_relative_to(root)]
        wanted = Wildcards(settings.filename)
        self._scanner = RemoteScanner(remote, wanted, settings.marker, settings.subfolders, leave_out)
        self._claims = RemoteClaims(self._scanner, owner, context, may_rename=not self._leaves)
        self._ledger = Ledger(remote.url, context)
        self._downloads = Downloads(remote, archive, context.home, owner)
        self._troubles: dict[str, tuple[float, str]] = {}

    def scan(self, warnings: list[str]) -> Listing[RemoteFile]:
        listing = self._scanner.scan()
        files = self._claims.unfinished(listing) + listing.files
        self._ledger.load(files)
        now = self._context.monotonic()
        self._troubles = {place: trouble for place, trouble in self._troubles.items() if now < trouble[0]}
        new: dict[tuple[tuple[str, ...], str], RemoteFile] = {}
        to_archive, to_remove = [], []
        for file in files:
            taken = self._ledger.last_taken(file)
            is_spent = taken and file.marker_entry and file.marker_entry.version == taken.marker
            if not taken or taken.version != file.version:
                # Of two with one name, the claimed one is older and goes first.
                has_no_marker = is_spent and not file.claim
                new.setdefault((file.below, file.name), file._replace(marker_entry=None) if has_no_marker else file)
            elif file.place in self._troubles:
                warnings.append(self._troubles[file.place][1])
            elif not taken.is_archived and not self._backup:
                to_archive.append(file)
            elif file.claim or not self._leaves:
                to_remove.append(file)
        for batch in batches(to_archive):
            to_remove += self._archive_again(batch, warnings)
        self._remove(to_remove, warnings)
        listing.files = list(new.values())
        return listing

    def take(self, batch: Sequence[RemoteFile], warnings: list[str]) -> int:
        offers: list[Offer] = []
        copies: dict[RemoteFile, Path] = {}
        with self._downloads.batch():
            for listed in batch:
                try:
                    copy = self._downloads.fetch(listed)
                    file = self._claims.take(listed)
                    if file.claim != listed.claim:
                        # If it was replaced just before the rename, it waits in the claim for its quiet time.
                        check_unchanged(self._remote, file)
                    with copy.open("rb") as stream:
                        offers.append(self._offers.make(file, stream, file.below))
                except FileNotFoundError:
                    continue
                except (StillWritten, OSError) as error:
                    warnings.append(self._waiting.report(listed, error))
                else:
                    copies[file] = copy
                    self._waiting.forget(listed)
            self._offers.accept(offers, keep=self._ledger.entries_for(copies))
            archived = list(copies) if self._backup else self._archive(copies, warnings)
        self._remove(archived, warnings)
        self._claims.remove_empty()
        return len(offers)

    def _archive(self, copies: Mapping[RemoteFile, Path], warnings: list[str]) -> list[RemoteFile]:
        failures = self._downloads.archive(copies)
        for file, error in failures.items():
            warnings.append(self._trouble(file, f"archived in {shown(self._archive_root)}: {cause(error)}."))
        archived = [file for file in copies if file not in failures]
        self._ledger.mark_archived(archived)
        return archived

    def _archive_again(self, files: Sequence[RemoteFile], warnings: list[str]) -> list[RemoteFile]:
        copies = {}
        with self._downloads.batch():
            for file in files:
                try:
                    copies[file] = self._downloads.fetch(file)
                except (StillWritten, FileNotFoundError):
                    continue
                except OSError as error:
                    warnings.append(self._trouble(file, f"read for the archive: {cause(error)}."))
            return self._archive(copies, warnings)

    def _remove(self, files: Sequence[RemoteFile], warnings: list[str]) -> None:
        """A file that was uploaded anew stays. A marker goes before its file, so a lone one is never a spent one."""
        removed = []
        for file in files:
            if self._leaves and not file.claim:
                continue
            try:
                check_unchanged(self._remote, file)
                for entry in filter(None, (file.marker_entry, file.entry)):
                    self._put_away(file, entry)
                removed.append(file)
            except (StillWritten, FileNotFoundError):
                continue
            except OSError as error:
                advice = "Allow that on the server, or set leave-in-place."
                warnings.append(
                    self._trouble(file, f"{'moved' if self._backup else 'removed'}: {cause(error)}. {advice}")
                )
        self._ledger.forget(removed)

    def _put_away(self, file: RemoteFile, entry: Entry) -> None:
        path = file.path.with_name(entry.name)
        with crash_point("the removal of a remote file"):
            if self._backup:
                self._move(path, self._backup, file.below)
            else:
                self._remote.remove(path, entry)

    def _move(self, path: PurePosixPath, backup: PurePosixPath, below: Sequence[str]) -> None:
        folder = backup.joinpath(*below)
        try:
            self._remote.rename(path, folder / path.name)
        except FileExistsError:
            self._remote.rename(path, folder / dated(path.name, self._context.now()))
        except OSError:
            for each in (*reversed(folder.parents), folder):
                if not self._remote.url.path.is_relative_to(each):
                    with suppress(OSError):
                        self._remote.make_folder(each)
            self._remote.rename(path, folder / path.name)

    def _trouble(self, file: RemoteFile, what: str) -> str:
        warning = f"{file.location} is accepted, but cannot be {what}"
        self._troubles[file.place] = self._context.monotonic() + _TRY_AGAIN_AFTER, warning
        return warning
