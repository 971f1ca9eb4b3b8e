"""Joins replies into one message, in request order. Nothing here touches the store or the clock."""

from __future__ import annotations

import base64
from collections.abc import Iterable

import msgspec
from lxml import etree

from sidings.api import JSON, XML, Attachment, Message
from sidings_kit.groups.embedding import embed, enclose, fragment, json_text, xml_in

_FAILURES_TOLD = 10
_FAILURE_LENGTH = 500


class Outcome(msgspec.Struct, omit_defaults=True):
    """What became of one part. A stored format."""

    reply: Message | None = None
    """Its content is ready to stand in the aggregate."""
    failure: str = ""


def failed(reason: str) -> Outcome:
    return Outcome(failure="".join(each if each.isprintable() else " " for each in reason[:_FAILURE_LENGTH]))


def replied(reply: Message, *, in_json: bool) -> Outcome:
    """Raises `Rejected` for a reply that cannot be joined."""
    if in_json:
        content = _as_json(reply)
    else:
        root = xml_in(reply)
        content = fragment(embed(reply, "response") if root is None else root)
    return Outcome(Message(content, attachments=reply.attachments))


def join(request: Message, outcomes: Iterable[Outcome | None], *, cut_short: str) -> tuple[Message, str]:
    """The aggregate, and what is wrong with it. `cut_short` is the reason to give if a part has no outcome."""
    replies: list[bytes] = []
    attachments: list[Attachment] = []
    missing: list[int] = []
    failures: dict[int, str] = {}
    for number, outcome in enumerate(outcomes, 1):
        if outcome is None:
            missing.append(number)
        elif outcome.reply is None:
            failures[number] = outcome.failure if len(failures) < _FAILURES_TOLD else ""
        else:
            replies.append(outcome.reply.content)
            attachments += outcome.reply.attachments

    troubles = [f"Part {number} failed: {text}" for number, text in failures.items() if text]
    if missing:
        shown = ", ".join(map(str, missing[:_FAILURES_TOLD])) + (" and more" if missing[_FAILURES_TOLD:] else "")
        troubles.insert(0, f"No reply to part{'s' if missing[1:] else ''} {shown}.")
    detail = " ".join(troubles)
    reason = cut_short if missing else "failed" if failures else ""
    lacks = {"reason": reason, "missing": missing, "failed": list(failures), "detail": detail}
    lacks = {name: value for name, value in lacks.items() if value}
    if request.is_json:
        listed = msgspec.Raw(b"[%b]" % b",".join(replies))
        content, media_type = msgspec.json.encode({"responses": listed} | lacks), JSON
    else:
        texts = {name: each if isinstance(each, str) else " ".join(map(str, each)) for name, each in lacks.items()}
        content, media_type = enclose(etree.Element("responses", texts), replies), XML
    environment = request.environment | {"Aggregate/Reason": reason or "complete"}
    return Message(content, media_type, request.properties, environment, tuple(attachments)), detail


def _as_json(reply: Message) -> bytes:
    if not reply.content:
        return b"null"
    if reply.is_json:
        return json_text(reply)
    try:
        return msgspec.json.encode(reply.content.decode())
    except UnicodeDecodeError:
        return msgspec.json.encode({"base64": base64.b64encode(reply.content).decode()})
