"""Calls and stored requests."""

import pytest

from link.linked import LOAD, MIB, OFFERED, asker, offer, wait_until_sent
from scripted import output, provides, source
from servers import wait_until
from sidings.api import Fault, Message, NoProvider, Offer, Outage, OutcomeUnknown, Output, Pattern, Rejected
from sidings.bus import intake
from sidings.bus.calls import PendingCall


def serve(exchange, step):
    match exchange.message.content:
        case b"fault":
            raise Fault(Message(b"<why/>"))
        case b"wrong":
            raise Rejected("That is wrong.")
        case b"down":
            raise Outage("The till is off.")
    step.reply(exchange.message.with_content(exchange.message.content.upper(), "text/plain"))


def test_a_call_brings_back_each_kind_of_outcome(start):
    central, shop = start("central"), start("lyon")
    with pytest.raises(NoProvider, match="No site offers Load"):
        shop.call(LOAD.service, "early")
    offer(central, handle=serve)

    reply = shop.call(LOAD.service, Message(b"big", attachments=(shop.attach("a", bytes(6 * MIB)),)))
    with reply.attachments[0].open() as stream:
        assert (reply.content, stream.read()) == (b"BIG", bytes(6 * MIB))
    assert shop.call(LOAD.service, "one way", pattern=Pattern.ROBUST_IN_ONLY) is None
    with pytest.raises(Fault) as fault:
        shop.call(LOAD.service, "fault")
    assert fault.value.message.content == b"<why/>"
    with pytest.raises(Rejected, match="That is wrong"):
        shop.call(LOAD.service, "wrong")
    with pytest.raises(Outage, match="The till is off"):
        shop.call(LOAD.service, "down")
    assert not central.held() and not shop.held()


def test_a_service_is_offered_once_deployed_even_while_the_node_is_busy_with_its_chores(start):
    central, shop = start("central"), start("lyon")
    central.deploy_services(provides("Load", serve, xml=OFFERED))
    with central.node.administering:
        central.node.own_sources[-1].request()()
        assert shop.call(LOAD.service, "a").content == b"A"


def test_a_call_that_is_made_again_is_answered_again(start):
    central, shop = start("central"), start("lyon")
    received = offer(central, handle=serve)
    exchange = intake.first_exchange("ab12", Offer("", Message(b"a")), Output("", LOAD, pattern=Pattern.IN_OUT), "lyon")
    assert [shop.node.bus.call(PendingCall(exchange, 30)).result().content for _ in range(2)] == [b"A", b"A"]
    assert received[0].id == received[1].id


def test_a_call_does_not_start_after_its_deadline(start):
    central, shop = start("central"), start("lyon")
    received = offer(central, handle=serve)
    shop.call(LOAD.service, "first")
    central.close()
    with pytest.raises(OutcomeUnknown):
        shop.call(LOAD.service, "late", timeout=0.3)

    start("central")
    assert shop.call(LOAD.service, "in time").content == b"IN TIME"
    assert [each.message.content for each in received] == [b"first", b"in time"]


def test_a_call_that_never_left_is_an_outage(start, proxy):
    proxy.down()
    with pytest.raises(Outage, match="The broker at"):
        start("lyon", link=proxy.url).call(LOAD.service, "a")


def test_a_stored_request_is_answered_through_restarts_of_both(start):
    central, shop = start("central"), start("lyon")
    offer(central, handle=serve)
    answers = asker(shop)
    central.close()
    shop.send("Ask", "a")
    shop.send("Ask", "fault")
    wait_until_sent(shop)
    shop.close()
    central = start("central")
    wait_until(lambda: central.node.bus.metrics.steps["link", "done"] == 2)
    start("lyon")

    wait_until(lambda: len(answers) == 2)
    assert {(message.content, answer.is_fault) for answer, message in answers} == {(b"A", False), (b"<why/>", True)}
    assert [answer.tag for answer, _ in answers] == [{"n": 1}] * 2


def test_a_reply_reaches_whichever_node_of_a_store_called(start, postgresql):
    offer(start("supplier"), handle=serve)
    nodes = [start(name, store=postgresql.url) for name in ("first", "second")]
    assert [node.call(LOAD.service, "a").content for node in nodes * 2] == [b"A"] * 4
    for node in nodes:
        node.close()


def test_a_call_that_is_made_again_gets_its_first_outcome_from_the_other_site(start):
    def count(exchange, step):
        step.state.put(("n",), n := (step.state.get(("n",), int) or 0) + 1)
        step.reply(Message(b"%d" % n))

    def fail_once(exchange, step):
        replies.append(step.call("out", exchange.message).result().content)
        if len(replies) == 1:
            raise KeyError("after the call")

    replies = []
    offer(start("central"), handle=count, stateful=True)
    shop = start("lyon")
    shop.deploy_services(provides("Ask", fail_once) + output("Load"))
    shop.send("Ask", "a")
    wait_until(lambda: len(replies) == 2, 20)
    assert replies == [b"1", b"1"]


def test_a_sources_key_holds_across_the_link_and_for_its_own_site_alone(start):
    def caller(name):
        built = []
        start(name).deploy_services(source("Load", built=built.append))
        return lambda key: built[-1].context.call(Message(b"a"), key=key, timeout=10).result().content

    received = offer(start("central"), handle=lambda exchange, step: step.reply(Message(b"%d" % len(received))))
    lyon, nice = caller("lyon"), caller("nice")
    assert [lyon("k"), lyon("k"), lyon("other"), nice("k")] == [b"0", b"0", b"1", b"2"]
