"""The normalized message. Its fields are a stored format: add to them, with defaults, and never rename."""

from __future__ import annotations

import codecs
import io
import json
import math
from abc import ABC, abstractmethod
from collections import Counter
from decimal import Decimal
from typing import Any, BinaryIO

import msgspec

from sidings.exchange.failures import Rejected
from sidings.exchange.xml import Element, parse_xml, serialize

FILE_NAME = "File/Name"
"""Where in the environment any source puts the name of the file that a message came from."""
XML = "application/xml"
JSON = "application/json"
BYTES = "application/octet-stream"
CONTENT_LIMIT = 32 * 2**20

_json_encoder = msgspec.json.Encoder(decimal_format="number")
_BY_FIRST_BYTE = {b"<": XML, b"{": JSON, b"[": JSON}


def guess_media_type(content: bytes, otherwise: str = BYTES) -> str:
    """XML if it begins with `<`, and JSON if with `{` or `[`, after any white space or UTF-8 byte order mark."""
    if plain := _BY_FIRST_BYTE.get(content[:1]):
        return plain
    return _BY_FIRST_BYTE.get(content.removeprefix(codecs.BOM_UTF8).lstrip()[:1], otherwise)


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON number.")


def _members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f'an object has "{name}" twice.')
    return members


def _parse_json(content: bytes) -> Any:
    try:
        return json.loads(content, parse_float=Decimal, parse_constant=_no_constant, object_pairs_hook=_members)
    except RecursionError:
        raise Rejected("Not usable as JSON: it is nested too deep.") from None
    except (ValueError, ArithmeticError) as error:
        raise Rejected(f"Not usable as JSON: {error}") from None


def _is_finite(value: object) -> bool:
    if isinstance(value, dict | list | tuple):
        return all(map(_is_finite, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, float) or math.isfinite(value)


class Blob(ABC):
    """Bytes that the store keeps apart from the message."""

    id: str

    @abstractmethod
    def open(self) -> BinaryIO: ...


class Attachment(msgspec.Struct, frozen=True, omit_defaults=True):
    """Made by `Context.attach`. A small one travels inside its message, which saves a file and two syncs."""

    name: str
    size: int
    sha256: str
    media_type: str = BYTES
    inline: bytes = b""
    blob: Blob | None = None

    def open(self) -> BinaryIO:
        """A new stream of the bytes, which can seek."""
        return self.blob.open() if self.blob else io.BytesIO(self.inline)


class Message(msgspec.Struct, frozen=True, dict=True, omit_defaults=True):
    """Content, with properties (headers, which travel outside too) and an environment (`File/Name`, which does not)."""

    content: bytes = b""
    media_type: str = XML
    properties: dict[str, Any] = {}
    environment: dict[str, Any] = {}
    attachments: tuple[Attachment, ...] = ()

    # Not `cached_property`: before Python 3.12, all its instances share one lock.

    @property
    def xml(self) -> Element:
        """The content, parsed on first use. Copy the tree before changing it."""
        parsed = self.__dict__
        root: Element = parsed["xml"] if "xml" in parsed else parsed.setdefault("xml", parse_xml(self.content))
        return root

    @property
    def json(self) -> Any:
        """The content, parsed on first use, with fractions as exact decimals. Copy it before changing it."""
        parsed = self.__dict__
        return parsed["json"] if "json" in parsed else parsed.setdefault("json", _parse_json(self.content))

    @property
    def file_name(self) -> str:
        """The name of the file that it came from, if its source gave one."""
        return str(self.environment.get(FILE_NAME, ""))

    @property
    def is_json(self) -> bool:
        return self.media_type.partition(";")[0].strip().lower().endswith("json")

    @property
    def is_xml(self) -> bool:
        return self.media_type.partition(";")[0].strip().lower().endswith(("/xml", "+xml"))

    def with_content(self, content: bytes, media_type: str) -> Message:
        return Message(content, media_type, self.properties, self.environment, self.attachments)

    def with_xml(self, root: Element) -> Message:
        return self.with_content(serialize(root), XML)

    def with_json(self, value: object) -> Message:
        content = _json_encoder.encode(value)
        # msgspec refuses a decimal's NaN, and writes a float's as null.
        if b"null" in content and not _is_finite(value):
            raise Rejected("JSON has no NaN or infinity. Use None, or text.")
        return self.with_content(content, JSON)

    def with_properties(self, added: dict[str, Any]) -> Message:
        return Message(self.content, self.media_type, self.properties | added, self.environment, self.attachments)

    def with_environment(self, added: dict[str, Any]) -> Message:
        return Message(self.content, self.media_type, self.properties, self.environment | added, self.attachments)

    def with_attachments(self, *added: Attachment) -> Message:
        return Message(self.content, self.media_type, self.properties, self.environment, self.attachments + added)
