"""Lists what a remote folder holds now, with one listing for each folder."""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import NamedTuple

from sidings_components.filetransfer.claims import PREFIX
from sidings_components.filetransfer.scan import Listing, folder_is_down
from sidings_kit.folders import Entry, FolderUrl, RemoteFolder
from sidings_kit.folders.names import LONGEST_NAME, Wildcards, announced_by, is_hidden, shown


class RemoteFile(NamedTuple):
    url: FolderUrl
    below: tuple[str, ...]
    """The subfolders that it was dropped in."""
    entry: Entry
    marker_entry: Entry | None = None
    claim: str = ""
    """The hidden folder that it is in, if it is claimed."""

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def size(self) -> int:
        return self.entry.size

    @property
    def version(self) -> str:
        return self.entry.version

    @property
    def marker(self) -> str:
        return self.marker_entry.name if self.marker_entry else ""

    @property
    def is_announced(self) -> bool:
        """Times may have only seconds, so a marker of the same time proves nothing."""
        return not self.claim and self.marker_entry is not None and self.marker_entry.modified > self.entry.modified

    @property
    def place(self) -> str:
        return "/".join((*self.below, self.claim, self.entry.name))

    @property
    def folder(self) -> PurePosixPath:
        return self.url.path.joinpath(*self.below)

    @property
    def path(self) -> PurePosixPath:
        return self.folder / self.claim / self.name

    @property
    def directory(self) -> str:
        return located(self.url, self.folder)

    @property
    def location(self) -> str:
        return located(self.url, self.path)


@dataclass
class RemoteListing(Listing[RemoteFile]):
    claim_folders: list[tuple[tuple[str, ...], str]] = field(default_factory=list)
    """The subfolders that each is in, and its name."""


def located(url: FolderUrl, path: PurePosixPath) -> str:
    return shown(f"{url.server}/{str(path).removeprefix('/')}")


@dataclass(frozen=True)
class RemoteScanner:
    remote: RemoteFolder
    wanted: Wildcards
    marker: str = ""
    subfolders: bool = False
    leave_out: Collection[PurePosixPath] = ()

    def scan(self) -> RemoteListing:
        """The oldest files come first. Raises `Outage` if the folder itself cannot be read."""
        listing, url = RemoteListing(), self.remote.url
        unread: list[tuple[str, ...]] = [()]
        while unread:
            below = unread.pop()
            try:
                unread += self._read(below, listing)
            except OSError as error:
                outage = folder_is_down(located(url, url.path.joinpath(*below)), error)
                if not below:
                    raise outage from None
                if not isinstance(error, FileNotFoundError):
                    listing.warnings.append(str(outage))
        listing.files.sort(key=lambda file: (file.entry.modified, file.name))
        listing.claim_folders.sort(key=lambda claim: claim[1])
        return listing

    def scan_claim(self, below: tuple[str, ...], claim: str) -> RemoteListing:
        """Whatever was claimed is finished, even if the unit has had another pattern since."""
        listing = RemoteListing()
        entries = self.remote.entries(self.remote.url.path.joinpath(*below, claim))
        self._pair([each for each in entries if each.kind == "file" and _is_a_name(each.name)], below, claim, listing)
        return listing

    def _read(self, below: tuple[str, ...], listing: RemoteListing) -> list[tuple[str, ...]]:
        """Adds one folder to the listing, and returns the subfolders to read."""
        folder = self.remote.url.path.joinpath(*below)
        subfolders, wanted = [], []
        for entry in self.remote.entries(folder):
            name = entry.name
            if not _is_a_name(name):
                where = located(self.remote.url, folder)
                listing.warnings.append(
                    f'{where} lists "{shown(name[:300])}", which is no plain name, and is not read.'
                )
            elif entry.kind == "folder":
                if name.startswith(PREFIX):
                    listing.claim_folders.append((below, name))
                elif self.subfolders and not is_hidden(name) and folder / name not in self.leave_out:
                    subfolders.append((*below, name))
            elif is_hidden(name):
                continue
            elif not self.wanted.match(announced_by(name, self.marker) or name):
                listing.unmatched.add(name)
            elif entry.kind == "file":
                wanted.append(entry)
            else:
                listing.warnings.append(f"{located(self.remote.url, folder / name)} is no plain file, and is not read.")
        self._pair(wanted, below, "", listing)
        return subfolders

    def _pair(self, entries: Iterable[Entry], below: tuple[str, ...], claim: str, listing: RemoteListing) -> None:
        url, files, markers = self.remote.url, [], {}
        for entry in entries:
            if announced := announced_by(entry.name, self.marker):
                markers[announced] = entry
            else:
                files.append(entry)
        listing.files += [RemoteFile(url, below, each, markers.pop(each.name, None), claim) for each in files]
        listing.lone_markers += [RemoteFile(url, below, each, claim=claim) for each in markers.values()]


def _is_a_name(name: str) -> bool:
    """A server may list anything, and the name becomes part of a path both there and here."""
    return not ("/" in name or "\\" in name or "\0" in name) and len(os.fsencode(name)) <= LONGEST_NAME
