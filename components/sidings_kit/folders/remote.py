"""A folder on a server that may be down: it connects when needed, and every request has a deadline."""

from __future__ import annotations

import errno
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath
from typing import BinaryIO, TypeVar

from sidings.api import Outage, extensions, suggestion, tls_failure
from sidings_kit.folders.connections import CHUNK, Connection, Entry, FolderKind, Login
from sidings_kit.folders.deadline import Deadline

T = TypeVar("T")


class _LineFailed(Outage):
    """The connection ended, rather than fell silent."""


class RemoteFolder:
    """For one thread at a time. Raises `OSError` for a request that is refused, and `Outage` for all else."""

    def __init__(self, connection: Connection) -> None:
        self.url = connection.login.url
        self.renames = connection.renames
        self._connection = connection
        self._is_connected = False

    @classmethod
    def of(cls, login: Login) -> RemoteFolder:
        """Touches nothing outside. Raises `ValueError` or `MissingExtra`."""
        kinds: dict[str, FolderKind] = {kind.scheme: kind for kind in extensions("sidings_folders")}
        if (scheme := login.url.scheme) not in kinds:
            raise ValueError(
                f"There is no kind of folder {scheme}://.{suggestion(scheme, kinds)} "
                f"Write a path, or a URL of: {', '.join(sorted(kinds))}."
            )
        return cls(kinds[scheme].connection(login))

    def close(self) -> None:
        self._is_connected = False
        with suppress(Exception):
            self._connection.close()

    def entries(self, folder: PurePosixPath) -> list[Entry]:
        def read_pages(deadline: Deadline) -> list[Entry]:
            entries = {}
            for entry in self._connection.list(folder):
                deadline.renew()
                entries[entry.name] = entry
            return [entry for name, entry in entries.items() if name not in ("", ".", "..")]

        return self._ask(read_pages)

    def look(self, file: PurePosixPath) -> Entry | None:
        try:
            return self._ask(lambda _: self._connection.look(file))
        except FileNotFoundError:
            return None

    def read(self, file: PurePosixPath, size: int, sink: Callable[[bytes], object]) -> None:
        with self._request() as deadline:
            for chunk in self._connection.read(file, size):
                try:
                    sink(chunk)
                except OSError as error:
                    raise Outage(f"A download from {self.url} cannot be stored: {_cause(error)}.") from None
                deadline.renew()

    def write(self, file: PurePosixPath, source: BinaryIO, progress: Callable[[], None], *, replace: bool) -> None:
        def chunks() -> Iterator[bytes]:
            while chunk := source.read(CHUNK):
                deadline.renew()
                progress()
                yield chunk

        with self._request() as deadline:
            self._connection.write(file, chunks(), replace=replace)

    def rename(self, old: PurePosixPath, new: PurePosixPath, *, replace: bool = False) -> None:
        """Without `replace`, a name that is taken raises `FileExistsError`."""
        if not replace and self.look(new):
            raise FileExistsError(errno.EEXIST, "a file of that name exists")
        with self._request():
            self._connection.rename(old, new, replace=replace)

    def remove(self, file: PurePosixPath, seen: Entry | None = None) -> None:
        with self._request():
            self._connection.remove(file, seen)

    def make_folder(self, folder: PurePosixPath) -> None:
        with self._request():
            self._connection.make_folder(folder)

    def remove_folder(self, folder: PurePosixPath) -> None:
        with self._request():
            self._connection.remove_folder(folder)

    def _ask(self, question: Callable[[Deadline], T]) -> T:
        """Servers close idle connections, and that is no outage. A question changes nothing, so it can be repeated."""
        if self._is_connected:
            with suppress(_LineFailed), self._request() as deadline:
                return question(deadline)
        with self._request() as deadline:
            return question(deadline)

    @contextmanager
    def _request(self) -> Iterator[Deadline]:
        deadline = Deadline(seconds := self._connection.login.timeout, self.close)
        try:
            with deadline:
                if not self._is_connected:
                    self._connection.connect()
                    self._is_connected = True
                    deadline.renew()
                yield deadline
        except Exception as error:
            if isinstance(error, OSError) and self._is_connected and self._connection.is_refusal(error):
                if error.errno:
                    # A library's own subclass is no `FileNotFoundError`, whatever its number.
                    raise OSError(error.errno, error.strerror) from error
                raise
            self.close()
            if deadline.has_passed or isinstance(error, TimeoutError):
                raise Outage(f"{self.url.server} did not answer for {seconds:g} s.") from None
            if isinstance(error, Outage):
                raise
            raise _LineFailed(f"{self.url.server} cannot be used: {_cause(error)}.") from None


def _cause(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"{tls_failure(error)} If a private authority signed it, name that authority's file in ca"
    return (getattr(error, "strerror", "") or str(error) or "the connection was closed").rstrip(".: ")
