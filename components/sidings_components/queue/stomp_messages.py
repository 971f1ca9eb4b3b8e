"""A message as STOMP carries it. Its headers are all text."""

import json
from collections.abc import Mapping
from contextlib import suppress

import msgspec

from sidings.api import Message, Rejected, guess_media_type
from sidings_components.queue.names import CORRELATION_ID, MESSAGE_ID, REPLY_TO, SET_ASIDE

_QUEUE = "/queue/"
_DESTINATIONS = (_QUEUE, "/topic/", "/temp-queue/", "/remote-temp-queue/", "/remote-temp-topic/", "/reply-queue/")
_FIELDS = {
    # The broker gives each message a message-id of its own, in place of any other.
    MESSAGE_ID: "sidings-message-id",
    CORRELATION_ID: "correlation-id",
    REPLY_TO: "reply-to",
    "JMSType": "type",
}
_PRIORITY = "JMSPriority"
_JSON_VALUES = "sidings-json"
_FRAME_HEADERS = {
    *_FIELDS.values(),
    *("ack", "amq-msg-type", "content-length", "content-type", "destination", "expires", "message-id"),
    *("original-destination", "persistent", "priority", "receipt", "redelivered", "subscription", "timestamp"),
    *("transaction", "transformation", "destination-type", _JSON_VALUES),
}
# ActiveMQ's limits. Past them it ends the connection, whichever message was at fault.
_HEADER_BYTES, _HEADER_COUNT = 10 * 1024, 990
_BRACKET_LIMIT = 200
_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", "\r": r"\r", ":": r"\c"})


def destination_of(queue: str) -> str:
    return queue if queue.startswith(_DESTINATIONS) else _QUEUE + queue


def routing_type(destination: str) -> str:
    """Unless told, Artemis takes every destination for a topic, and drops what nobody is subscribed to."""
    return "ANYCAST" if destination.startswith(_QUEUE) else "MULTICAST"


def escaped(headers: Mapping[str, object]) -> dict[str, str]:
    """stomp.py escapes values only, so a line break in a name would begin a header of its own."""
    return {name.translate(_ESCAPES): str(value).translate(_ESCAPES) for name, value in headers.items()}


def to_stomp(message: Message, *, persistent: bool) -> dict[str, str]:
    """The headers to send it with."""
    headers = {"content-type": message.media_type, "persistent": json.dumps(persistent)}
    if not _is_text(message.content):
        # With a length it is a BytesMessage to Java, and without one a TextMessage.
        headers["content-length"] = str(len(message.content))
    as_json = []
    for name, value in message.properties.items():
        if name in _FIELDS:
            if value not in (None, ""):
                headers[_FIELDS[name]] = destination_of(str(value)) if name == REPLY_TO else str(value)
        elif name == _PRIORITY and value in range(10):
            headers["priority"] = str(int(value))
        else:
            is_order = name in _FRAME_HEADERS or (name.startswith(("JMS", "AMQ_")) and name != "JMSXGroupID")
            if not isinstance(value, str) or "\0" in value:
                value = json.dumps(value, default=str)
                as_json.append(name)
            headers[SET_ASIDE + name if is_order or not name else name] = value
    if as_json:
        headers[_JSON_VALUES] = json.dumps(as_json)
    _check(headers)
    return headers


def from_stomp(headers: Mapping[str, str], body: bytes) -> Message:
    found: dict[str, object] = {
        name.removeprefix(SET_ASIDE): value for name, value in headers.items() if name not in _FRAME_HEADERS
    }
    # Another program may have copied the list, and changed what it names.
    with suppress(ValueError, TypeError, RecursionError):
        for name in found.keys() & json.loads(headers.get(_JSON_VALUES, "[]")):
            found[name] = _from_json(str(found[name]))
    found[MESSAGE_ID] = headers.get("message-id", "")
    found |= {name: headers[field] for name, field in _FIELDS.items() if headers.get(field)}
    if REPLY_TO in found:
        found[REPLY_TO] = str(found[REPLY_TO]).removeprefix(_QUEUE)
    if (priority := headers.get("priority", "")).isdecimal():
        found[_PRIORITY] = int(priority)
    return Message(body, headers.get("content-type") or guess_media_type(body), found)


def _from_json(text: str) -> object:
    """The text itself, unless it spells a value that the store can hold. Any other would block the queue."""
    with suppress(ValueError, OverflowError):
        if text.count("[") + text.count("{") <= _BRACKET_LIMIT:
            msgspec.msgpack.encode(value := msgspec.json.decode(text))
            return value
    return text


def _is_text(content: bytes) -> bool:
    try:
        return "\0" not in content.decode()
    except UnicodeDecodeError:
        return False


def _check(headers: Mapping[str, str]) -> None:
    if len(headers) > _HEADER_COUNT:
        raise Rejected(
            f"The message has {len(headers):,} headers, and STOMP brokers take {_HEADER_COUNT}. Remove some."
        )
    for name, value in escaped(headers).items():
        if len(line := f"{name}:{value}".encode()) > _HEADER_BYTES or b"\0" in line:
            raise Rejected(f"STOMP cannot carry the header {name[:100]!r}: it has a NUL, or more than 10 KiB.")
