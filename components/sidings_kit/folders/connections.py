"""What a kind of folder must be able to do."""

from __future__ import annotations

import errno
import ssl
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

from sidings_kit.folders.urls import FolderUrl

CHUNK = 2**18
"""About how many bytes move at a time. Each chunk renews the deadline."""


class Entry(NamedTuple):
    name: str
    """Bytes that are not UTF-8 are lone surrogates, as in Python's own file names."""
    kind: Literal["file", "folder", "other"]
    size: int = 0
    modified: float = 0
    """On the server's clock, so it is compared only with that server's other times."""
    tag: str = ""
    """Anything else that changes with the content, such as an ETag."""

    @property
    def version(self) -> str:
        return f"{self.size} {self.modified:.6f} {self.tag}"


@dataclass(frozen=True)
class Login:
    """The settings of the same names. The user and password are in the URL."""

    url: FolderUrl
    timeout: float
    private_key: Path | None = None
    passphrase: str | None = None
    known_hosts: Path | None = None
    ca: Path | None = None
    endpoint_url: str = ""
    region: str = ""


class Connection(ABC):
    """One line to a server, used by one thread at a time. It may be connected again after it was closed.

    The constructor touches nothing outside, and raises `ValueError` for a login that cannot work. A method raises
    `OSError` when the server refuses that one request, such as `FileNotFoundError`. Other errors end the connection.
    A kind that only reads leaves the last five methods out.
    """

    renames = True
    """A rename happens whole or not at all. Where it does not, `write` must, and files are not claimed by rename."""

    def __init__(self, login: Login) -> None:
        self.login = login

    @abstractmethod
    def connect(self) -> None: ...

    @abstractmethod
    def close(self) -> None:
        """Waits for nothing. At a deadline another thread calls it, and the method at work must then fail."""

    def is_refusal(self, error: OSError) -> bool:
        """False if it is the line that failed."""
        return not isinstance(error, ConnectionError | TimeoutError | ssl.SSLError)

    @abstractmethod
    def list(self, folder: PurePosixPath) -> Iterator[Entry]:
        """Hidden names too. Links are `other`."""

    @abstractmethod
    def look(self, file: PurePosixPath) -> Entry:
        """As `list` would show it now."""

    @abstractmethod
    def read(self, file: PurePosixPath, size: int) -> Iterator[bytes]:
        """`size` is what the listing said."""

    def write(self, file: PurePosixPath, chunks: Iterable[bytes], *, replace: bool) -> None:
        """`replace` is false only for a kind that does not rename, which then raises `FileExistsError`."""
        raise _read_only()

    def rename(self, old: PurePosixPath, new: PurePosixPath, *, replace: bool) -> None:
        """Without `replace`, the caller has just seen that the name is free. Refuse a taken one if you can."""
        raise _read_only()

    def remove(self, file: PurePosixPath, seen: Entry | None) -> None:
        """If the server can, it should refuse when the file is no longer as it was `seen`."""
        raise _read_only()

    def make_folder(self, folder: PurePosixPath) -> None:
        raise _read_only()

    def remove_folder(self, folder: PurePosixPath) -> None:
        """Only if it is empty."""
        raise _read_only()


class FolderKind(NamedTuple):
    """The hook `sidings_folders` returns a list of these."""

    scheme: str
    connection: Callable[[Login], Connection]


def _read_only() -> OSError:
    return OSError(errno.EROFS, "this kind of folder can only be read")
