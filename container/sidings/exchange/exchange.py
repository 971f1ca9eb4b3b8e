"""The message exchange. Its fields are a stored format: add to them, with defaults, and never rename."""

from __future__ import annotations

import os
import random
import re
import time
from hashlib import blake2b
from typing import Any

import msgspec

from sidings.exchange.address import Address
from sidings.exchange.message import Message
from sidings.exchange.patterns import Pattern

HOP_LIMIT = 100
ALERT_FLOW = "a1e27a1e"
"""Begins the flow of an alert. What is held in such a flow raises no alert, so no sender may choose it."""
_TRACEPARENT = re.compile(rf"00-(?!0{{32}}|{ALERT_FLOW})" r"([0-9a-f]{32})-([0-9a-f]{16})-[0-9a-f]{2}")
_empty_digest = blake2b(digest_size=12)
# Ids must be unique, and need not be secret. Asking the system for each would give up the interpreter lock.
_chance = random.Random()
os.register_at_fork(after_in_child=_chance.seed)


class ReplyTo(msgspec.Struct, frozen=True):
    """Where the outcome of `Step.ask` goes."""

    address: Address
    tag: Any


class Answer(msgspec.Struct, frozen=True, omit_defaults=True):
    """The outcome of `Step.ask`. The exchange that carries it holds the reply or the fault, if there is one."""

    request: str
    tag: Any = None
    failure: str = ""
    is_fault: bool = False
    is_outage: bool = False
    """Only for a call that travelled: a stored request waits an outage out."""
    is_empty: bool = False
    """The provider was done with no reply."""


class Exchange(msgspec.Struct, frozen=True, omit_defaults=True):
    id: str
    """The same on every try, and after a restart."""
    target: Address
    message: Message
    operation: str = ""
    """A local name: its namespace plays no part in routing."""
    pattern: Pattern = Pattern.IN_ONLY
    flow: str = ""
    """Shared by everything that one file or request set going."""
    cause: str = ""
    """The id of the exchange whose step sent this one."""
    origin: str = ""
    """The node or shop where the flow began."""
    order_key: str = ""
    strict: bool = False
    """While this one is held, later ones with its order key wait."""
    hops: int = 0
    confirmed: bool = False
    """An operator retried it by id after a rejection that needed confirmation."""
    reply_to: ReplyTo | None = None
    answer: Answer | None = None
    timer: str = ""
    deadline: float | None = None
    """For a call that travels to another node: the time after which it must not start."""
    expires: float | None = None
    """For `Step.ask`: the time after which it is not tried, and is answered with a failure."""
    site: str = ""
    """The name under which it crosses a link. Kept, so that a repeat is known as one whichever node sends it."""
    admin: bool = False
    """For `Endpoint.administer`, with the arguments as JSON."""
    only_new: bool = False
    """An operator retried it by id, and wants only the `new_rows` that its rejection told of."""
    key: str = ""
    """For a call that may be made again: a repeat gets the first outcome, and has no effect."""
    is_replay: bool = False
    """For `Keeper.replay`. Only an operator's `replay` makes one."""

    @property
    def traceparent(self) -> str:
        """The W3C header for a request that this exchange's step makes outside."""
        return f"00-{self.flow}-{self.id[:16]}-01"


def derived_id(*parts: str | int) -> str:
    """An id that a rerun repeats."""
    digest = _empty_digest.copy()
    digest.update(repr(parts).encode())
    return digest.hexdigest()


def new_id() -> str:
    return _chance.randbytes(12).hex()


def flow_for(message: Message) -> tuple[str, str]:
    """The W3C trace that the message belongs to and the span that sent it, or else a new flow with no cause."""
    if found := _TRACEPARENT.fullmatch(str(message.properties.get("traceparent", ""))):
        return found[1], found[2]
    # Led by the time, so that the journal's index grows at its end.
    return f"{time.time_ns() // 1_000_000:012x}{_chance.randbytes(10).hex()}", ""
