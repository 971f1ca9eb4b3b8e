"""Gives a remote file one owner, by a rename into a hidden folder beside it, where the server allows that."""

from contextlib import suppress
from pathlib import PurePosixPath

from sidings.api import Context, crash_point
from sidings_components.filetransfer.claims import ABANDONED_AFTER, PREFIX, abandoned, new_name
from sidings_components.filetransfer.remote.scan import RemoteFile, RemoteListing, RemoteScanner, located
from sidings_components.filetransfer.scan import folder_is_down


class RemoteClaims:
    def __init__(self, scanner: RemoteScanner, owner: str, context: Context, *, may_rename: bool) -> None:
        self._scanner = scanner
        self._remote = scanner.remote
        self._owner = owner
        self._context = context
        self._may_rename = may_rename and self._remote.renames
        self._are_listed = False
        self._made: dict[PurePosixPath, str] = {}
        self._others_since: dict[PurePosixPath, float] = {}

    def unfinished(self, listing: RemoteListing) -> list[RemoteFile]:
        """The files in our claims, oldest first. It adds to the listing's warnings."""
        files: list[RemoteFile] = []
        url, now = self._remote.url, self._context.monotonic()
        self._made = {}
        earlier, self._others_since = self._others_since, {}
        for below, claim in listing.claim_folders:
            path = url.path.joinpath(*below, claim)
            try:
                # A local claim was made by moving, and only its key tells whether it was accepted.
                if url.server and claim.startswith(f"{PREFIX}{self._owner}."):
                    files += self._resume(below, claim, path)
                    continue
                since = self._others_since[path] = earlier.get(path, now)
                if now - since > ABANDONED_AFTER and self._remote.entries(path):
                    listing.warnings.append(abandoned(located(url, path)))
            except FileNotFoundError:
                continue
            except OSError as error:
                listing.warnings.append(str(folder_is_down(located(url, path), error)))
        # Of two with one name, that of the older claim goes first, whatever its date.
        oldest = {(file.below, file.name): file.entry.modified for file in reversed(files)}
        return sorted(files, key=lambda file: (oldest[file.below, file.name], file.name))

    def take(self, file: RemoteFile) -> RemoteFile:
        """The file in its claim, or as it was if the server refuses. Raises `FileNotFoundError` if another has it."""
        if file.claim or not (claim := self._claim_in(file.folder)):
            return file
        # The marker goes first: left behind by a crash, it would announce the next file of that name.
        if file.marker and not self._move_in(file.folder / file.marker, claim):
            return file
        has_moved = False
        try:
            has_moved = self._move_in(file.path, claim)
        finally:
            if file.marker and not has_moved:
                self._put_back(file.folder / claim / file.marker)
        return file._replace(claim=claim) if has_moved else file

    def remove_empty(self) -> None:
        """Of those that were made since the last call."""
        while self._made:
            folder, claim = self._made.popitem()
            if claim:
                with suppress(OSError):
                    self._remote.remove_folder(folder / claim)

    def _resume(self, below: tuple[str, ...], claim: str, path: PurePosixPath) -> list[RemoteFile]:
        left = self._scanner.scan_claim(below, claim)
        for marker in left.lone_markers:
            self._put_back(marker.path)
        if not left.files:
            self._remote.remove_folder(path)
        return left.files

    def _claim_in(self, folder: PurePosixPath) -> str:
        if self._may_rename and folder not in self._made:
            self._made[folder] = ""
            with suppress(OSError):
                self._remote.make_folder(folder / (claim := new_name(self._owner)))
                # Some servers list no hidden names, and a crash would then lose what is in the claim.
                self._are_listed = self._are_listed or claim in (each.name for each in self._remote.entries(folder))
                if self._are_listed:
                    self._made[folder] = claim
                else:
                    self._may_rename = False
                    self._remote.remove_folder(folder / claim)
        return self._made.get(folder, "")

    def _move_in(self, path: PurePosixPath, claim: str) -> bool:
        try:
            with crash_point("the rename that claims a remote file"):
                self._remote.rename(path, path.parent / claim / path.name, replace=True)
        except OSError:
            if not self._remote.look(path):
                raise FileNotFoundError(str(path)) from None
            return False
        return True

    def _put_back(self, marker: PurePosixPath) -> None:
        try:
            self._remote.rename(marker, marker.parent.parent / marker.name)
        except FileExistsError:
            self._remote.remove(marker)
