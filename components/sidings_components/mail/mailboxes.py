"""What a source needs of a mailbox, whatever the protocol."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol


class Head(NamedTuple):
    headers: bytes
    size: int


class Refused(Exception):
    """The server would not do this one thing, and the connection is still good."""


class Mailbox(Protocol):
    """One connection. Its methods raise `Outage`."""

    def ids(self) -> list[str]:
        """In the order of arrival. No other mail ever gets one of these ids, but a mail may get a new one."""

    def head(self, id: str) -> Head | None:
        """None if the mail is gone. Raises `Refused`."""

    def read(self, id: str, size: int) -> bytes:
        """Raises `Refused`."""

    def remove(self, ids: Sequence[str]) -> None:
        """Moves or deletes these, as the settings say. It comes last. Raises `Refused`."""

    def close(self) -> None: ...
