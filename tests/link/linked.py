"""Short ways to set sites up, and to speak to them as another program would."""

import msgspec
import pika

from scripted import output, provides
from servers import wait_until
from sidings.api import Address, Message, Offer, Output
from sidings.bus import intake
from sidings.link import names, wire
from sidings.link.publisher import Publisher

LOAD = Address("{urn:example}Load")
OFFERED = "<s:offered>true</s:offered>"
MIB = 2**20


def offer(node, service="Load", handle=None, **attributes):
    """Provides a service on the link, and returns the list that its exchanges go into."""
    received = []

    def keep(exchange, step):
        if handle:
            handle(exchange, step)
        received.append(exchange)

    node.deploy_services(provides(service, keep, xml=OFFERED, **attributes), name=service.lower())
    node.node.own_sources[-1].request()()
    return received


def asker(node, service="Load"):
    """Provides Ask, which passes each message on as a stored request. Returns the list of answers."""
    answers = []
    xml = provides(
        "Ask",
        lambda exchange, step: step.ask("out", exchange.message, tag={"n": 1}),
        handle_answer=lambda answer, message, step: answers.append((answer, message)),
    )
    node.deploy_services(xml + output(service), name="ask")
    return answers


def drop(node, name="day.csv", content=b"rows", *, to=LOAD, **options):
    """As a watched folder would."""
    message = Message(b"<file/>", environment={"File/Name": name}, attachments=(node.attach(name, content),))
    return intake.accept(
        node.node.bus, "folder", node.node.name, [(Offer("", message, subject=name, **options), Output("", to))]
    )[0]


def content_of(exchange):
    with exchange.message.attachments[0].open() as stream:
        return stream.read()


def status(node):
    return node.ask("status")


def wait_until_sent(node):
    wait_until(lambda: not status(node)["waiting"])


def forge(broker, *, user="guest", envelope=None, body=None, **headers):
    """Publishes a transfer of one part for Load."""
    data = msgspec.msgpack.encode({"id": "ab12", "message": {"content": b"forged"}} | (envelope or {}))
    honest = wire.PartHeaders(
        "lyon",
        "cd34",
        wire.digest(data),
        key=wire.digest(data),
        envelope_size=len(data),
        envelope_sha256=wire.digest(data),
        part=0,
        parts=1,
    )
    properties = pika.BasicProperties(headers=msgspec.structs.asdict(honest) | headers, user_id=user)
    with broker.channel() as channel:
        channel.confirm_delivery()
        channel.basic_publish(*names.queue_for(LOAD).route, body or data, properties, mandatory=True)


def after_each_publish(monkeypatch, action):
    """`action` gets the numbers of the parts that the broker has just confirmed."""

    def publish_and_act(publisher, route, messages):
        publish(publisher, route, messages)
        if route != names.REPORTS:
            action([headers.part for headers, _ in messages])

    publish = Publisher.publish
    monkeypatch.setattr(Publisher, "publish", publish_and_act)
