"""The documents that the patterns make: several messages joined, and notices that stand in for a reply."""

from collections.abc import Sequence
from contextlib import suppress

from lxml import etree

from sidings.api import (
    CONTENT_LIMIT,
    JSON,
    XML,
    Element,
    Fault,
    Message,
    Output,
    Rejected,
    namespace_of,
    redact,
    serialize,
)
from sidings_components.eip.settings import PatternSettings
from sidings_kit.groups.embedding import enclose, fragment, json_text, set_attribute

NAMESPACE = "http://petals.ow2.org/petals-se-eip/"
PART_LIMIT = 100_000
SIZE_LIMIT = CONTENT_LIMIT


def notice(settings: PatternSettings, text: str) -> Message:
    root = _root(settings)
    root.text = text
    return Message(serialize(root))


def as_part(message: Message) -> Message:
    """Its content and attachments, in a form that `join` need not parse again. Raises `Rejected`."""
    if message.is_json:
        return Message(json_text(message), JSON, attachments=message.attachments)
    return Message(fragment(message.xml), XML, attachments=message.attachments)


def failed_part(settings: PatternSettings, target: Output, failure: Exception, *, as_json: bool) -> Message:
    """What stands in a gathered reply for one that did not come."""
    kind, reason = "fault" if isinstance(failure, Fault) else "error", redact(str(failure))
    if as_json:
        return Message().with_json({kind: {"target": str(target.address), "reason": reason}})
    element = _element(f"{{{NAMESPACE}{settings.pattern}}}{kind}")
    element.set("target", str(target.address))
    set_attribute(element, "reason", reason)
    if isinstance(failure, Fault) and (detail := _xml_detail(failure)):
        return Message(enclose(element, [detail]))
    return Message(serialize(element))


def _xml_detail(fault: Fault) -> bytes:
    with suppress(Rejected):
        return fragment(fault.message.xml)
    return b""


def join(settings: PatternSettings, parts: Sequence[Message], headers: Message) -> Message:
    """JSON parts make an array, and XML parts the children of one root. It has the attachments of them all."""
    contents = [each.content for each in parts]
    attachments = {(file.name, file.sha256): file for each in parts for file in each.attachments}
    kinds = {each.media_type for each in parts}
    if len(kinds) > 1:
        raise Rejected("Some replies are XML and some are JSON, so they cannot be joined.")
    content = b"[%b]" % b",".join(contents) if JSON in kinds else enclose(_root(settings), contents)
    media_type = JSON if JSON in kinds else XML
    return Message(content, media_type, headers.properties, headers.environment, tuple(attachments.values()))


def _root(settings: PatternSettings) -> Element:
    named = settings.root_element
    return _element(str(named.tag) if named else f"{{{NAMESPACE}{settings.pattern}}}result")


def _element(tag: str) -> Element:
    # A default namespace would draw in the children that have none.
    return etree.Element(tag, nsmap={"eip": namespace_of(tag)} if namespace_of(tag) else None)
