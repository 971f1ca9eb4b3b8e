"""ftp:// and ftps://, by ftplib: passive, binary, and with TLS on both connections."""

import errno
import ftplib
import re
import socket
import ssl
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import NamedTuple

from sidings.api import Outage
from sidings_kit.folders.connections import CHUNK, Connection, Entry, Login

_UNIX_LINE = re.compile(r"(?P<kind>[-a-z])\S{9,10} +\d+ +\S.*? \d+ +[^\d\s]+ +\d\d? +(?:\d\d?:\d\d|\d{4}) (?P<name>.+)")
_WINDOWS_LINE = re.compile(r"[\d-]{8,10} +\d\d:\d\d(?:[AP]M)? +(?:(?P<kind><DIR>) +|\d+ )(?P<name>.+)")
_MINUTE, _DAY = 61, 86400


class _Refused(OSError):
    """FTP has one code for a file that is missing and for one that is forbidden."""


class _Listed(NamedTuple):
    entry: Entry
    first_seen: float
    is_settled: bool
    """Any later change would show in its line of the listing."""


class _FtpOverTls(ftplib.FTP_TLS):
    def ntransfercmd(self, cmd: str, rest: int | str | None = None) -> tuple[socket.socket, int | None]:
        """Servers want the data connection to resume the control connection's session, which ftplib does not."""
        line, size = ftplib.FTP.ntransfercmd(self, cmd, rest)
        assert isinstance(self.sock, ssl.SSLSocket)
        return self.context.wrap_socket(line, server_hostname=self.host, session=self.sock.session), size


class Ftp(Connection):
    def __init__(self, login: Login) -> None:
        super().__init__(login)
        self._ftp = ftplib.FTP()
        self._listed: dict[PurePosixPath, dict[str, _Listed]] = {}

    def connect(self) -> None:
        url = self.login.url
        # Latin-1 lets any bytes through. `_wire` puts UTF-8 into it.
        if url.scheme == "ftps":
            self._ftp = _FtpOverTls(context=ssl.create_default_context(cafile=self.login.ca), encoding="latin-1")
        else:
            self._ftp = ftplib.FTP(encoding="latin-1")
        self._ftp.connect(url.host, url.port or 21, self.login.timeout)
        try:
            self._ftp.login(_wire(url.user), _wire(url.password))
        except ftplib.error_perm as error:
            raise Outage(f"{url.server} refuses the login of {url.user or 'anonymous'}: {error}") from None
        if isinstance(self._ftp, _FtpOverTls):
            self._ftp.prot_p()
        with suppress(ftplib.error_perm):
            self._ftp.sendcmd("OPTS UTF8 ON")
        self._ftp.voidcmd("TYPE I")
        self._home = PurePosixPath("/" if url.path.is_absolute() else self._ftp.pwd())

    def close(self) -> None:
        if line := self._ftp.sock:
            with suppress(OSError):
                line.shutdown(socket.SHUT_RDWR)
        self._ftp.close()

    def is_refusal(self, error: OSError) -> bool:
        return isinstance(error, _Refused | FileNotFoundError)

    def list(self, folder: PurePosixPath) -> Iterator[Entry]:
        """A listing has only minutes, and in time only days. So a new line is looked at until its minute is over."""
        self._command("CWD", folder)
        try:
            listing = b"".join(self._download("LIST -a"))
        except _Refused:
            listing = b"".join(self._download("LIST"))
        earlier, listed = self._listed.get(folder, {}), {}
        for line in re.findall(r"[^\r\n]+", listing.decode(errors="surrogateescape")):
            if (entry := parse_line(line)) and entry.kind == "file":
                listed[line] = self._look_again(folder / entry.name, earlier.get(line))
                yield listed[line].entry._replace(name=entry.name)
            elif entry:
                yield entry
        self._listed[folder] = listed

    def look(self, file: PurePosixPath) -> Entry:
        try:
            size, modified = self._command("SIZE", file), self._command("MDTM", file)
        except _Refused as error:
            if str(error).startswith("550"):
                raise FileNotFoundError(errno.ENOENT, "no such file") from None
            raise
        when = datetime.strptime(modified[:14], "%Y%m%d%H%M%S").replace(tzinfo=UTC)
        return Entry(file.name, "file", int(size), when.timestamp())

    def read(self, file: PurePosixPath, size: int) -> Iterator[bytes]:
        return self._download(f"RETR {self._name(file)}")

    def write(self, file: PurePosixPath, chunks: Iterable[bytes], *, replace: bool) -> None:
        with self._transfer(f"STOR {self._name(file)}") as line:
            for chunk in chunks:
                line.sendall(chunk)

    def rename(self, old: PurePosixPath, new: PurePosixPath, *, replace: bool) -> None:
        with _refusals():
            self._ftp.rename(self._name(old), self._name(new))

    def remove(self, file: PurePosixPath, seen: Entry | None) -> None:
        self._command("DELE", file)

    def make_folder(self, folder: PurePosixPath) -> None:
        self._command("MKD", folder)

    def remove_folder(self, folder: PurePosixPath) -> None:
        self._listed.pop(folder, None)
        self._command("RMD", folder)

    def _look_again(self, file: PurePosixPath, before: _Listed | None) -> _Listed:
        if before and before.is_settled:
            return before
        now = time.monotonic()
        first_seen = before.first_seen if before else now
        try:
            entry = self.look(file)
        except FileNotFoundError:
            return _Listed(Entry(file.name, "other"), first_seen, False)
        return _Listed(entry, first_seen, now - first_seen > _MINUTE or time.time() - entry.modified > _DAY)

    def _name(self, path: PurePosixPath) -> str:
        """In full, since listing changes the working folder."""
        return str(self._home / _wire(path))

    def _command(self, verb: str, path: PurePosixPath) -> str:
        with _refusals():
            return self._ftp.voidcmd(f"{verb} {self._name(path)}")[4:].strip()

    def _download(self, command: str) -> Iterator[bytes]:
        with self._transfer(command) as line:
            while chunk := line.recv(CHUNK):
                yield chunk

    @contextmanager
    def _transfer(self, command: str) -> Iterator[socket.socket]:
        ftp = self._ftp
        with _refusals():
            with ftp.transfercmd(command) as line:
                yield line
                if isinstance(line, ssl.SSLSocket):
                    line.unwrap()
            ftp.voidresp()


def parse_line(line: str) -> Entry | None:
    """The name and kind in a line of a listing."""
    if found := _UNIX_LINE.match(line) or _WINDOWS_LINE.match(line):
        kind = found["kind"] or "-"
        name = found["name"].partition(" -> ")[0] if kind == "l" else found["name"]
        return Entry(name, "file" if kind == "-" else "folder" if kind in ("d", "<DIR>") else "other")
    if line.lower().startswith("total"):
        return None
    raise _Refused(f"its listing is in neither Unix nor Windows style: {line[:100]!r}")


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except (ftplib.error_perm, ftplib.error_temp) as error:
        # The codes 42x are about the connection.
        if str(error).startswith("42"):
            raise
        raise _Refused(str(error).rstrip(".")) from None


def _wire(text: str | PurePosixPath) -> str:
    if re.search("[\r\n]", str(text)):
        raise _Refused("FTP cannot send a line break")
    return str(text).encode(errors="surrogateescape").decode("latin-1")
