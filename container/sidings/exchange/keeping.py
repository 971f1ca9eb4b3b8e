"""What an endpoint and the container tell each other of the files that the endpoint keeps."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple


@dataclass(frozen=True)
class KeptFile:
    """A file that a step gave to `Step.keep_file`."""

    id: str
    """Its first receipt."""
    position: int
    """Rises in the order in which the files were first kept."""
    name: str
    origin: str
    size: int
    sha256: str
    receipt: str
    """The latest. It names the proof, outside the node, that the file has taken effect."""
    notes: Mapping[str, Any]
    open: Callable[[], BinaryIO] = field(repr=False)
    """Raises `Rejected` if the bytes are gone."""


class Match(NamedTuple):
    line: int
    text: str
    part: str = ""
    """Such as the file within a zip, or the sheet."""


class Replay(NamedTuple):
    """One exchange of a replay. Those of one `group` run in order."""

    file: KeptFile
    why: str
    """For the operator. Empty for an exchange that only finishes its group's work."""
    group: str = ""
    arguments: Mapping[str, Any] = {}
    """The exchange's content, as JSON."""
    strict: bool = False
    """While it is held, the rest of its group waits."""
    is_refused: bool = False
    """Then `why` is the reason, and nothing is replayed."""
