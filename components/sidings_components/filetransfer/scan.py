"""Lists what a folder holds now."""

import os
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, NamedTuple, Protocol, TypeVar

from sidings.api import Outage
from sidings_components.filetransfer.claims import PREFIX, Claim
from sidings_components.filetransfer.disk import cause
from sidings_kit.folders.names import Wildcards, announced_by, is_hidden, shown


class File(Protocol):
    """What a scan saw of a file, local or remote."""

    @property
    def name(self) -> str: ...

    @property
    def size(self) -> int: ...

    @property
    def marker(self) -> str: ...

    @property
    def is_announced(self) -> bool: ...

    @property
    def claim(self) -> object: ...

    @property
    def place(self) -> Hashable:
        """Tells it from the other files of the scan."""

    @property
    def directory(self) -> str:
        """Where it was dropped, fit to show."""

    @property
    def location(self) -> str:
        """Where it is, fit to show."""

    @property
    def version(self) -> Hashable:
        """Differs once the file has changed."""


FileT = TypeVar("FileT", bound=File)


class Found(NamedTuple):
    folder: Path
    """Where it was dropped."""
    name: str
    stat: os.stat_result
    marker: str = ""
    is_announced: bool = False
    """Its marker was made after its last change."""
    claim: Claim | None = None
    """Set if an earlier scan claimed it and did not finish."""

    @property
    def path(self) -> Path:
        return (self.claim.path if self.claim else self.folder) / self.name

    @property
    def place(self) -> Hashable:
        return self.folder, self.name, self.claim

    @property
    def size(self) -> int:
        return self.stat.st_size

    @property
    def directory(self) -> str:
        return shown(self.folder)

    @property
    def location(self) -> str:
        return shown(self.path)

    @property
    def version(self) -> Hashable:
        return self.stat.st_size, self.stat.st_mtime_ns, self.stat.st_ctime_ns

    @property
    def names(self) -> tuple[str, ...]:
        return (self.marker, self.name) if self.marker else (self.name,)


@dataclass
class Listing(Generic[FileT]):
    files: list[FileT] = field(default_factory=list)
    lone_markers: list[FileT] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    unmatched: set[str] = field(default_factory=set)
    """The names that fit no pattern."""


def age(file: Found) -> tuple[int, str]:
    """Sorts the oldest first."""
    return file.stat.st_mtime_ns, file.name


def folder_is_down(folder: Path | str, error: OSError, use: str = "read") -> Outage:
    if isinstance(error, FileNotFoundError):
        return Outage(f"The folder {shown(folder)} does not exist. Create or mount it.")
    return Outage(f"The folder {shown(folder)} cannot be {use}: {cause(error)}.")


@dataclass(frozen=True)
class Scanner:
    wanted: Wildcards
    marker: str = ""
    subfolders: bool = False

    def scan(self, root: Path, *, leave_out: Iterable[Path] = ()) -> Listing[Found]:
        """The oldest files come first. Raises `Outage` if the root cannot be read."""
        listing = Listing[Found]()
        left_out = set(_identities(leave_out)) if self.subfolders else set()
        folders = [root]
        while folders:
            folder = folders.pop()
            try:
                if folder is root or left_out.isdisjoint(_identities([folder])):
                    folders += self._read(folder, listing)
            except OSError as error:
                if folder is root:
                    raise folder_is_down(root, error) from None
                if not isinstance(error, FileNotFoundError):
                    listing.warnings.append(str(folder_is_down(folder, error)))
        listing.files.sort(key=age)
        listing.claims.sort(key=lambda claim: claim.path.name)
        return listing

    def scan_claim(self, claim: Claim) -> Listing[Found]:
        """Whatever was claimed is finished, even if the unit has had another pattern since."""
        listing = Listing[Found]()
        with os.scandir(claim.path) as entries:
            self._pair(list(_regular(entries)), claim.folder, claim, listing)
        return listing

    def _read(self, folder: Path, listing: Listing[Found]) -> list[Path]:
        """Adds one folder to the listing, and returns the subfolders to read."""
        subfolders, wanted = [], []
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    if entry.name.startswith(PREFIX):
                        listing.claims.append(Claim(folder / entry.name))
                    elif self.subfolders and not is_hidden(entry.name):
                        subfolders.append(folder / entry.name)
                elif is_hidden(entry.name):
                    continue
                elif not self.wanted.match(announced_by(entry.name, self.marker) or entry.name):
                    listing.unmatched.add(entry.name)
                elif entry.is_file(follow_symlinks=False):
                    wanted.append(entry)
                else:
                    listing.warnings.append(f"{shown(entry.path)} is a link or a pipe, and is not read.")
        self._pair(list(_regular(wanted)), folder, None, listing)
        return subfolders

    def _pair(
        self, files: list[tuple[str, os.stat_result]], folder: Path, claim: Claim | None, listing: Listing[Found]
    ) -> None:
        markers = {data: (name, stat) for name, stat in files if (data := announced_by(name, self.marker))}
        for name, stat in files:
            if announced_by(name, self.marker):
                continue
            marker, made = markers.pop(name, ("", stat))
            # A copy may keep old dates, and a rename changes only the ctime, so both have to agree.
            is_announced = not claim and made.st_ctime_ns > stat.st_ctime_ns and made.st_mtime_ns >= stat.st_mtime_ns
            listing.files.append(Found(folder, name, stat, marker, is_announced, claim))
        listing.lone_markers += [Found(folder, name, stat, claim=claim) for name, stat in markers.values()]


def _regular(entries: Iterable[os.DirEntry[str]]) -> Iterator[tuple[str, os.stat_result]]:
    for entry in entries:
        with suppress(FileNotFoundError):
            if entry.is_file(follow_symlinks=False):
                yield entry.name, entry.stat(follow_symlinks=False)


def _identities(folders: Iterable[Path]) -> Iterator[tuple[int, int]]:
    for folder in folders:
        with suppress(OSError):
            stat = folder.stat()
            yield stat.st_dev, stat.st_ino
