"""`sidings queue put` and `sidings queue get`."""

from __future__ import annotations

import base64
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any, BinaryIO
from uuid import uuid4

import click
import msgspec

from sidings.api import CONTENT_LIMIT, AdminClient, Deadline, Message, Outage, Rejected, crash_point, guess_media_type
from sidings_components.queue.connection import Delivery
from sidings_components.queue.messages import stamped
from sidings_components.queue.names import BrokerUrl, queue_name
from sidings_components.queue.protocols import connect
from sidings_components.queue.publisher import Publisher

_BROKER_SECONDS = 30
_QUIET_SECONDS = 1.0


def _broker(context: click.Context, parameter: click.Parameter, text: str | None) -> BrokerUrl | None:
    try:
        return BrokerUrl(text) if text else None
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _name(context: click.Context, parameter: click.Parameter, text: str) -> str:
    try:
        return queue_name(text)
    except Rejected as error:
        raise click.BadParameter(str(error)) from None


def _properties(context: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    properties = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        try:
            if not (equals and name.removesuffix(":")):
                raise ValueError
            properties[name.removesuffix(":")] = msgspec.json.decode(value) if name.endswith(":") else value
            msgspec.msgpack.encode(properties)
        except (ValueError, OverflowError, RecursionError):
            raise click.BadParameter(
                f"{pair!r} is neither NAME=TEXT nor NAME:=JSON, with numbers of 64 bits."
            ) from None
    return properties


_broker_option = click.option(
    "--broker",
    envvar="BrokerUrl",
    metavar="URL",
    callback=_broker,
    help="An amqp(s):// or stomp(+ssl):// URL. The default is $BrokerUrl; with none, or '', the queue is embedded.",
)


@click.group()
def queue() -> None:
    """Put messages on a queue, or get them from it."""


@queue.command()
@click.argument("name", callback=_name)
@click.argument("files", metavar="[FILE]...", nargs=-1, type=click.File("rb"))
@_broker_option
@click.option(
    "--property",
    "properties",
    multiple=True,
    metavar="K=V",
    callback=_properties,
    help="A message property. K:=V reads a number, true or false.",
)
@click.option("--media-type", help="The default is XML for content that begins with <, and JSON for { or [.")
@click.pass_obj
def put(
    client: AdminClient,
    name: str,
    files: tuple[BinaryIO, ...],
    broker: BrokerUrl | None,
    properties: dict[str, Any],
    media_type: str | None,
) -> None:
    """Put each FILE, or standard input, on a queue as one message.

    \b
      echo '<order id="1"/>' | sidings queue put ORDERS --property JMSCorrelationID=a1
    """
    contents = [file.read(CONTENT_LIMIT + 1) for file in files or [sys.stdin.buffer]]
    if any(len(content) > CONTENT_LIMIT for content in contents):
        raise click.UsageError(f"A message may hold at most {CONTENT_LIMIT // 2**20} MiB. Nothing was put.")
    messages = [
        stamped(Message(each, media_type or guess_media_type(each), properties), uuid4().hex) for each in contents
    ]
    if broker:
        with closing(Publisher(broker, _BROKER_SECONDS, persistent=True)) as publisher:
            for done, message in enumerate(messages):
                try:
                    publisher.publish(name, message)
                except (Outage, Rejected) as error:
                    raise click.ClickException(f"{error} {done} of {len(messages)} were put.") from None
    else:
        client.ask("queue_put", name=name, messages=[_described(each) for each in messages])
    click.echo(f"Put {len(messages)} on {_place(name, broker)}.", err=True)


@queue.command()
@click.argument("name", callback=_name)
@_broker_option
@click.option("--count", type=click.IntRange(1, 10_000), default=1, help="The most messages to get. The default is 1.")
@click.option("--wait", type=click.FloatRange(0, 86400), default=0, metavar="SECONDS", help="Wait for the first one.")
@click.option("--keep", is_flag=True, help="Leave them on the queue. Refused where a look counts as a delivery.")
@click.option("--json", "as_json", is_flag=True, help="Print a list, with each message's properties.")
@click.pass_obj
def get(
    client: AdminClient, name: str, broker: BrokerUrl | None, count: int, wait: float, keep: bool, as_json: bool
) -> None:
    """Take the first message off a queue, and print its content.

    If there is none, the exit status is 1; with --json, the list is empty.
    """
    taking = _from_broker(broker, name, count, wait, keep) if broker else _from_store(client, name, count, wait, keep)
    with taking as messages:
        if as_json:
            client.show([_listed(each) for each in messages], as_json=True, empty="")
        else:
            _print([each.content for each in messages], as_lines=count > 1)
        sys.stdout.flush()
    if not (messages or as_json):
        click.echo(f"Nothing waits on {_place(name, broker)}.", err=True)
        raise SystemExit(1)


@contextmanager
def _from_store(client: AdminClient, name: str, count: int, wait: float, keep: bool) -> Iterator[list[Message]]:
    deadline = Deadline(wait)
    while not (found := client.ask("queue_get", name=name, count=count, keep=True)) and deadline.left:
        time.sleep(min(deadline.left, 0.1))
    attached = [each["attachments"][0]["name"] for each in found if each["attachments"]]
    if attached and not keep:
        raise Rejected(f'A message has the attachment "{attached[0]}", which would be lost. Look at it with --keep.')
    if not keep:
        # Takes nothing, and is refused if a unit reads the queue.
        client.ask("queue_get", name=name, count=0)
    yield [Message(base64.b64decode(each["content"]), each["media_type"], each["properties"]) for each in found]
    if not keep:
        client.ask("queue_get", name=name, count=len(found), ids=[each["id"] for each in found])


@contextmanager
def _from_broker(broker: BrokerUrl, name: str, count: int, wait: float, keep: bool) -> Iterator[list[Message]]:
    """They leave the broker only once they are printed."""
    inbox: SimpleQueue[Delivery] = SimpleQueue()
    deliveries: list[Delivery] = []
    deadline = Deadline(_BROKER_SECONDS)
    with closing(connect(broker, deadline)) as connection:
        read = connection.browse if keep else connection.consume
        expected = read(name, inbox.put, count, deadline, create=bool(wait))
        with suppress(Empty):
            deliveries.append(inbox.get(timeout=max(wait, _QUIET_SECONDS if expected else 0)))
            while len(deliveries) < count:
                deliveries.append(inbox.get(timeout=_QUIET_SECONDS))
        connection.stop_consuming(Deadline(_BROKER_SECONDS))
        if connection.lost:
            raise Outage(connection.lost)
        if deliveries and deliveries[0].offset is not None and not keep:
            raise Rejected(f"{_place(name, broker)} is a stream, so nothing can be taken off it. Look with --keep.")
        yield [each.message for each in deliveries]
        if deliveries and not keep:
            with crash_point("the acknowledgement of what a command printed"):
                connection.acknowledge(deliveries)


def _described(message: Message) -> dict[str, Any]:
    return {"content": message.content, "media_type": message.media_type, "properties": message.properties}


def _listed(message: Message) -> dict[str, Any]:
    try:
        return _described(message) | {"content": message.content.decode()}
    except UnicodeDecodeError:
        return _described(message) | {"content": None, "content_base64": base64.b64encode(message.content).decode()}


def _print(contents: list[bytes], *, as_lines: bool) -> None:
    """A pipe gets the very bytes. A terminal gets no control character that it might obey."""
    for content in contents:
        if is_terminal := sys.stdout.isatty():
            text = content.decode(errors="replace").replace("\r\n", "\n")
            content = "".join(each if each.isprintable() or each in "\n\t" else "\ufffd" for each in text).encode()
        click.echo(content, nl=(as_lines or is_terminal) and not content.endswith(b"\n"))


def _place(name: str, broker: BrokerUrl | None) -> str:
    return f"{name} at {broker}" if broker else f"the embedded queue {name}"
