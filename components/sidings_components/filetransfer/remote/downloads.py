"""Local copies of remote files, on their way to the store and the archive."""

import os
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePath

from sidings.api import Outage
from sidings_components.filetransfer.archive import Archive
from sidings_components.filetransfer.disk import cause
from sidings_components.filetransfer.reading import StillWritten
from sidings_components.filetransfer.remote.scan import RemoteFile
from sidings_kit.folders import RemoteFolder
from sidings_kit.folders.names import shown


class Downloads:
    def __init__(self, remote: RemoteFolder, archive: Archive, home: Path, owner: str) -> None:
        self._remote = remote
        self._archive = archive
        self._folder = home / "downloads" / owner
        self._count = 0

    @contextmanager
    def batch(self) -> Iterator[None]:
        """The copies last as long as the block. Those that a crash left go with them."""
        try:
            yield
        finally:
            self._count = 0
            shutil.rmtree(self._folder, ignore_errors=True)

    def fetch(self, file: RemoteFile) -> Path:
        """Raises `StillWritten` unless the file stayed as it was listed."""
        self._count += 1
        copy = self._folder / str(self._count) / file.name
        try:
            copy.parent.mkdir(parents=True, exist_ok=True)
            target = copy.open("wb")
        except OSError as error:
            raise Outage(f"Downloads cannot be stored in {shown(self._folder)}: {cause(error)}.") from None
        with target:
            self._remote.read(file.path, file.size, target.write)
        check_unchanged(self._remote, file)
        if copy.stat().st_size != file.size:
            raise StillWritten("did not arrive with the size that the server lists")
        return copy

    def archive(self, copies: Mapping[RemoteFile, Path]) -> dict[RemoteFile, OSError]:
        """Returns the files that it could not, and why."""
        by_subfolder: dict[tuple[str, ...], dict[Path, RemoteFile]] = defaultdict(dict)
        failures = {}
        for file, copy in copies.items():
            try:
                with copy.open("rb") as stream:
                    os.fsync(stream.fileno())
                by_subfolder[file.below][copy] = file
            except OSError as error:
                failures[file] = error
        for below, files in by_subfolder.items():
            failed = self._archive.store(list(files), PurePath(*below))
            failures |= {files[copy]: error for copy, error in failed.items()}
        return failures


def check_unchanged(remote: RemoteFolder, file: RemoteFile) -> None:
    """Raises `StillWritten`, or `FileNotFoundError` if it is gone."""
    now = remote.look(file.path)
    if now is None:
        raise FileNotFoundError(file.location)
    if now.version != file.version:
        raise StillWritten("changed while it was read")
