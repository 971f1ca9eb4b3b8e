"""The one search of the console's lists, and the text by which it finds a held exchange without reading its body."""

from __future__ import annotations

import json
import re
import unicodedata
from typing import Any

import msgspec

from sidings.exchange.message import FILE_NAME
from sidings.store.codec import DAMAGE, storable

CAUSE_LENGTH = 300
# PostgreSQL indexes no row of more than 2,700 bytes.
_TEXT_BYTES = 1800
_ACCENTS = re.compile("[\u0300-\u036f]")
# Unicode does not take these letters apart.
_WHOLE_LETTERS = str.maketrans({"ł": "l", "ø": "o", "đ": "d", "\u0131": "i", "œ": "oe", "æ": "ae", "\u2019": "'"})


def fold(text: str) -> str:
    """Without case or accents. The store keeps such text, so a change here needs a migration."""
    if text.isascii():
        return text.lower()
    text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return text if text.isascii() else text.translate(_WHOLE_LETTERS)


def searchable(*shown: str | None) -> str:
    """What a row shows, in the form in which words are looked for."""
    return fold(" ".join(filter(None, shown)))


class Search:
    """Finds what holds each of its words, in any order."""

    def __init__(self, text: str) -> None:
        self.words = fold(storable(" ".join(text.split()))).split()

    def matches(self, *shown: str | None) -> bool:
        text = searchable(*shown) if self.words else ""
        return all(word in text for word in self.words)


def short_cause(reason: str, details: str | None) -> str:
    """Why an exchange is held, in one line that stands beside its file's name."""
    match json.loads(details) if details else None:
        case {"faults": [{"line": line, "column": column, "cause": cause}, *_]}:
            place = ", ".join(filter(None, [line and f"line {line}", column and f"column {column}"]))
            reason = f"{place}: {cause}" if place else str(cause)
            reason = reason[:1].upper() + reason[1:]
        case {"cause": str(cause)}:
            reason = cause
    return storable(reason.partition("\n")[0])[:CAUSE_LENGTH]


class _Attachment(msgspec.Struct):
    name: str


class _Message(msgspec.Struct):
    environment: dict[str, Any] = {}
    attachments: list[_Attachment] = []


class _Exchange(msgspec.Struct):
    id: str = ""
    origin: str = ""
    message: _Message = msgspec.field(default_factory=_Message)


def search_text(body: bytes, place: str | None, reason: str, details: str | None = None) -> str:
    """What the list shows of a held exchange: its file or else its id, its origin, its service and its cause."""
    try:
        exchange = msgspec.msgpack.decode(body, type=_Exchange)
    except DAMAGE:
        exchange = _Exchange()
    message = exchange.message
    name = message.environment.get(FILE_NAME) or next((each.name for each in message.attachments), exchange.id)
    service = (place or "").rsplit(":", 1)[0]
    text = fold(storable(f"{name} {exchange.origin} {service} {short_cause(reason, details)}"))
    return text.encode()[:_TEXT_BYTES].decode(errors="ignore")
