"""What passes from one step of a flow to the next."""

import json

import pytest

from flow_files import write_flows
from sidings.api import JSON, Fault, Message, Pattern, Rejected


@pytest.fixture
def deploy(node, tmp_path):
    return lambda text, **files: node.deploy(write_flows(tmp_path / "source", text, **files))


def as_json(value, **properties):
    return Message(json.dumps(value).encode(), JSON, properties)


def taken(node, queue):
    return [each.json for each in node.take(queue)]


def test_a_reply_goes_on_with_the_order_key_and_origin(node, deploy):
    deploy("""
        a:
          steps:
            - jq: {program: .n + 1}
            - to: next""")
    received = node.record("next")
    node.send("a", as_json({"n": 1}), order_key="k", origin="lyon", operation="first")
    node.drain()
    [each] = received
    assert (each.message.json, each.order_key, each.origin, each.operation) == (2, "k", "lyon", "")


def test_many_results_go_on_in_order_and_none_ends_the_flow(node, deploy):
    deploy("""
        a:
          steps:
            - jq: {program: ".[]"}
            - queue: {name: OUT}""")
    node.send("a", as_json([1, 2, 3]), order_key="k")
    node.send("a", as_json([]))
    assert taken(node, "OUT") == [1, 2, 3]
    assert node.held() == []


def test_a_binding_with_no_reply_passes_the_message_on(node, deploy):
    deploy("""
        a:
          steps:
            - {name: first, queue: {name: ONE}}
            - {name: second, queue: {name: TWO}}""")
    node.send("a", as_json(1))
    assert (taken(node, "ONE"), taken(node, "TWO")) == ([1], [1])


@pytest.mark.parametrize(("passed", "content"), [("reply", b"writeResponse"), ("request", b'{"n": 1}')])
def test_a_reply_from_outside_keeps_the_headers_or_gives_way_to_the_request(node, deploy, tmp_path, passed, content):
    (tmp_path / "out").mkdir()
    deploy(f"""
        a:
          steps:
            - filetransfer: {{folder: {tmp_path}/out, filename: n.json}}
              pass-on: {passed}
            - queue: {{name: OUT}}""")
    node.send("a", as_json({"n": 1}, shop="lyon"))
    [message] = node.take("OUT")
    assert content in message.content
    assert message.properties["shop"] == "lyon"


def test_a_step_that_sends_and_replies_passes_on_once(node, deploy):
    deploy(
        """
        a:
          steps:
            - sequence: {number-path: /doc/n}
            - queue: {name: OUT}"""
    )
    assert node.call("a", "<doc/>").xml.findtext("n") == "0"
    assert len(node.take("OUT")) == 1


def test_a_summary_of_nothing_sent_is_for_the_caller_alone(node, deploy, sqlite):
    sqlite.run("CREATE TABLE prices (shop TEXT)")
    deploy(f"""
        a:
          steps:
            - sql: {{url: "{sqlite.url}", statement: SELECT shop FROM prices, result: csv, split-by: shop}}
            - queue: {{name: OUT}}""")
    node.send("a", "{}")
    assert node.call("a", "{}").json["files"] == 0
    assert (node.take("OUT"), node.held()) == ([], [])


def test_a_caller_gets_the_last_reply_or_any_refusal(node, deploy):
    deploy(
        """
        a:
          steps:
            - validation: {schema: number.json}
            - {name: double, jq: {program: . * 2}}
            - {name: small, jq: {program: 'if . > 9 then error("too much") else {n: .} end'}}""",
        number_json='{"type": "number"}',
    )
    assert node.call("a", as_json(2)).json == {"n": 4}
    with pytest.raises(Fault, match="Not valid"):
        node.call("a", as_json("two"))
    with pytest.raises(Rejected, match="too much"):
        node.call("a", as_json(5))


def test_a_caller_waits_only_up_to_a_one_way_step(node, deploy):
    deploy("""
        a:
          steps:
            - jq: {program: .}
            - {name: late, mep: InOnly, jq: {program: error("late")}}""")
    assert node.call("a", as_json(1), pattern=Pattern.IN_OPTIONAL_OUT) is None
    assert ["late" in each["reason"] for each in node.held()] == [True]


def test_a_deferred_reply_passes_through_the_later_steps(node, deploy):
    deploy(
        """
        a:
          steps:
            - python: {function: "later:keep", on-timer: "later:give", stateful: true}
            - jq: {program: 'if . == 0 then error("nought") else . + 1 end'}""",
        later_py="""
            from sidings.api import JSON, Message

            def keep(exchange, step):
                step.state.put((exchange.id,), [step.defer(), exchange.message.content.decode()])
                step.set_timer(exchange.id, step.now)

            def give(name, step):
                token, content = step.state.get((name,), list)
                step.answer(token, Message(content.encode(), JSON))""",
    )
    good, bad = node.begin_call("a", as_json(1)), node.begin_call("a", as_json(0))
    node.clock.advance(1)
    assert good.result().json == 2
    with pytest.raises(Rejected, match="nought"):
        bad.result()


ROUTE = """
    a:
      steps:
        - route:
            - when: $Body/n > 10
              steps: {name: large, jq: {program: '"large"'}}
            - when: $Body/n < 0
              steps: {to: refunds}
        - queue: {name: OUT}
    refunds:
      steps:
        - queue: {name: REFUNDS}"""


@pytest.mark.parametrize("pattern", [Pattern.IN_ONLY, Pattern.IN_OPTIONAL_OUT])
def test_a_route_rejoins_once_unless_its_branch_hands_over(node, deploy, pattern):
    deploy(ROUTE)
    for n in (11, 5, -1):
        node.send("a", as_json({"n": n})) if pattern is Pattern.IN_ONLY else node.call(
            "a", as_json({"n": n}), pattern=pattern
        )
        node.drain()
    assert (taken(node, "OUT"), taken(node, "REFUNDS")) == (["large", {"n": 5}], [{"n": -1}])


def test_a_copy_goes_to_each_branch_and_to_the_next_step(node, deploy):
    deploy("""
        a:
          steps:
            - copy:
                - {name: one, queue: {name: ONE}}
                - - jq: {program: . + 1}
                  - {name: two, queue: {name: TWO}}
            - queue: {name: OUT}""")
    node.send("a", as_json(1))
    assert [taken(node, each) for each in ("ONE", "TWO", "OUT")] == [[1], [2], [1]]


def test_a_named_output_has_steps_of_its_own(node, deploy):
    deploy("""
        a:
          steps:
            - collector: {input: {name: part, quantity: 2}, expiry: 1min}
              outputs:
                expire: {name: late, queue: {name: LATE}}
            - queue: {name: OUT}""")
    node.send("a", "<a/>", operation="part")
    node.clock.advance(61)
    assert (len(node.take("LATE")), node.take("OUT")) == (1, [])


def test_nothing_to_split_ends_quietly(node, deploy):
    deploy("""
        a:
          steps:
            - split: $Body/lines
            - queue: {name: OUT}""")
    node.send("a", as_json({"lines": []}))
    assert (node.held(), node.take("OUT")) == ([], [])


def test_once_forgets_an_id_in_time_and_an_operator_may_let_a_changed_message_through(node, deploy):
    deploy("""
        a:
          steps:
            - once: {correlation: $Body/id, expire-after: 1h}
            - queue: {name: OUT}""")
    for n in (1, 1, 2):
        node.send("a", as_json({"id": 7, "n": n}), order_key="k")
    assert [each["n"] for each in taken(node, "OUT")] == [1]
    [held] = node.held()
    node.ask("retry", ids=[held["id"]])
    assert [each["n"] for each in taken(node, "OUT")] == [2]
    node.clock.advance(3601)
    node.send("a", as_json({"id": 7, "n": 2}))
    assert [each["n"] for each in taken(node, "OUT")] == [2]


def test_waiting_messages_and_state_stay_with_their_step_when_others_are_put_before_it(node, deploy):
    steps = ["once: $Body/id", "queue: {name: OUT}"]
    deploy(f"a: {{steps: [{', '.join(steps)}]}}")
    node.ask("pause", endpoint="a:queue")
    node.send("a", as_json({"id": 1}))
    node.drain()
    steps[1:1] = ["{name: middle, jq: {program: .middle = true}}"]
    deploy(
        f"a: {{steps: [{{name: front, python: {{function: 'same:same'}}}}, {', '.join(steps)}]}}",
        same_py="def same(exchange, step): return exchange.message",
    )
    node.ask("pause", endpoint="a:queue", paused=False)
    assert taken(node, "OUT") == [{"id": 1}]
    node.send("a", as_json({"id": 1}))
    node.send("a", as_json({"id": 2}))
    assert taken(node, "OUT") == [{"id": 2, "middle": True}]


def test_a_flow_reaches_a_unit_and_a_unit_a_flow(node, deploy):
    node.deploy_services("""
        <provides interface-name="my:Add" service-name="my:Add" endpoint-name="main">
          <s:pass-on>reply</s:pass-on>
          <jq:program>. + 1</jq:program>
        </provides>
        <consumes xmlns:flow="urn:sidings:flows" service-name="flow:b"/>""")
    deploy("""
        a:
          steps: [jq: {program: . * 10}, to: "{urn:example}Add"]
        b:
          steps: [jq: {program: "[.]"}, {name: a-later-step, jq: {program: "{all: .}"}}]""")
    assert node.call("a", as_json(1)).json == {"all": [11]}
