"""Nodes that share one PostgreSQL store."""

import gc
import signal
import threading
from base64 import b64decode
from contextlib import ExitStack
from datetime import timedelta

import pytest

from brokers import Proxy
from processes import EXAMPLES, Site
from scripted import output, provides, source
from servers import wait_until
from sidings.api import Message, Offer, parse_xml
from sidings.cli.client import Client
from sidings.testing import Harness


@pytest.fixture
def pair(with_scripted, postgresql, tmp_path):
    with ExitStack() as stack:
        yield [
            stack.enter_context(Harness(tmp_path / name, live=True, node=name, store=postgresql.url)) for name in "ab"
        ]


def deploy(pair, xml, name="unit", **placeholders):
    pair[0].deploy_services(xml, name=name, **placeholders)
    pair[1].node.do_chores()


def handled_by(record):
    """Attributes for a scripted endpoint that tells `record` its node's name too."""

    def built(own):
        own.handle = lambda exchange, step: record(own.context.node_name, exchange, step)

    return {"built": built}


def test_stateless_work_spreads_and_each_key_keeps_its_order(pair):
    seen, contexts, both = [], [], threading.Event()

    def record(node, exchange, step):
        seen.append((node, int(exchange.message.content)))
        if len({name for name, _ in seen}) == 2:
            both.set()
        both.wait(30)

    deploy(
        pair,
        provides("A", workers=2, **handled_by(record)) + source("A", built=lambda own: contexts.append(own.context)),
    )
    contexts[0].accept(*(Offer("", Message(b"%d" % n), order_key=str(n % 50)) for n in range(1000)))
    wait_until(lambda: not pair[1].ask("status")["waiting"])
    assert both.is_set()
    for key in range(50):
        assert [n for _, n in seen if n % 50 == key] == list(range(key, 1000, 50))


def test_what_a_node_sends_to_its_own_idle_endpoint_is_claimed_as_it_is_written(pair, postgresql):
    seen = []

    def record(node, exchange, step):
        seen.append((node, postgresql.run("SELECT count(claimant) FROM sidings_exchanges")[0][0]))

    deploy(pair, provides("A", **handled_by(record)))
    for node in pair * 5:
        for each in pair * 2:
            each.drain()
        node.send("A", "<a/>")
        wait_until(lambda: not postgresql.count("sidings_exchanges"))
    assert seen == [("a", 1), ("b", 1)] * 5


def test_a_stateful_endpoint_has_one_owner_takes_calls_from_both_and_moves_with_its_timer(pair):
    owners, fired = [], []

    def count(node, exchange, step):
        owners.append(node)
        step.state.put(("n",), number := (step.state.get(("n",), int) or 0) + 1)
        step.set_timer("t", step.now + timedelta(seconds=0 if exchange.operation == "soon" else 3600))
        step.reply(Message(b"%d" % number, attachments=exchange.message.attachments))

    deploy(pair, provides("A", stateful=True, handle_timer=lambda name, _: fired.append(name), **handled_by(count)))
    assert [int(node.call("A", "<a/>").content) for node in pair * 2] == [1, 2, 3, 4]
    large = Message(attachments=(pair[1].attach("large", bytes(range(256)) * 9000),))
    assert pair[1].call("A", large).attachments[0].open().read() == bytes(range(256)) * 9000
    assert set(owners) == {"a"}
    pair[0].close()
    assert pair[1].call("A", "<a/>", operation="soon").content == b"6"
    assert (owners[-1], wait_until(lambda: fired)) == ("b", ["t"])


def test_a_node_that_lacks_a_placeholder_shows_the_assembly_as_failed(pair):
    deploy(pair, provides("A", xml="<scripted:text>${OnlyHere}</scripted:text>"), OnlyHere="x")
    assert [bool(node.ask("status")["assemblies"][0]["failure"]) for node in pair] == [False, True]
    pair[1].ask("undeploy", name="unit")
    wait_until(lambda: not pair[0].ask("endpoints"))


def test_a_node_rides_out_the_loss_of_its_store(with_scripted, postgresql, tmp_path):
    def count(exchange, step):
        step.state.put(("n",), number := (step.state.get(("n",), int) or 0) + 1)
        step.send("out", Message(b"%s:%d" % (exchange.message.content, number)))
        if exchange.message.content == b"150" and not proxy.cuts:
            proxy.cuts += 1
            proxy.down()

    contexts = []
    with Proxy(postgresql.url) as proxy, Harness(tmp_path, live=True, store=proxy.url) as node:
        proxy.cuts = 0
        node.deploy_services(source("A", built=lambda own: contexts.append(own.context)), name="in")
        contexts[0].accept(*(Offer("", Message(b"%d" % n), order_key="one") for n in range(1, 301)))
        node.deploy_services(provides("A", count, stateful=True) + output("B"), name="a")
        wait_until(lambda: node.node.bus.committer.down)
        proxy.restore()
        wait_until(lambda: not node.node.bus.committer.down)
        node.drain()
        received = node.record("B")
        wait_until(lambda: len(received) == 300)
        assert [each.message.content for each in received] == [b"%d:%d" % (n, n) for n in range(1, 301)]


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_the_sequence_stays_right_when_its_owner_dies_or_freezes(postgresql, tmp_path, fate):
    def document(number):
        return Message(f"<doc><grp>g{number % 3}</grp><n>{number // 3}</n><endFlag>false</endFlag></doc>".encode())

    def put(numbers):
        messages = [{"content": document(number).content} for number in numbers]
        with Client({"home": str(second.home)}) as client:
            client.ask("queue_put", name="SEQ.TASK1.IN1", messages=messages)

    def numbered():
        return postgresql.run("SELECT count(*) FROM sidings_exchanges WHERE channel LIKE '%OUT1'")[0][0]

    with (
        Site(tmp_path / "a", SIDINGS_STORE=postgresql.url) as first,
        Site(tmp_path / "b", SIDINGS_STORE=postgresql.url) as second,
    ):
        owner = first.start(EXAMPLES / "sequence")
        second.start()
        put(range(3000))
        wait_until(numbered, pause=0.002)
        owner.process.send_signal(fate)
        put(range(3000, 3300))
        wait_until(lambda: numbered() == 3300)
        owner.process.send_signal(signal.SIGCONT)
        if fate == signal.SIGSTOP:
            wait_until(lambda: "the store is up again" in owner.log)
        put(range(3300, 3600))
        wait_until(lambda: numbered() >= 3600 and not second.json("status")["waiting"])
        with Client({"home": str(second.home)}) as client:
            left = [
                parse_xml(b64decode(each["content"]))
                for each in client.ask("queue_get", name="SEQ.TASK1.OUT1", count=9999)
            ]
    for group in ("g0", "g1", "g2"):
        own = [(each.findtext("n"), each.findtext("seq")) for each in left if each.findtext("grp") == group]
        assert own == [(str(n), str(n)) for n in range(1200)]


def test_an_attachment_outlives_a_call_to_the_other_node(pair):
    deploy(pair, provides("A", lambda _, step: step.reply(Message()), stateful=True))
    pair[0].drain()
    attachment = pair[1].attach("large", bytes(200_000))
    pair[1].call("A", Message(attachments=(attachment,)))
    gc.collect()
    pair[0].drain()
    assert attachment.open().read() == bytes(200_000)


def test_the_invoices_stay_right_when_their_owner_is_killed(postgresql, tmp_path):
    def ask(operation, **arguments):
        with Client({"home": str(second.home)}) as client:
            return client.ask(operation, **arguments)

    def put(queue, template, customers):
        ask("queue_put", name=queue, messages=[{"content": template.format(each).encode()} for each in customers])

    def collect():
        for batch in ask("queue_get", name="COLL_OUT", count=1000):
            invoices.extend(parse_xml(b64decode(batch["content"])).iter("Invoice"))
        return len(invoices)

    order = "<Invoice><CustomerNumber>{}</CustomerNumber><Product>Toaster</Product><Quantity>1</Quantity>"
    order += "<UnitPrice>4.99</UnitPrice></Invoice>"
    postage = "<Packaging><CustomerNumber>{}</CustomerNumber><Postage>1.95</Postage></Packaging>"
    invoices, customers, folder = [], range(300), tmp_path / "orders"
    folder.mkdir()
    shared = {
        "SIDINGS_STORE": postgresql.url,
        "OrderDirectory": str(folder),
        "BatchSeconds": "1",
        "ReleaseSeconds": "1",
    }
    with Site(tmp_path / "a", **shared) as first, Site(tmp_path / "b", **shared) as second:
        owner = first.start(EXAMPLES / "invoices")
        second.start()
        for each in customers:
            (folder / f"{each}.order").write_text(
                f"<Order><OrderNumber>{each}</OrderNumber><Delivery>2 days</Delivery></Order>"
            )
        put("COLL_IN1", order, customers)
        put("COLL_IN3", postage, customers[:100])
        wait_until(collect, pause=0.1)
        # Now some invoices have left, and most collections are open, with more completing.
        put("COLL_IN3", postage, customers[100:200])
        owner.kill()
        put("COLL_IN3", postage, customers[200:])
        wait_until(lambda: collect() >= len(customers), pause=0.2)
        assert ask("failed") == []
    found = sorted((int(each.findtext("InvoiceNumber")), each.findtext("TotalCost")) for each in invoices)
    assert found == [(each, "6.94") for each in customers]
