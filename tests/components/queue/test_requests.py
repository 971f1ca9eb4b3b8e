"""Request and reply, in both directions."""

import threading

import pika
import pytest

from servers import wait_until
from sidings.api import Fault, Message, Outage, OutcomeUnknown, Pattern, Rejected

IN_OUT = "<s:mep>InOut</s:mep>"


def answer(exchange):
    if exchange.message.content == b"<fault/>":
        raise Fault(Message(b"<no-stock/>"))
    if exchange.message.content == b"<wrong/>":
        raise Rejected("no such <shop>\x01")
    return exchange.message.with_content(b"<re>%s</re>" % exchange.message.content, "application/xml")


def test_each_of_many_callers_gets_its_own_reply_with_its_own_correlation_id(live):
    live.provider()
    live.consumer(common=IN_OUT, reply=answer)
    request = Message(properties={"JMSCorrelationID": "mine"})
    calls = [live.node.begin_call("Out", request.with_content(b"%d" % number, "text/plain")) for number in range(40)]
    replies = [call.result() for call in calls]

    assert [reply.content for reply in replies] == [b"<re>%d</re>" % number for number in range(40)]
    assert {reply.properties["JMSCorrelationID"] for reply in replies} == {"mine"}
    assert not any("JMSReplyTo" in reply.properties for reply in replies)


def test_a_fault_or_a_refusal_comes_back_as_a_fault(live):
    live.provider()
    live.consumer(common=IN_OUT, reply=answer)
    with pytest.raises(Fault) as fault:
        live.node.call("Out", "<fault/>")
    assert fault.value.message.content == b"<no-stock/>"

    with pytest.raises(Fault, match="no such <shop>") as fault:
        live.node.call("Out", "<wrong/>")
    assert fault.value.message.xml.text.strip() == "no such <shop>"


def test_no_reply_in_time_is_an_unknown_outcome_and_the_late_one_goes_to_nobody(live):
    live.provider(common="<s:timeout>700</s:timeout>")
    with pytest.raises(OutcomeUnknown, match=r"no reply came within 0\.7 s"):
        live.node.call("Out", "<first/>")

    received = live.consumer(common=IN_OUT, reply=answer)
    wait_until(lambda: received)
    assert live.node.call("Out", "<second/>").content == b"<re><second/></re>"


def test_calls_still_work_after_a_stop_and_a_start(live):
    live.provider(common="<s:timeout>3000</s:timeout>")
    live.consumer(common=IN_OUT, reply=answer)
    for action in ("stop", "start"):
        live.node.ask("move", name="Out", action=action)
    assert live.node.call("Out", "<a/>").content == b"<re><a/></re>"


def test_a_robust_call_returns_once_the_message_is_on_the_queue(anywhere):
    anywhere.provider()
    assert anywhere.node.call("Out", "<a/>", pattern=Pattern.ROBUST_IN_ONLY) is None
    received = anywhere.consumer()
    assert anywhere.contents(anywhere.until(lambda: received)) == [b"<a/>"]


def test_a_call_that_was_not_sent_is_an_outage_and_one_cut_off_is_unknown(outside):
    outside.provider()
    outside.proxy.down()
    with pytest.raises(Outage):
        outside.node.call("Out", "<a/>")

    outside.proxy.restore()
    received = outside.consumer(broker=outside.direct_url)
    call = outside.node.begin_call("Out", "<a/>")
    wait_until(lambda: outside.node.node.sources[0].request()() or received)
    outside.proxy.cut()
    with pytest.raises(OutcomeUnknown):
        call.result()


def test_a_repeatable_request_with_no_reply_is_an_outage(amqp):
    amqp.provider(common="<s:timeout>500</s:timeout>", repeatable="true")
    with pytest.raises(Outage):
        amqp.node.call("Out", "<a/>")


@pytest.mark.parametrize(
    ("ids", "expected"), [({"correlation_id": "c", "message_id": "m"}, "c"), ({"message_id": "m"}, "m")]
)
def test_another_programs_request_is_answered_under_its_id(amqp, rabbit, ids, expected):
    amqp.consumer(common=IN_OUT, reply=answer, name=(requests := rabbit.queue()))
    rabbit.put(requests, b"<a/>", reply_to=(replies := rabbit.queue()), **ids)
    [(body, properties)] = amqp.until(lambda: rabbit.take(replies))
    assert (body, properties.correlation_id, properties.reply_to) == (b"<re><a/></re>", expected, None)
    assert properties.message_id == properties.headers["sidings-id"]


def test_a_reply_whose_queue_is_gone_is_held_and_creates_none(amqp, rabbit):
    amqp.consumer(common=IN_OUT, reply=answer, name=(requests := rabbit.queue()))
    rabbit.put(requests, b"<a/>", reply_to=(gone := rabbit.name()))
    [held] = amqp.until(amqp.node.held)
    assert f'has no queue "{gone}"' in held["reason"]
    assert rabbit.take(gone) == []


def test_direct_reply_to(amqp, rabbit):
    amqp.consumer(common=IN_OUT, reply=answer, name=(requests := rabbit.queue()))
    replied = threading.Event()
    with rabbit.channel() as channel:
        channel.basic_consume("amq.rabbitmq.reply-to", lambda *_: replied.set(), auto_ack=True)
        channel.basic_publish("", requests, b"<a/>", pika.BasicProperties(reply_to="amq.rabbitmq.reply-to"))
        amqp.until(lambda: channel.connection.process_data_events() or replied.is_set())
    assert amqp.node.held() == []


def test_an_embedded_request_is_answered_across_a_restart(node, wire):
    wiring = wire(node, "", lambda: "REQUESTS")
    node.put("REQUESTS", Message(b"<a/>", properties={"JMSReplyTo": "REPLIES", "JMSMessageID": "m"}))
    node.deploy_services(wiring.consumes(common=IN_OUT))
    node.drain()
    node.restart()
    node.record("In", answer)
    [reply] = node.take("REPLIES")
    assert (reply.content, reply.properties["JMSCorrelationID"]) == (b"<re><a/></re>", "m")
