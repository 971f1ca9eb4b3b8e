"""The XML in which a collection leaves, and `Collection`, which reads it in a unit's Python function."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec
from lxml import etree

from sidings.api import Attachment, Element, Message, Rejected, child_elements, local_name
from sidings_kit.groups.embedding import (
    SIDINGS,
    attribute,
    embed,
    enclose,
    extract,
    fragment,
    set_attribute,
    value_text,
)

ROOT = "Collection"
_HEADER, _ATTACHMENT = f"{{{SIDINGS}}}header", f"{{{SIDINGS}}}attachment"
_FILE = "File/Name"


class Member(NamedTuple):
    input: str
    message: Message


class Collection:
    """A collection's message, taken apart. `collection["IN1"]` lists the messages of that input."""

    def __init__(self, message: Message) -> None:
        root = message.xml
        if root.tag != ROOT:
            raise Rejected(f"This is not a collection: its root is <{local_name(root)}>.")
        self.name = root.get("name", "")
        self.correlation = root.get("correlation", "")
        self.reason = root.get("reason", "")
        self.missing = root.get("missing", "").split()
        attachments = list(reversed(message.attachments))
        self.members = [Member(local_name(each), _read(each, attachments)) for each in child_elements(root)]
        """In order of arrival."""

    def __getitem__(self, input_name: str) -> list[Message]:
        return [each.message for each in self.members if each.input == input_name]

    def one(self, input_name: str) -> Message:
        if len(found := self[input_name]) != 1:
            raise Rejected(f"The collection has {len(found):,} messages of {input_name}, and one was expected.")
        return found[0]


def as_member(input_name: str, message: Message) -> Message:
    """A message as it is kept until its collection leaves: its element, and its attachments."""
    holder = embed(message, input_name)
    if _FILE in message.environment:
        set_attribute(holder, "file", value_text(message.environment[_FILE]))
    for name, value in message.properties.items():
        _describe(holder, _HEADER, name=name, value=value_text(value))
    for attachment in message.attachments:
        _describe(holder, _ATTACHMENT, name=attachment.name)
    return Message(fragment(holder), attachments=message.attachments)


def compose(about: Mapping[str, str], members: Iterable[Message]) -> Message:
    """`about` gives the root's attributes, which are in the environment too."""
    fragments: list[bytes] = []
    attachments: list[Attachment] = []
    for member in members:
        fragments.append(member.content)
        attachments += member.attachments
    root = etree.Element(ROOT, {name: text for name, text in about.items() if text})
    environment = {f"Collection/{name.title()}": text for name, text in about.items()}
    environment["Wildcard/WildcardMatch"] = about["correlation"]
    return Message(enclose(root, fragments), environment=environment, attachments=tuple(attachments))


def _describe(holder: Element, tag: str, **attributes: str) -> None:
    # Declared here, so that a stylesheet which copies the content does not copy the prefix with it.
    element = etree.SubElement(holder, tag, nsmap={"s": SIDINGS})
    for name, text in attributes.items():
        set_attribute(element, name, text)


def _read(holder: Element, attachments_left: list[Attachment]) -> Message:
    count = len(holder.findall(_ATTACHMENT))
    if count > len(attachments_left):
        raise Rejected("The collection has lost attachments of its members on the way here.")
    return msgspec.structs.replace(
        extract(holder),
        properties={attribute(each, "name"): attribute(each, "value") for each in holder.iterfind(_HEADER)},
        environment={_FILE: file} if (file := attribute(holder, "file")) else {},
        attachments=tuple(attachments_left.pop() for _ in range(count)),
    )
