"""Puts a message of any kind inside an XML document, in a form that XPath can read, and takes it out again."""

from __future__ import annotations

import base64
import copy
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from lxml import etree

from sidings.api import BYTES, BadXml, Element, Message, Rejected, child_elements, namespace_of, parse_xml, serialize

SIDINGS = "urn:sidings"
_VAGUE_TYPES = ("", "text/plain", BYTES)
_DEPTH_LIMIT = 250


def xml_in(message: Message) -> Element | None:
    """The root, if the content is XML. Raises `BadXml` if only its media type is."""
    media_type = message.media_type.partition(";")[0].strip().lower()
    if message.content and message.is_xml:
        return message.xml
    if media_type in _VAGUE_TYPES:
        with suppress(BadXml):
            return message.xml
    return None


def embed(message: Message, name: str) -> Element:
    """An element of that name around the content."""
    holder = etree.Element(name)
    set_attribute(holder, "media-type", message.media_type)
    if (root := xml_in(message)) is not None:
        holder.append(copy.deepcopy(root))
    elif message.is_json and message.content:
        holder.set("json", json_text(message).decode().replace("\ufffe", "\\ufffe").replace("\uffff", "\\uffff"))
        _mirror(holder, message.json, 0)
    elif message.media_type.lower().startswith("text/"):
        _set_text(holder, message.content)
    elif message.content:
        _set_base64(holder, message.content)
    return holder


def extract(holder: Element) -> Message:
    """What `embed` put there."""
    inner = [each for each in child_elements(holder) if namespace_of(each) != SIDINGS]
    if (text := holder.get("json")) is not None:
        content = text.encode()
    elif inner:
        content = serialize(inner[0])
    elif holder.get("encoding") == "base64":
        content = base64.b64decode(holder.text or "")
    else:
        content = (holder.text or "").encode()
    return Message(content, attribute(holder, "media-type"))


def fragment(element: Element) -> bytes:
    """Its bytes, which are known to be readable once they are inside a root element."""
    content = serialize(element)
    try:
        parse_xml(b"<root>%b</root>" % content)
    except BadXml as error:
        raise Rejected(
            f"The message is too large or too deep to be put inside another ({error.cause}). Send it as an attachment."
        ) from None
    return content


def enclose(root: Element, fragments: Sequence[bytes]) -> bytes:
    """A document of an empty root and its children, without a tree of them all."""
    root.text = ""
    start, _, end = serialize(root).rpartition(b"</")
    return b"".join([start, *fragments, b"</", end])


def json_text(message: Message) -> bytes:
    """The content as compact UTF-8, with every digit of its numbers."""
    try:
        return message.with_json(message.json).content
    except (UnicodeEncodeError, RecursionError) as error:
        raise Rejected(f"Not usable as JSON: {error}") from None


def set_attribute(element: Element, name: str, text: str) -> None:
    """Text that XML cannot hold goes into `<name>-base64`."""
    try:
        element.set(name, text)
    except ValueError:
        element.set(f"{name}-base64", base64.b64encode(text.encode()).decode())


def attribute(element: Element, name: str) -> str:
    return element.get(name) or base64.b64decode(element.get(f"{name}-base64", "")).decode()


def value_text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value if isinstance(value, str) else Message().with_json(value).content.decode()


def _mirror(element: Element, value: Any, depth: int) -> None:
    """JSON as paths see it: members are elements, an array repeats its name, and null is absent."""
    if depth > _DEPTH_LIMIT:
        raise Rejected(f"The JSON nests more than {_DEPTH_LIMIT} deep.")
    if isinstance(value, dict | list):
        for name, member in (value if isinstance(value, dict) else {"Item": value}).items():
            for item in member if isinstance(member, list) else [] if member is None else [member]:
                _mirror(_child(element, name), item, depth + 1)
    elif value is not None:
        _set_text(element, value_text(value).encode())


def _child(parent: Element, name: str) -> Element:
    try:
        # lxml would take a leading brace for a namespace.
        return etree.SubElement(parent, name.replace("{", " "))
    except ValueError:
        child = etree.SubElement(parent, "member")
        set_attribute(child, "key", name)
        return child


def _set_text(element: Element, content: bytes) -> None:
    try:
        element.text = content.decode()
    except ValueError:
        _set_base64(element, content)


def _set_base64(element: Element, content: bytes) -> None:
    element.set("encoding", "base64")
    element.text = base64.b64encode(content).decode()
