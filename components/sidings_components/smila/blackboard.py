"""What the router, which keeps the blackboard, and the listeners that use it say to each other.

A `Send` that leaves part of a record out puts the whole on the blackboard under a ticket. So whoever takes that message
gets the record as it was then, whatever has replaced or deleted it since.
"""

from __future__ import annotations

from typing import Any

import msgspec

from sidings.api import BYTES, Address, Message, Step

OUTPUT = "blackboard"
FETCH, SAVE, RELEASE = "fetch", "save", "release"

VERSION = "BlackboardVersion"
"""A property of each message whose record was stored: it names the exchange that stored it."""
TICKET = "BlackboardTicket"
"""A property of each such message that holds less than was stored."""
STORE = "Blackboard/Store"
"""An entry of the environment, which no outside sender can set: the store of the listener that saves."""


def order_key(record_id: str) -> str:
    return f"record:{record_id}"


class PendingSend(msgspec.Struct):
    address: Address
    message: Message
    operation: str = ""


class Release(msgspec.Struct, omit_defaults=True):
    """Waits in the store, so it is a stored format."""

    ticket: str = ""
    saved: str = ""


class Changes(msgspec.Struct, kw_only=True):
    """All that one record's tasks did. It commits as a whole."""

    exchange: str
    record_id: str
    record: Message | None = None
    deletes: bool = False
    version: str = ""
    basis: str | None = None
    """If given, the record is stored or deleted only while this is still its version ("" for none)."""
    tickets: dict[str, Message] = {}
    sends: list[PendingSend] = []

    @property
    def touch_blackboard(self) -> bool:
        return bool(self.record or self.deletes or self.tickets)

    def send(self, step: Step) -> None:
        for each in self.sends:
            step.send(
                each.address, each.message, operation=each.operation, order_key=order_key(self.record_id), strict=True
            )

    def to_message(self, store_id: str) -> Message:
        messages = [self.record, *self.tickets.values(), *(each.message for each in self.sends)]
        files = {file.blob.id: file for each in messages if each for file in each.attachments if file.blob}
        content = msgspec.msgpack.encode(self, enc_hook=lambda blob: blob.id)
        return Message(content, BYTES, environment={STORE: store_id}, attachments=tuple(files.values()))

    @classmethod
    def from_message(cls, message: Message) -> Changes:
        blobs: dict[str, Any] = {file.blob.id: file.blob for file in message.attachments if file.blob}
        return msgspec.msgpack.decode(message.content, type=cls, dec_hook=lambda _, id: blobs[id])
