"""What goes into the scheduler, and what comes out.

A channel is the text of an address: stored exchanges wait in it, and one lane reads it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Protocol

import msgspec

from sidings.store.changes import Change, Stored


@dataclass(frozen=True)
class Limits:
    window: int = 4096
    """The most exchanges of one lane whose bodies are in memory."""
    window_bytes: int = 16 * 2**20
    lookahead: int = 100_000
    """The most exchanges that a lane knows of, when it reads past those that cannot start."""
    per_key: int = 8192
    """The most of those that have one order key. The rest stay in the store."""
    commit_steps: int = 2048
    commit_bytes: int = 32 * 2**20


class Mode(Enum):
    RUNNING = auto()
    CALLS_ONLY = auto()
    """Stored exchanges wait: the endpoint is paused or stopped, or the node does not deliver."""
    SUSPENDED = auto()
    """It is being replaced. Calls wait too, except those from steps that were suspended with it."""
    RETIRING = auto()
    """It was shut down. Its lane stays until its last step has ended, so that no successor runs beside that."""


class Sharing(Enum):
    ALONE = auto()
    """No other node uses the store, so lanes read it with a cursor."""
    CLAIMING = auto()
    """Lanes claim what they read, so that no other node takes it."""
    WAITING = auto()
    """This node or another is joining the store, as after a start or a failed commit. Nothing may be read."""


class Item(msgspec.Struct, gc=False):
    """A stored exchange that a lane has read."""

    stored: Stored
    keys: tuple[str, ...]
    """Its order key and its series. It starts only after all that came before it with one of these."""
    partition: str = ""
    is_timer: bool = False
    keys_awaited: int = 0
    outages: int = 0


class Call(Protocol):
    chain: tuple[str, ...]
    """The lanes whose steps wait for it."""
    partition: str

    @property
    def is_open(self) -> bool:
        """Whether its caller still waits."""


class Task(msgspec.Struct, eq=False, gc=False):
    """The action "run this step", for an item or else a call."""

    lane: str
    item: Item | None
    call: Any
    slot: tuple[str, int]
    stored: Stored | None
    """That of the item."""


class Ending(Enum):
    DONE = auto()
    RETRY = auto()
    HELD = auto()
    HELD_BLOCKING = auto()
    """Later exchanges with its order key wait in the store."""


class Down(msgspec.Struct):
    """An outage."""

    reason: str
    since: float
    failures: int = 0
    retry_at: float = 0.0


class Write(msgspec.Struct, gc=False):
    """What a step or a source wants committed, all or none."""

    changes: Sequence[Change]
    task: Task | None = None
    ending: Ending = Ending.DONE
    retry_in: float = 0.0
    """After a failure; in an outage, the least time that the outside asked for."""
    outage: Down | None = None
    proves_up: bool = True
    """False for a step that says nothing about the outside."""
    seconds: float = 0.0
    size: int = 0
    on_end: Callable[[Exception | None], None] | None = None
    """Is told that it was committed, or why not. Somebody waits for that, so the commit waits for no company."""


class Read(msgspec.Struct):
    """The action "read more": so many exchanges and bytes of these channels, past the cursor, but for these keys."""

    lane: str
    channels: list[str]
    after: int
    most: int
    size: int
    except_keys: list[str]
    rewinds: int
    handed_over: str = ""
    """A channel, if what the same commit writes to it is all there is to read. The store then needs no query."""


def outage_delay(failures: int) -> float:
    """Seconds before the next try at something that is down."""
    return min(0.25 * 2.0 ** min(failures, 6), 10.0)
