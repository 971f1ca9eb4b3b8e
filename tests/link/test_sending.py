"""One-way exchanges."""

import random

import pytest

from link.linked import LOAD, MIB, after_each_publish, content_of, drop, offer, status, wait_until_sent
from scripted import provides, texts
from servers import wait_until
from sidings.api import Address, Message, Rejected
from sidings.link import names, parts
from sidings.store.database import StoreDown


def noise(size):
    return random.Random(size).randbytes(size)


def link_rows(node):
    rows = node.node.store.database.read("SELECT key FROM sidings_state WHERE owner = ?", names.LINK.key)
    return [key for (key,) in rows if not key.startswith((b"\x02site", b"\x02reported"))]


def test_a_file_waits_at_the_shop_until_a_provider_starts(start):
    shop = start("lyon")
    drop(shop, content=b"a,b")
    wait_until(lambda: "No site offers Load" in str(status(shop)["unprovided"]))

    central = start("central")
    received = offer(central)

    [exchange] = wait_until(lambda: received)
    assert (exchange.origin, content_of(exchange)) == ("lyon", b"a,b")
    wait_until_sent(shop)
    [there], [here] = shop.ask("trace", name="day.csv"), central.ask("trace", name="day.csv")
    assert (here["flow"], here["origin"]) == (there["flow"], "lyon")
    assert "day.csv from lyon, as the broker's user guest" in [step["summary"] for step in here["steps"]]


def test_a_message_crosses_unchanged_by_any_form_of_address(start):
    central, shop = start("central"), start("lyon")
    received = offer(central, interface="Loading")
    for address in (LOAD, Address(LOAD.service, "main", link_type="hard"), Address(interface="{urn:example}Loading")):
        drop(shop, to=address)
    wait_until(lambda: len(received) == 3)

    sizes = [0, 1, MIB, 70_000, 2 * MIB + 5]
    files = tuple(shop.attach(f"é {size}", noise(size)) for size in sizes)
    sent = Message(noise(3 * MIB), "image/png", {"n": 1, "on": True, "none": None, "é": [1.5]}, {"a/b": "c"}, files)
    shop.send(LOAD.service, sent, operation="put", origin="till 2")

    [got] = wait_until(lambda: received[3:])
    assert (got.operation, got.origin, got.message.content) == ("put", "lyon/till 2", sent.content)
    assert (got.message.media_type, got.message.properties) == ("image/png", sent.properties)
    assert got.message.environment == sent.environment
    for size, file in zip(sizes, got.message.attachments, strict=True):
        with file.open() as stream:
            assert (file.name, stream.read()) == (f"é {size}", noise(size))
    assert not link_rows(central) and not wait_until_sent(shop) and not link_rows(shop)


def test_each_endpoint_of_one_service_is_reached_at_its_own_site(start):
    central = start("central")
    printers = {name: offer(start(name), "Print", endpoint=name) for name in ("lyon", "nice")}
    for name in printers:
        drop(central, content=name.encode(), to=Address("{urn:example}Print", name))
    for name, received in printers.items():
        assert [content_of(each) for each in wait_until(lambda received=received: received)] == [name.encode()]


def test_what_is_not_offered_cannot_be_reached(start):
    central, shop = start("central"), start("lyon")
    private = []
    central.deploy_services(provides("Private", lambda exchange, _: private.append(exchange)))
    offer(central)
    shop.send("{urn:example}Private", "<a/>")
    wait_until(lambda: "No site offers Private" in str(status(shop)["unprovided"]))
    assert not private


def test_what_has_arrived_stays_when_its_provider_is_undeployed(start):
    central, shop = start("central"), start("lyon")
    offer(central)
    central.ask("pause", endpoint="Load")
    drop(shop)
    wait_until(lambda: status(central)["waiting"])
    central.ask("undeploy", name="load")
    central.node.own_sources[-1].request()()
    drop(shop, "later.csv")
    wait_until_sent(shop)
    central.drain()
    assert status(central)["waiting"] == 1

    received = offer(central)
    central.ask("pause", endpoint="Load", paused=False)
    wait_until(lambda: len(received) == 2)
    assert [each.origin for each in received] == ["lyon", "lyon"]


def test_order_holds_and_nothing_doubles_while_the_lines_are_cut(start, proxy):
    central, shop = start("central", link=proxy.url), start("lyon", link=proxy.url)
    received = offer(central)
    for number in range(300):
        shop.send(LOAD.service, f"{number}", order_key=f"till {number % 2}")
    for count in range(30, 300, 50):
        wait_until(lambda count=count: len(received) >= count, pause=0.001)
        proxy.cut()
    wait_until_sent(shop)
    wait_until(lambda: len(received) >= 300)
    for till in (0, 1):
        assert [int(each) for each in texts(received) if int(each) % 2 == till] == list(range(till, 300, 2))


def test_order_holds_past_the_brokers_usual_limit_on_redeliveries(start, broker):
    central, shop = start("central"), start("lyon")
    offer(central)
    central.close()
    for number in range(40):
        shop.send(LOAD.service, f"{number}", order_key="k")
    wait_until_sent(shop)
    for _ in range(25):
        with broker.channel() as channel:
            channel.basic_qos(prefetch_count=5)
            next(channel.consume(names.queue_for(LOAD).name))
    received = offer(start("central"))
    wait_until(lambda: len(received) == 40)
    assert texts(received) == [str(each) for each in range(40)]


def test_a_held_exchange_keeps_back_only_its_own_sites_key(start):
    def refuse(exchange, step):
        if exchange.message.content == b"bad":
            raise Rejected("no")

    central, lyon, nice = start("central"), start("lyon"), start("nice")
    received = offer(central, handle=refuse, strict_order=True)
    for text in ("bad", "behind"):
        lyon.send(LOAD.service, text, order_key="k")
    wait_until(lambda: (status(central)["held"], status(central)["waiting"]) == (1, 1))
    nice.send(LOAD.service, "free", order_key="k")
    assert texts(wait_until(lambda: received)) == ["free"]


def test_a_lost_confirm_sends_again_and_the_repeat_is_dropped(start, proxy):
    central, shop = start("central"), start("lyon", link=proxy.url)
    received = offer(central)
    for name in "abcd":
        drop(shop, name)
    wait_until_sent(shop)
    # Two channels are open, so the publish cannot get stuck opening one while the reporter has the other.
    connection = shop.node.bus.lane_for(LOAD).binding.endpoint._publisher.connect()
    with connection.borrow_channel(), connection.borrow_channel():
        pass
    proxy.swallow(to_broker=False)
    drop(shop, "twice.csv")
    wait_until(lambda: len(received) == 5)
    assert status(shop)["waiting"] == 1
    proxy.cut()
    proxy.restore()

    wait_until(lambda: "dropped as a repeat" in str(central.ask("trace", name="twice.csv")))
    assert len(received) == 5
    assert len(central.ask("files")["sites"][0]["files"]) == 5


@pytest.mark.parametrize("store", ["sqlite", "postgresql"])
def test_both_sides_restart_in_mid_file_and_it_goes_on_from_there(start, proxy, monkeypatch, request, store):
    settings = {"store": request.getfixturevalue(store).url}
    sent = []

    def cut_once(numbers):
        sent.extend(numbers)
        if len(sent) == 5:
            proxy.down()

    after_each_publish(monkeypatch, cut_once)
    central, shop = start("central", **settings), start("lyon", link=proxy.url)
    received = offer(central)
    drop(shop, content=noise(12 * MIB))
    wait_until(lambda: len(link_rows(central)) == 6 and status(shop)["link"]["down"])
    central.restart()
    shop.restart()
    proxy.restore()

    [exchange] = wait_until(lambda: received)
    assert content_of(exchange) == noise(12 * MIB)
    wait_until_sent(shop)
    assert sent == list(range(13))
    assert not link_rows(central) and not link_rows(shop)
    central.close()


def test_a_part_leaves_the_broker_only_once_it_is_stored(start, monkeypatch):
    central, shop = start("central"), start("lyon")
    received = offer(central)
    failures, keep = iter([False, False, True]), parts.Parts.keep

    def keep_or_fail(self, heading, body):
        if next(failures, False):
            raise StoreDown("The disk is full.")
        return keep(self, heading, body)

    monkeypatch.setattr(parts.Parts, "keep", keep_or_fail)
    drop(shop, content=noise(6 * MIB))
    assert content_of(wait_until(lambda: received)[0]) == noise(6 * MIB)


def test_a_node_with_a_full_disk_leaves_the_queue_to_another(start, postgresql):
    first = start("first", store=postgresql.url)
    received = offer(first)
    second, shop = start("second", store=postgresql.url), start("lyon")
    object.__setattr__(first.node.configuration, "least_free_mb", 2**40)
    wait_until(lambda: "free" in str(status(first)["link"]["down"]))
    drop(shop)
    wait_until(lambda: received)
    assert [node.node.bus.metrics.steps["link", "accepted"] for node in (first, second)] == [0, 1]
    first.close()
    second.close()


def test_a_repeat_is_dropped_when_a_node_of_another_name_sends_it(start, tmp_path):
    central, shop = start("central"), start("lyon")
    drop(shop, "twice.csv")
    shop.ask("backup", folder=str(tmp_path / "copy"))
    received = offer(central)
    wait_until(lambda: received)
    start("renamed", home="copy")
    wait_until(lambda: "dropped as a repeat" in str(central.ask("trace", name="twice.csv")))
    assert [each.origin for each in received] == ["lyon"]
