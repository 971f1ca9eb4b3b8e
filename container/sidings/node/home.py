"""The node's folder: its lock, its identity, and the files that only its owner may read."""

from __future__ import annotations

import json
import os
import secrets
import socket
from pathlib import Path
from typing import Any

from sidings.api import crash_point, sync_folder
from sidings.deployment.refusals import Refused
from sidings.exchange.system import try_lock
from sidings.node.privacy import close_to_others

OWNER = "admin.token"
"""Stands for the user when a change is made with the home's own token, or by a command on the home itself."""


class FileLock:
    """Held until released or until the process ends, however it ends. The holder leaves a note in it for others."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None

    def acquire(self, **note: Any) -> bool:
        descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
        if not self._try(descriptor):
            os.close(descriptor)
            return False
        self._descriptor = descriptor
        self.leave_note(**note)
        return True

    def leave_note(self, **note: Any) -> None:
        assert self._descriptor is not None
        # Written over in place, which works on a full disk too.
        os.lseek(self._descriptor, 0, os.SEEK_SET)
        os.write(self._descriptor, json.dumps({"pid": os.getpid(), **note}).ljust(512).encode())

    def holder(self) -> dict[str, Any] | None:
        """The note of whoever holds it. None if it is free."""
        try:
            with self._path.open("rb") as file:
                is_free = self._try(file.fileno(), shared=True)
        except FileNotFoundError:
            return None
        return None if is_free else self.note() or {"pid": None}

    def note(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self._path.read_bytes()))
        except (OSError, ValueError):
            return {}

    def release(self) -> None:
        if self._descriptor is not None:
            self.leave_note()
            os.close(self._descriptor)
            self._descriptor = None

    def _try(self, descriptor: int, *, shared: bool = False) -> bool:
        try:
            return try_lock(descriptor, shared=shared)
        except NotImplementedError as lack:
            raise Refused(f"{self._path} cannot be locked: {lack}. A node needs Linux.") from None


class Home:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.lock = FileLock(path / "lock")

    @property
    def exists(self) -> bool:
        return any((self.path / name).exists() for name in ("node.json", "lock"))

    def create(self) -> None:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            for name in ("deploy", "archive"):
                (self.path / name).mkdir(mode=0o700, exist_ok=True)
            close_to_others(self.path)
        except OSError as error:
            raise Refused(f"The home {self.path} cannot be made: {error.strerror}.") from None

    def identity(self, chosen_name: str) -> tuple[str, str]:
        """The home's id and the node's name. Both are kept: the name is the origin of what the node takes in."""
        kept = self.read("node.json")
        name = chosen_name or kept.get("name") or socket.gethostname()
        identity = {"id": kept.get("id") or secrets.token_hex(12), "name": name}
        if identity != kept:
            self.write("node.json", identity)
        return identity["id"], name

    def token(self) -> str:
        file = self.path / "admin.token"
        if not file.exists() or not file.read_text().strip():
            self._write_privately(file, secrets.token_urlsafe(32))
        return file.read_text().strip()

    def read(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads((self.path / name).read_bytes()))
        except FileNotFoundError:
            return {}
        except ValueError as error:
            raise Refused(f"{self.path / name} is damaged: {error}") from None

    def write(self, name: str, value: dict[str, Any]) -> None:
        self._write_privately(self.path / name, json.dumps(value, indent=2))

    def _write_privately(self, file: Path, text: str) -> None:
        draft = file.with_name(f".{file.name}")
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as written:
            written.write(text)
            written.flush()
            os.fsync(written.fileno())
        with crash_point("the rename of a file in the home"):
            draft.replace(file)
        sync_folder(self.path)
