"""smb://, by smbprotocol."""

import errno
import logging
import stat
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import Any

import smbclient
from smbprotocol.exceptions import LogonFailure, SMBOSError
from smbprotocol.header import NtStatus

from sidings.api import Outage
from sidings_kit.folders.connections import CHUNK, Connection, Entry, Login

# It logs each request, and a traceback for each failure that it also raises.
logging.getLogger("smbprotocol").setLevel(logging.CRITICAL)
logging.getLogger("smbclient").setLevel(logging.CRITICAL)
_SESSION_EXPIRED = 0xC000035C
_SESSION_IS_OVER = (NtStatus.STATUS_NETWORK_NAME_DELETED, NtStatus.STATUS_USER_SESSION_DELETED, _SESSION_EXPIRED)


class Smb(Connection):
    def __init__(self, login: Login) -> None:
        super().__init__(login)
        url = login.url
        if not (url.user and url.password and url.path.name):
            raise ValueError("SMB needs a user and a share, as in smb://user@host/share/folder, and a password.")
        self._lines: dict[str, Any] = {}
        self._session = {
            "username": url.user,
            "password": str(url.password),
            "port": url.port or 445,
            "connection_timeout": login.timeout,
            "connection_cache": self._lines,
        }

    def connect(self) -> None:
        url = self.login.url
        try:
            smbclient.register_session(url.host, **self._session)
        except LogonFailure:
            raise Outage(f"{url.server} refuses the login of {url.user}. Check the password.") from None

    def close(self) -> None:
        while self._lines:
            self._lines.popitem()[1].transport.close()

    def is_refusal(self, error: OSError) -> bool:
        if isinstance(error, SMBOSError):
            return error.ntstatus not in _SESSION_IS_OVER
        return error.errno == errno.EINVAL

    def list(self, folder: PurePosixPath) -> Iterator[Entry]:
        for each in smbclient.scandir(self._unc(folder), **self._session):
            about = each.smb_info
            if each.is_symlink() or each.is_dir(follow_symlinks=False):
                yield Entry(each.name, "other" if each.is_symlink() else "folder")
            else:
                yield Entry(each.name, "file", about.end_of_file, about.last_write_time.timestamp())

    def look(self, file: PurePosixPath) -> Entry:
        about = smbclient.lstat(self._unc(file), **self._session)
        if not stat.S_ISREG(about.st_mode):
            return Entry(file.name, "folder" if stat.S_ISDIR(about.st_mode) else "other")
        return Entry(file.name, "file", about.st_size, about.st_mtime_ns // 1000 / 10**6)

    def read(self, file: PurePosixPath, size: int) -> Iterator[bytes]:
        """It is shared with readers only, so the server refuses while anybody has it open for writing."""
        with smbclient.open_file(self._unc(file), "rb", buffering=0, share_access="r", **self._session) as stream:
            while chunk := stream.read(4 * CHUNK):
                yield chunk

    def write(self, file: PurePosixPath, chunks: Iterable[bytes], *, replace: bool) -> None:
        with smbclient.open_file(self._unc(file), "wb", **self._session) as stream:
            stream.writelines(chunks)
            stream.flush()
            stream.raw.flush()

    def rename(self, old: PurePosixPath, new: PurePosixPath, *, replace: bool) -> None:
        (smbclient.replace if replace else smbclient.rename)(self._unc(old), self._unc(new), **self._session)

    def remove(self, file: PurePosixPath, seen: Entry | None) -> None:
        smbclient.remove(self._unc(file), **self._session)

    def make_folder(self, folder: PurePosixPath) -> None:
        smbclient.mkdir(self._unc(folder), **self._session)

    def remove_folder(self, folder: PurePosixPath) -> None:
        smbclient.rmdir(self._unc(folder), **self._session)

    def _unc(self, path: PurePosixPath) -> str:
        # After a colon comes the name of a hidden stream of another file.
        if set(str(path)) & set('\\:*?"<>|'):
            raise OSError(errno.EINVAL, 'a name on a share cannot have any of \\ : * ? " < > |')
        return "\\".join(["", "", self.login.url.host, *path.parts[1:]])
