import threading

import pytest

from grouping import administer, deploy_engine, output, provides, reasons, state_rows, waiting, written
from servers import wait_until
from sidings.api import DescriptorError, Message, Rejected
from sidings.testing import Harness
from sidings_components.collector import Collection, engine

PAIR = '<collector:input name="A" correlation-path="/m/@key"/><collector:input name="B" correlation-path="/m/@key"/>'
SINGLE = '<collector:input name="A"/>'


def send(node, operation, key="k", text=""):
    node.send("Engine", f'<m key="{key}">{text}</m>', operation=operation)


def texts(exchanges):
    return [[each.message.xml.text for each in Collection(exchange.message).members] for exchange in exchanges]


def test_a_surplus_message_waits_for_the_next_collection(node):
    [out] = deploy_engine(node, PAIR + written("collector", collection_name="Order *"), "out")
    for operation, key, text in ["Ak1", "Ak2", "Bj3", "Bk4"]:
        send(node, operation, key, text)
    assert waiting(node) == {"k#2": "B", "j": "A"}
    assert texts(out) == [["1", "4"]]
    assert dict(out[0].message.xml.attrib) == {"name": "Order k", "correlation": "k", "reason": "complete"}
    assert out[0].message.environment["Wildcard/WildcardMatch"] == "k"


def test_a_value_that_looks_like_a_second_collection_is_not_one(node):
    deploy_engine(node, PAIR, "out")
    for key in ("k", "k", "k#2"):
        send(node, "A", key)
    assert list(waiting(node)) == ["k", "k#2", "k##2"]


def test_a_timeout_runs_from_that_inputs_first_message_and_wins_a_tie_with_expiry(node):
    inputs = '<collector:input name="A"/><collector:input name="B" timeout="10"/>'
    out, expire = deploy_engine(node, inputs + written("collector", expiry=30), "out", "expire")
    send(node, "A", text="a")
    node.clock.advance(20)
    send(node, "B", text="1")
    node.clock.advance(9)
    send(node, "B", text="2")
    assert waiting(node) == {"default": "the timeout of B"}
    node.clock.advance(1)
    assert (texts(out), expire) == ([["a", "1", "2"]], [])
    assert Collection(out[0].message).reason == "timeout"


def test_a_deadline_that_passed_while_down_fires_once_at_start_and_names_what_is_missing(node):
    third = '<collector:input name="C" correlation-path="/m/@key"/>'
    out, expire = deploy_engine(node, PAIR + third + written("collector", expiry=60), "out", "expire")
    send(node, "A")
    send(node, "C")
    node.drain()
    node.restart(down_for=3600)
    node.drain()
    [collection] = [Collection(each.message) for each in expire]
    assert (collection.reason, collection.missing, len(collection.members)) == ("expired", ["B"], 2)
    node.restart()
    node.clock.advance(3600)
    assert (len(expire), out) == (1, [])


def test_an_expired_collection_with_nowhere_to_go_is_held_until_it_has(node):
    settings = PAIR + written("collector", expiry=5)
    deploy_engine(node, settings, "out")
    send(node, "A")
    node.clock.advance(5)
    assert reasons(node)[0].startswith('The collection k expired without B. The output "expire"')
    _, expire = deploy_engine(node, settings, "out", "expire")
    node.ask("retry", all=True)
    node.drain()
    assert len(expire) == 1


@pytest.mark.parametrize(
    ("content", "operation", "reason"),
    [
        ("<m/>", "A", "no correlation value: /m/@key selects nothing"),
        ('<m key=""/>', "A", "no correlation value: /m/@key is empty"),
        (f'<m key="{"k" * 201}"/>', "A", "has 201 characters"),
        ('<m key="a&#10;b"/>', "A", "line break"),
        ("<m key='k'>", "A", "Not usable as XML"),
        ("<m key='k'/>", "a", 'no input "a"'),
        ("<m key='k'/>", "", "has no operation"),
        ("<m key='k'>" + "<d>" * 254 + "</d>" * 254 + "</m>", "A", "too large or too deep"),
    ],
    ids=range(8),
)
def test_a_message_that_cannot_join_is_held_and_blocks_nothing(node, content, operation, reason):
    [out] = deploy_engine(node, PAIR, "out")
    node.send("Engine", content, operation=operation, order_key="same")
    for name in "AB":
        node.send("Engine", f'<m key="k">{name}</m>', operation=name, order_key="same")
    [held] = reasons(node)
    assert reason in held
    assert texts(out) == [["A", "B"]]


def test_a_pattern_takes_the_value_out_of_a_name(node):
    one = '<collector:input name="A" correlation-path="$Properties/file" correlation-pattern="no-*.order"/>'
    [out] = deploy_engine(node, one, "out")
    for name in ("NO-11a.Order", "no-.order", "11.order"):
        node.send("Engine", Message(b"<m/>", properties={"file": name}))
    assert ["does not match no-*.order" in each for each in reasons(node)] == [True, True]
    assert [Collection(each.message).correlation for each in out] == ["11a"]


def test_a_caller_that_wants_a_reply_is_refused_before_anything_is_taken(node):
    deploy_engine(node, PAIR, "out")
    with pytest.raises(Rejected, match="gives no reply"):
        node.call("Engine", '<m key="k"/>', operation="A")
    assert waiting(node) == {}


def test_first_releases_one_and_unused_control_messages_do_not_add_up(node):
    [out] = deploy_engine(node, SINGLE + written("collector", coordination="first"), "out")
    for operation, text in [("control", ""), ("control", ""), ("A", "1"), ("A", "2"), ("A", "3")]:
        send(node, operation, text=text)
    assert list(waiting(node).values()) == ["a control message"] * 2
    send(node, "control")
    node.drain()
    assert texts(out) == [["1"], ["2"]]


def test_a_long_backlog_is_released_whole_and_in_order_and_later_ones_stay(node):
    [out] = deploy_engine(node, SINGLE + written("collector", coordination="all"), "out")
    for number in range(600):
        send(node, "A", text=number)
    send(node, "control")
    send(node, "A", text="later")
    assert len(waiting(node)) == 1
    assert texts(out) == [[str(number)] for number in range(600)]


def test_collections_keep_their_rules_and_their_turn_over_a_redeploy(node):
    [out] = deploy_engine(
        node, '<collector:input name="A" quantity="2"/>' + written("collector", coordination="all"), "out"
    )
    for text in "123":
        send(node, "A", text=text)
    node.drain()
    node.deploy_services(provides("Engine", SINGLE) + output("out"))
    for text in "45":
        send(node, "A", text=text)
    node.drain()
    assert texts(out) == [["1", "2"], ["3", "4"], ["5"]]


def test_what_the_next_service_refuses_goes_to_catch(node):
    def refuse_the_bad(exchange):
        if b"bad" in exchange.message.content:
            raise Rejected("Too bad.")

    node.deploy_services(provides("Engine", SINGLE) + output("out") + output("catch"))
    out, caught = node.record("out", refuse_the_bad), node.record("catch")
    send(node, "A", text="bad")
    send(node, "A", text="good")
    assert reasons(node) == []
    assert (texts(out), texts(caught)) == ([["good"]], [["bad"]])
    assert caught[0].message.environment["Collection/Failure"] == "Too bad."
    assert state_rows(node) == 1


def test_a_full_batch_leaves_early_and_a_full_set_refuses_more(node, monkeypatch):
    monkeypatch.setattr(engine, "SIZE_LIMIT", 1000)
    [out] = deploy_engine(node, '<collector:input name="A" timeout="60"/>', "out")
    for text in ("1" * 400, "2" * 400, "3" * 400, "4" * 1000):
        send(node, "A", text=text)
    assert "Send large content as an attachment" in reasons(node)[0]
    assert out[0].message.xml.get("reason") == "full"
    node.clock.advance(60)
    assert [[text[0] for text in each] for each in texts(out)] == [["1", "2"], ["3"]]


def test_an_operator_closes_an_incomplete_collection_to_expire_and_a_batch_to_out(node):
    inputs = PAIR.replace('name="B"', 'name="B" timeout="1h"') + written("collector", coordination="all")
    out, expire = deploy_engine(node, inputs, "out", "expire")
    for operation, key in ["Ak", "Aj", "Bj"]:
        send(node, operation, key, key)
    assert administer(node, "groups", limit=1) == {
        "count": 2,
        "groups": [
            {
                "group": "k",
                "version": 1,
                "opened": "2026-01-05T12:00:00+00:00",
                "messages": 1,
                "waits_for": "B",
                "due": None,
                "if_closed": "Any message that it holds leaves by the output expire.",
            }
        ],
    }
    assert [administer(node, "close_group", group=name)["closed"] for name in "kjj"] == [True, True, False]
    node.clock.advance(7200)
    assert (texts(expire), texts(out), reasons(node)) == ([["k"]], [["j", "j"]], [])


def test_two_nodes_on_one_store_send_each_collection_once_though_the_next_step_is_slow(tmp_path, postgresql):
    received, go_on = [], threading.Event()

    def slowly(exchange):
        received.append(Collection(exchange.message).correlation)
        go_on.wait(30)

    with (
        Harness(tmp_path / "a", live=True, node="a", store=postgresql.url) as first,
        Harness(tmp_path / "b", live=True, node="b", store=postgresql.url) as second,
    ):
        first.deploy_services(provides("Engine", PAIR) + output("out"))
        wait_until(lambda: second.node.endpoints)
        for each in (first, second):
            each.record("out", slowly)
        keys = [f"{number:02}" for number in range(20)]
        for key in keys:
            send(first, "A", key)
            send(second, "B", key)
        send(second, "A", "open")
        wait_until(lambda: received)
        # Each look is a heartbeat, at which a node takes over whatever it finds abandoned.
        for each in (first, second) * 5:
            each.node.bus.wait_until_idle(0.05)
        go_on.set()
        wait_until(lambda: len(received) >= 20)
        first.close()
        send(second, "B", "open")
        wait_until(lambda: "open" in received)
        second.drain()
    assert sorted(received) == [*keys, "open"]


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        (written("collector", expiry=1), '"input" is missing'),
        ('<collector:input name="A" quantity="0"/>', "nothing would satisfy A"),
        ('<collector:input name="control"/>', "the control input"),
        ('<collector:input name="my input"/>', "will not do as a name"),
        (SINGLE * 2, 'two inputs are named "A"'),
        (PAIR + '<collector:input name="C"/>', "C has no correlation-path"),
        ('<collector:input name="A" correlation-pattern="*.x"/>', 'needs a "correlation-path"'),
        ('<collector:input name="A" correlation-path="/a" correlation-pattern="*.*"/>', r"exactly one \*"),
    ],
)
def test_settings_that_cannot_work_are_refused(node, settings, problem):
    with pytest.raises(DescriptorError, match=problem):
        deploy_engine(node, settings, "out")


def test_a_sender_to_an_input_that_does_not_exist_is_refused(node):
    sender = output("expire", "Engine", "<s:operation>C</s:operation>")
    with pytest.raises(DescriptorError, match=r'no operation "C"\. Use one of: A, B, control'):
        node.deploy_services(provides("Engine", PAIR) + sender)
