"""Which SSH servers are trusted. No key is ever trusted on first sight."""

from contextlib import suppress
from pathlib import Path

import paramiko
from paramiko.hostkeys import HostKeyEntry, InvalidHostKey

from sidings.api import Outage


class KnownHosts(paramiko.MissingHostKeyPolicy):
    """OpenSSH's file. Paramiko's own reader stops at a line with a marker, and honours no `@revoked`."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._trusted: list[HostKeyEntry] = []
        self._revoked: list[paramiko.PKey] = []
        with suppress(FileNotFoundError):
            for line in file.read_text(encoding="utf-8-sig", errors="replace").splitlines():
                self._read(line.split())

    def apply_to(self, client: paramiko.SSHClient) -> None:
        client.set_missing_host_key_policy(self)
        for entry in self._trusted:
            if entry.key not in self._revoked:
                for name in entry.hostnames:
                    client.get_host_keys().add(name, entry.key.get_name(), entry.key)

    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        if key in self._revoked:
            raise Outage(f"The host key of {hostname}, {key.fingerprint}, is revoked in {self._file}.")
        raise Outage(
            f"The host key of {hostname} is unknown: {key.fingerprint}. If its owner confirms that, "
            f"add this line to {self._file}: {hostname} {key.get_name()} {key.get_base64()}"
        )

    def mismatch(self, error: paramiko.BadHostKeyException) -> Outage:
        return Outage(
            f"The host key of {error.hostname} is {error.key.fingerprint}, and {self._file} has another. "
            "This may be an impostor. If its owner confirms the new key, replace the server's line in that file."
        )

    def _read(self, fields: list[str]) -> None:
        is_revoked = fields[:1] == ["@revoked"]
        if is_revoked or (fields and not fields[0].startswith(("#", "@"))):
            with suppress(InvalidHostKey, paramiko.SSHException, ValueError):
                entry = HostKeyEntry.from_line(" ".join(fields[1:] if is_revoked else fields))
                if entry and is_revoked:
                    self._revoked.append(entry.key)
                elif entry:
                    self._trusted.append(entry)
