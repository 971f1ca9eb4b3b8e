"""What a schema of either kind has to say about a message."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from sidings.api import Message

FINDINGS_SHOWN = 20
CAUSE_LENGTH = 500


class Finding(NamedTuple):
    place: str
    """Empty for the message as a whole."""
    cause: str


class Schema(Protocol):
    def findings(self, message: Message) -> list[Finding]: ...

    def report(self, message: Message, findings: Sequence[Finding], *, as_fault: bool) -> Message:
        """The message, with the verdict as its content."""


def as_text(findings: Sequence[Finding]) -> str:
    return "\n".join(f"{place}: {cause}" if place else cause for place, cause in findings)
