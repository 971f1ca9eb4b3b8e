"""What travels between sites. Sites upgrade over weeks: add fields, with defaults, or else begin a new `FORMAT`."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

import msgspec

from sidings.api import BYTES, XML, Address, Answer, Message, Pattern, Rejected
from sidings.store.codec import VALUE_LIMIT

T = TypeVar("T")
FORMAT = 1
PART_SIZE = 2**20
RESUME_SECONDS = 86400
"""A sender that has got no further for this long begins again at the first part."""
ENVELOPE_LIMIT = VALUE_LIMIT + PART_SIZE

Id = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{1,64}\Z")]
Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
Time = Annotated[float, msgspec.Meta(ge=0, le=2**33)]
Text = Annotated[str, msgspec.Meta(max_length=1000)]


class Headers(msgspec.Struct, frozen=True):
    """The headers of every message."""

    site: Text
    store: Id
    sha256: Id
    """Of this message's body."""
    format: int = FORMAT


class PartHeaders(Headers, frozen=True, kw_only=True):
    """A transfer is an envelope and then its attachments, end to end, cut into parts of `PART_SIZE`."""

    key: Id
    """A second transfer with this key from one site is a repeat."""
    envelope_size: Annotated[int, msgspec.Meta(gt=0, le=ENVELOPE_LIMIT)]
    envelope_sha256: Id
    part: Count
    parts: Count
    subject: Text = ""
    deadline: Count = 0
    """For a call, whose parts are of no use after it."""


class AttachmentInfo(msgspec.Struct, frozen=True):
    name: str
    size: Count
    sha256: Id
    media_type: str = BYTES


class Contents(msgspec.Struct, frozen=True, omit_defaults=True):
    """A message, but for the bytes of its attachments."""

    content: bytes = b""
    media_type: str = XML
    properties: dict[str, Any] = {}
    environment: dict[str, Any] = {}
    attachments: tuple[AttachmentInfo, ...] = ()

    @classmethod
    def of(cls, message: Message) -> Contents:
        attachments = tuple(
            AttachmentInfo(each.name, each.size, each.sha256, each.media_type) for each in message.attachments
        )
        return cls(message.content, message.media_type, message.properties, message.environment, attachments)


class Request(msgspec.Struct, frozen=True, omit_defaults=True):
    """It names no target: that is whatever endpoint is offered on the queue where it arrives."""

    id: Id
    message: Contents
    operation: Text = ""
    pattern: Pattern = Pattern.IN_ONLY
    flow: Id | None = None
    origin: str = ""
    order_key: str = ""
    strict: bool = False
    hops: Count = 0
    taken_in: Time | None = None
    ticket: str = ""
    """Asks for a `Reply`, which must bring this back."""
    deadline: Time | None = None
    call_key: Id | None = None
    """A second call with this key from one site gets the first one's outcome."""


class Reply(msgspec.Struct, frozen=True, omit_defaults=True):
    ticket: str
    message: Contents
    failure: str = ""
    is_fault: bool = False
    is_outage: bool = False
    is_empty: bool = False

    @classmethod
    def of(cls, ticket: str, answer: Answer, message: Message) -> Reply:
        return cls(ticket, Contents.of(message), answer.failure, answer.is_fault, answer.is_outage, answer.is_empty)

    @property
    def answer(self) -> Answer:
        return Answer("", None, self.failure, self.is_fault, self.is_outage, self.is_empty)


class Report(msgspec.Struct, frozen=True):
    version: Text
    waiting: Count
    held: Count
    down: Annotated[tuple[Text, ...], msgspec.Meta(max_length=20)]
    host: Text
    home: Id
    run: Id
    """New at each start."""
    serving: bool
    """False for a node that runs now and then, from cron."""
    previous_run: Id | None = None
    """The last run of this home that reported. Copies of one disk each go on from their own."""


class Delivery(msgspec.Struct, frozen=True):
    """A message as the broker gave it. One that cannot be read is stored so, and read again at a retry."""

    headers: dict[str, Any]
    user: str
    """Who published it, as the broker has checked."""
    body: bytes
    target: Address | None = None
    """The endpoint that was offered on its queue. None for a reply or a report."""
    redelivered: bool = False


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def read_headers(delivery: Delivery, kind: type[T]) -> T:
    headers: Mapping[str, Any] = delivery.headers
    if "format" in headers and headers["format"] != FORMAT:
        raise Rejected(
            f"It is in link format {headers['format']!r:.20}, and this node reads format {FORMAT}. "
            "Upgrade Sidings here, and retry."
        )
    try:
        parsed = msgspec.convert(headers, kind)
    except msgspec.ValidationError as error:
        raise Rejected(f"Its headers are not those of a link message: {error}.") from None
    if digest(delivery.body) != headers["sha256"]:
        raise Rejected("It was damaged on its way: its checksum is wrong. Have the site send it again.")
    return parsed


def read_body(data: bytes, kind: type[T]) -> T:
    try:
        return msgspec.msgpack.decode(data, type=kind)
    except (msgspec.DecodeError, RecursionError, ValueError) as error:
        raise Rejected(f"It cannot be read as a link message: {error}.") from None
