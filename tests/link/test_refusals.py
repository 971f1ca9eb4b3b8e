"""What does not come from a well-behaved node, or is not set up rightly."""

from functools import reduce

import msgspec
import pika
import pytest

from link.linked import LOAD, drop, forge, offer, status
from scripted import provides
from servers import wait_until
from sidings.deployment.refusals import WrongUsage
from sidings.link import names, wire
from sidings.link.broker import Broker
from sidings.node.configuration import Configuration
from sidings.node.node import Node


def test_what_cannot_be_read_is_held_and_the_rest_flows_on(start, broker):
    central = start("central")
    received = offer(central)
    enclosure = {"name": "a.csv", "size": 0, "sha256": "00"}
    cases = [
        ("checksum is wrong", {"body": b"other bytes"}),
        ("names no user", {"user": None}),
        ("will not do as a site's name", {"site": "lyon/till\0"}),
        ("headers are not those", {"parts": "many"}),
        ("cannot be right", {"part": 1}),
        ("damaged", {"envelope_sha256": "00"}),
        ("cannot be read", {"envelope": {"flow": "\0"}}),
        ("a.csv was damaged", {"envelope": {"message": {"attachments": [enclosure]}}}),
        ("damaged", {"envelope": {"message": {"attachments": [enclosure | {"size": 2**40}]}}}),
    ]
    for _, forged in cases:
        forge(broker, **forged)
    broker.put(names.queue_for(LOAD).name, b"from some other program")
    forge(broker)

    wait_until(lambda: received)
    reasons = [each["reason"] for each in central.held()]
    for (cause, _), reason in zip([*cases, ("headers are not those", {})], reasons, strict=True):
        assert cause in reason
    central.ask("retry", all=True)
    assert (len(central.held()), len(received)) == (len(reasons), 1)


def test_headers_that_pika_cannot_read_are_held_and_keep_nothing_back(start, broker, monkeypatch):
    received = offer(central := start("central"))
    central.close()
    with monkeypatch.context() as patch:
        patch.setattr(pika.data, "_MAX_FIELD_NESTING_DEPTH", 100)
        forge(broker, site="nice", deep=reduce(lambda inner, _: [inner], range(40), []))
    forge(broker, site="Béziers")
    central = start("central")
    assert wait_until(lambda: received)[0].origin == "Béziers"
    [held] = central.held()
    assert "headers are not those of a link message" in held["reason"]


def test_a_later_format_is_kept_until_the_node_can_read_it(start, broker, monkeypatch):
    central = start("central")
    received = offer(central)
    forge(broker, format=2, subject="day.csv")
    [held] = wait_until(central.held)
    assert "day.csv" in held["reason"] and "link format 2" in held["reason"]

    monkeypatch.setattr(wire, "FORMAT", 2)
    central.ask("retry", all=True)
    assert wait_until(lambda: received)[0].origin == "lyon"
    assert not central.held()


def test_a_shop_that_is_ahead_of_central_keeps_its_files(start, monkeypatch):
    shop = start("lyon")
    with monkeypatch.context() as patch:
        offer(central := start("central"))
        central.close()
        patch.setattr(names, "FORMAT", 2)
        drop(shop)
        wait_until(lambda: "No site offers Load" in str(status(shop)["unprovided"]))
    assert status(shop)["waiting"] == 1


def test_the_wire_cannot_choose_the_target_or_the_containers_own_fields(start, broker):
    central, private = start("central"), []
    central.deploy_services(provides("Private", lambda exchange, _: private.append(exchange)))
    received = offer(central)
    hidden = ["{urn:example}Private", "main", "", ""]
    fields = {"admin": True, "confirmed": True, "timer": "t", "target": hidden, "reply_to": [hidden, None]}
    forge(broker, envelope=fields | {"origin": "nice", "answer": {"request": "1"}})
    [got] = wait_until(lambda: received)
    assert not (got.admin or got.confirmed or got.timer or got.reply_to or got.answer or private)
    assert got.origin == "lyon/nice"


def test_one_site_cannot_suppress_anothers_exchange(start, broker):
    received = offer(start("central"))
    for site in ("lyon", "lyon", "nice"):
        forge(broker, site=site)
    wait_until(lambda: len(received) == 2)
    assert {each.origin for each in received} == {"lyon", "nice"}
    assert received[0].id != received[1].id


def test_a_reply_needs_a_ticket_that_this_node_signed(start, broker):
    central, shop = start("central"), start("lyon")
    received = offer(central, handle=lambda exchange, step: step.reply(exchange.message))
    shop.call(LOAD.service, "a")
    way_back = received[0].reply_to.tag
    body = msgspec.msgpack.encode({"ticket": "A" + way_back["ticket"], "message": {}})
    digest = wire.digest(body)
    heading = wire.PartHeaders(
        "x", "0", digest, key="0", envelope_size=len(body), envelope_sha256=digest, part=0, parts=1
    )
    broker.put(way_back["queue"], body, headers=msgspec.structs.asdict(heading), user_id="guest")
    assert "never made" in wait_until(shop.held)[0]["reason"]


def test_a_wrong_password_is_an_outage_that_does_not_show_it(start, broker):
    shop = start("lyon", link=broker.url.replace(":guest@", ":hunter22@"))
    drop(shop)
    wait_until(lambda: "ACCESS_REFUSED" in str(status(shop)["link"]["down"]))
    assert "hunter22" not in str(status(shop)) and status(shop)["waiting"] == 1


@pytest.mark.parametrize(
    ("node", "url", "cause"),
    [
        ("lyon", "127.0.0.1:1", "amqps://USER"),
        ("lyon", "amqp://shop:sec/ret@127.0.0.1:1", "%2F"),
        ("lyon", "amqp://shop:1/secret@127.0.0.1:1", "%2F"),
        ("lyon", "amqp://127.0.0.1:1?cacertfile=ca.pem", "amqps://"),
        ("lyon", "amqps://127.0.0.1:1?cacert=ca.pem", "cacertfile"),
        ("lyon", "amqps://127.0.0.1:1?cacertfile=ca.pem", "ca.pem cannot be used"),
        ("lyon", "amqp://127.0.0.1:1?heartbeat=0", "from 1 to"),
        ("nice", "amqp://site.lyon:secret@127.0.0.1:1", "only for lyon"),
        ("a/b", "amqp://127.0.0.1:1", "no slash"),
    ],
)
def test_a_link_that_cannot_work_is_refused_at_the_start(site, node, url, cause):
    configuration = Configuration(home=site.home, node=node, link=url)
    with Node(configuration) as opened, pytest.raises(WrongUsage, match=cause) as refusal:
        opened.start()
    assert "secret" not in str(refusal.value) and "sec/ret" not in str(refusal.value)


def test_a_url_is_read_as_rabbitmq_defines_it(tmp_path):
    broker = Broker("amqps://site.Le%20Mans:p%2Fw@[::1]/a%2Fb?heartbeat=5", tmp_path)
    assert (broker.user, broker.password, broker.host, broker.port) == ("site.Le Mans", "p/w", "::1", 5671)
    assert (broker.virtual_host, broker.heartbeat) == ("a/b", 5)
    assert {Broker(f"amqp://127.0.0.1{path}", tmp_path).virtual_host for path in ("", "/", "/%2F")} == {"/"}
