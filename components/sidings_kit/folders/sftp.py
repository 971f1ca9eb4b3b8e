"""sftp://, by paramiko."""

import logging
import socket
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

import paramiko
from paramiko.pkey import UnknownKeyType

from sidings.api import Outage
from sidings_kit.folders.connections import Connection, Entry, Login
from sidings_kit.folders.host_keys import KnownHosts
from sidings_kit.folders.sftp_requests import IN_FLIGHT, Requests

# It logs a traceback for each failure that it also raises.
logging.getLogger("paramiko").setLevel(logging.CRITICAL)


class Sftp(Connection):
    def __init__(self, login: Login) -> None:
        super().__init__(login)
        if not (login.url.user and (login.url.password or login.private_key)):
            raise ValueError("SFTP needs a user, as in sftp://user@host/folder, and a private-key or a password.")
        self._socket: socket.socket | None = None

    def connect(self) -> None:
        login, url = self.login, self.login.url
        known_hosts = KnownHosts(login.known_hosts or Path.home() / ".ssh/known_hosts")
        known_hosts.apply_to(client := paramiko.SSHClient())
        key = self._private_key()
        self._socket = socket.create_connection((url.host, url.port or 22), login.timeout)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._ssh = client
        try:
            client.connect(
                url.host,
                url.port or 22,
                url.user,
                url.password or None,
                key,
                sock=self._socket,
                allow_agent=False,
                look_for_keys=False,
                transport_factory=_transport,
            )
        except paramiko.BadHostKeyException as error:
            raise known_hosts.mismatch(error) from None
        except paramiko.AuthenticationException:
            raise Outage(f"{url.server} refuses the login of {url.user}. Check the private-key or password.") from None
        self._sftp = client.open_sftp()
        self._requests = Requests(self._sftp)

    def close(self) -> None:
        if line := self._socket:
            self._socket = None
            with suppress(OSError):
                line.shutdown(socket.SHUT_RDWR)
            self._ssh.close()
            line.close()

    def is_refusal(self, error: OSError) -> bool:
        channel = self._sftp.get_channel()
        return super().is_refusal(error) and channel is not None and not channel.closed

    def list(self, folder: PurePosixPath) -> Iterator[Entry]:
        for name, attributes in self._requests.list(_raw(folder)):
            yield _entry(name.decode(errors="surrogateescape"), attributes)

    def look(self, file: PurePosixPath) -> Entry:
        return _entry(file.name, self._sftp.lstat(_raw(file)))

    def read(self, file: PurePosixPath, size: int) -> Iterator[bytes]:
        with self._sftp.open(_raw(file)) as stream:
            yield from self._requests.read(stream, size)

    def write(self, file: PurePosixPath, chunks: Iterable[bytes], *, replace: bool) -> None:
        with self._sftp.open(_raw(file), "w", bufsize=0) as stream:
            for chunk in chunks:
                # Paramiko looks at the answers to pipelined writes only when it makes one that is not.
                stream.set_pipelined(True)
                stream.write(chunk[:-1])
                stream.set_pipelined(False)
                stream.write(chunk[-1:])
            self._requests.sync(stream)

    def rename(self, old: PurePosixPath, new: PurePosixPath, *, replace: bool) -> None:
        if replace:
            with suppress(OSError):  # Not every server has this extension.
                return self._sftp.posix_rename(_raw(old), _raw(new))
        return self._sftp.rename(_raw(old), _raw(new))

    def remove(self, file: PurePosixPath, seen: Entry | None) -> None:
        self._sftp.remove(_raw(file))

    def make_folder(self, folder: PurePosixPath) -> None:
        self._sftp.mkdir(_raw(folder))

    def remove_folder(self, folder: PurePosixPath) -> None:
        self._sftp.rmdir(_raw(folder))

    def _private_key(self) -> paramiko.PKey | None:
        file = self.login.private_key
        secret: Any = self.login.passphrase.encode() if self.login.passphrase else None
        try:
            return paramiko.PKey.from_path(file, secret) if file else None
        except OSError as error:
            raise Outage(f"The private-key {file} cannot be read: {error.strerror}.") from None
        except (ValueError, TypeError, paramiko.SSHException, UnknownKeyType):
            raise Outage(
                f"The private-key {file} is not a private key in OpenSSH's or PEM format, or has another passphrase."
            ) from None


def _transport(line: Any, /, **options: Any) -> paramiko.Transport:
    """AES-GCM comes first, since it needs no second pass over the data for a MAC."""
    transport = paramiko.Transport(line, default_window_size=2 * IN_FLIGHT, default_max_packet_size=2**18, **options)
    security = transport.get_security_options()
    security.ciphers = sorted(security.ciphers, key=lambda cipher: "gcm" not in cipher)
    return transport


def _raw(path: PurePosixPath) -> bytes:
    return str(path).encode(errors="surrogateescape")


def _entry(name: str, attributes: paramiko.SFTPAttributes) -> Entry:
    mode = attributes.st_mode or 0
    if stat.S_IFMT(mode) not in (stat.S_IFREG, 0):
        return Entry(name, "folder" if stat.S_ISDIR(mode) else "other")
    return Entry(name, "file", attributes.st_size or 0, attributes.st_mtime or 0)
