"""The URL of a remote folder."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from sidings.api import Secret

_ENCODE = "In a URL, write / ? # @ as %2F %3F %23 %40, or give the password as a setting of its own."


@dataclass(frozen=True)
class FolderUrl:
    scheme: str
    host: str
    port: int | None = None
    path: PurePosixPath = field(default_factory=lambda: PurePosixPath("/"))
    user: str = ""
    password: str = field(default="", repr=False)

    @classmethod
    def parse(cls, text: str) -> FolderUrl:
        """Raises `ValueError`, whose text never quotes the URL."""
        try:
            parts = urlsplit(text)
            port = parts.port
        except ValueError:
            raise ValueError(f"The host or port cannot be read. {_ENCODE}") from None
        # With a bare slash in the password, the user's name would pass for the host.
        if "@" in parts.path or "?" in text or "#" in text:
            raise ValueError(_ENCODE)
        if not parts.hostname:
            raise ValueError("The URL names no server.")
        path = PurePosixPath("/", unquote(parts.path).lstrip("/"))
        user, password = unquote(parts.username or ""), Secret(unquote(parts.password or ""))
        return cls(parts.scheme, parts.hostname, port, path, user, password)

    @property
    def server(self) -> str:
        """With no user or password, so it is fit to show. Empty for a folder of this machine."""
        if not self.host:
            return ""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}" + (f":{self.port}" if self.port else "")

    def __str__(self) -> str:
        return f"{self.server}/{str(self.path).removeprefix('/')}"
