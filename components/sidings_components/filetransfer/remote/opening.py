"""Makes the way to a folder from a unit's settings."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from sidings.api import MissingExtra
from sidings_components.filetransfer.reading import StillWritten, check_closed, unchanged
from sidings_components.filetransfer.settings import ArchiveSettings
from sidings_kit.folders import Connection, Entry, FolderUrl, Login, RemoteFolder


def folder_to_copy_from(settings: ArchiveSettings, folder: Path | str | None, timeout: float) -> RemoteFolder | None:
    """None for a local folder whose files are moved."""
    if isinstance(folder, Path) and settings.leave_in_place:
        return RemoteFolder(_Disk(Login(FolderUrl("", "", path=PurePosixPath(folder)), timeout)))
    if not isinstance(folder, str):
        return None
    url = settings.url("folder")
    login = Login(
        replace(url, user=settings.user or url.user, password=settings.password or url.password),
        timeout,
        settings.private_key,
        settings.passphrase,
        settings.known_hosts,
        settings.ca,
        settings.endpoint_url,
        settings.region,
    )
    try:
        return RemoteFolder.of(login)
    except (ValueError, MissingExtra) as error:
        raise settings.error("folder", str(error)) from None


class _Disk(Connection):
    """A local folder, for reading only."""

    def connect(self) -> None:
        pass

    def close(self) -> None:
        pass

    def list(self, folder: PurePosixPath) -> Iterator[Entry]:
        for file in Path(folder).iterdir():
            with suppress(FileNotFoundError):
                yield _entry(file.name, file.lstat())

    def look(self, file: PurePosixPath) -> Entry:
        return _entry(file.name, os.lstat(file))

    def read(self, file: PurePosixPath, size: int) -> Iterator[bytes]:
        try:
            check_closed(Path(file))
            with unchanged(Path(file), os.lstat(file)) as stream:
                while chunk := stream.read(2**20):
                    yield chunk
        except StillWritten as error:
            raise OSError(errno.EBUSY, f"it {error}") from None


def _entry(name: str, about: os.stat_result) -> Entry:
    if not stat.S_ISREG(about.st_mode):
        return Entry(name, "folder" if stat.S_ISDIR(about.st_mode) else "other")
    return Entry(name, "file", about.st_size, about.st_mtime)
