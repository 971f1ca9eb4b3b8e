import json

import pytest

from sidings.api import DescriptorError, Message, Outage, Pattern, Rejected
from sidings_components.smila.listener.blackboard import BlackboardVisit

FILTERS = '<RecordFilters><Filter name="nothing"/></RecordFilters>'
BLACKBOARD = '<consumes interface-name="my:Router" service-name="my:Router"><s:output>blackboard</s:output></consumes>'
WORK = '<Process Workflow="Work"/>'
BARE = '<Send BrokerId="b" Queue="{}" RecordFilter="nothing"/>'


def rule(tasks, condition="", *, queue="in", name="r", options="", task_options=""):
    return f"""<Rule Name="{name}" {options}><Source BrokerId="b" Queue="{queue}"/>
      <Condition>{condition}</Condition><Task {task_options}>{tasks}</Task></Rule>"""


def listen(node, rules, *, root="QueueWorkerListenerConfig", blackboard=True, files=None):
    return node.deploy_services(
        f"""<provides interface-name="my:Listener" service-name="my:Listener" endpoint-name="main">
              <listener:broker id="b"/></provides>
            <consumes interface-name="my:Work" service-name="my:Work"/>{BLACKBOARD if blackboard else ""}""",
        files={f"{root}.xml": f"<{root}>{rules}</{root}>", "RecordFilters.xml": FILTERS, **(files or {})},
        name="listener",
    )


def route(node, tasks=None):
    rules = f'<Rule Name="r"><Condition/><Task>{tasks or BARE.format("in")}</Task></Rule>'
    node.deploy_services(
        """<provides interface-name="my:Router" service-name="my:Router" endpoint-name="main">
             <router:broker id="b"/></provides>""",
        files={
            "RouterConfig.xml": f"<QueueWorkerRouterConfig>{rules}</QueueWorkerRouterConfig>",
            "RecordFilters.xml": FILTERS,
        },
        name="router",
    )


def record(id, operation="ADD", **attributes):
    return Message(json.dumps({"_recordid": id, **attributes}).encode(), properties={"Operation": operation})


def seen(exchanges):
    return [(each.operation, *each.message.json.values()) for each in exchanges]


def stored(node, id):
    reply = node.call("Router", record(id), operation="fetch", pattern=Pattern.IN_OPTIONAL_OUT)
    return reply and reply.json


def count_up(exchange):
    return json.dumps(exchange.message.json | {"count": exchange.message.json.get("count", 0) + 1})


def state_rows(node):
    return node.node.store.database.read("SELECT count(*) FROM sidings_state")[0][0]


def test_rules_see_only_their_queue_and_the_first_wins(node):
    def to(queue):
        return f'<Send BrokerId="b" Queue="{queue}"/>'

    rules = rule(to("x"), queue="other", name="x") + rule(to("y"), "NOT(m='x')", name="y") + rule(to("z"), name="z")
    listen(node, rules, root="ListenerConfig", blackboard=False)
    node.put("in", record("a"))
    node.put("in", record("b").with_properties({"m": "x"}))
    node.put("other", record("c"))
    assert [[each.json["_recordid"] for each in node.take(queue)] for queue in "xyz"] == [["c"], ["a"], ["b"]]


def test_what_no_rule_wants_is_held_and_the_rest_flow_on(node):
    listen(node, rule(WORK, "Operation='ADD'"), root="ListenerConfig")
    worked = node.record("Work")
    for each in (record("a", "NONE"), "not a record", record("b")):
        node.put("in", each)
    unwanted, unreadable = sorted(node.held(), key=lambda each: each["reason"])
    assert "The content is no record" in unreadable["reason"]
    assert 'Record "a" from b/in matches no rule' in unwanted["reason"]
    assert seen(worked) == [("ADD", "b")]
    listen(node, rule(WORK), root="ListenerConfig")
    node.ask("retry", ids=[unwanted["id"]])
    node.drain()
    assert seen(worked)[1:] == [("NONE", "a")]


def test_each_message_gets_the_record_as_it_was_sent(node):
    route(node)
    for each in (record("a", n=1), record("a", n=2), record("a", "DELETE"), record("a", m=3)):
        node.send("Router", each)
    node.drain()
    node.restart()
    worked = node.record("Work", reply=count_up)
    listen(node, rule(WORK))
    assert node.held() == []
    assert seen(worked) == [("ADD", "a", 1), ("ADD", "a", 2), ("DELETE", "a"), ("ADD", "a", 3)]
    assert stored(node, "a") == {"_recordid": "a", "m": 3, "count": 1}
    assert state_rows(node) == 1


def test_a_slow_listener_does_not_bring_a_deleted_record_back(node):
    route(node)
    node.send("Router", record("a", n=1))
    node.send("Router", record("a", "DELETE"))
    node.drain()
    worked = node.record("Work", reply=count_up)
    listen(node, rule(WORK))
    node.drain()
    assert (len(worked), stored(node, "a"), state_rows(node)) == (2, None, 0)


def test_an_expired_ticket_is_held_only_if_the_record_has_changed(node):
    route(node)
    for each in (record("same", n=1), record("changed", n=1), record("changed", n=2)):
        node.send("Router", each)
    node.clock.advance(15 * 86400)
    assert state_rows(node) == 2
    worked = node.record("Work")
    listen(node, rule(WORK))
    [held] = node.held()
    assert "no longer has the rest" in held["reason"]
    assert seen(worked) == [("ADD", "same", 1)]
    node.ask("retry", ids=[held["id"]])
    node.drain()
    assert seen(worked)[1:] == [("ADD", "changed", 2)] * 2


@pytest.mark.parametrize(
    ("options", "last", "kept"),
    [
        ("", ("a", 1, 2), {"x": 1, "y": 2}),
        ('InitiallySet="true"', ("a", 2), {"y": 2}),
        ('BlackboardSync="0"', ("a", 2), None),
    ],
)
def test_a_message_from_elsewhere_is_merged_over_the_stored_record(node, options, last, kept):
    route(node)
    listen(node, rule(WORK, task_options=options))
    worked = node.record("Work")
    node.put("in", record("a", x=1))
    node.put("in", record("a", y=2))
    node.drain()
    assert seen(worked)[1] == ("ADD", *last)
    assert stored(node, "a") == (kept and {"_recordid": "a", **kept})
    node.put("in", record("a", "DELETE"))
    node.drain()
    assert stored(node, "a") is None


def test_changes_and_attachments_reach_the_next_listener(node):
    route(node)
    listen(node, rule(WORK + BARE.format("next")) + rule(WORK, queue="next", name="next"))
    worked = node.record("Work", reply=count_up)
    node.send("Router", record("a").with_attachments(node.attach("Content", b"x" * 500_000)))
    assert node.held() == []
    assert [each.message.json.get("count") for each in worked] == [None, 1]
    assert stored(node, "a")["count"] == 2
    node.restart()
    with node.call("Router", record("a"), operation="fetch").attachments[0].open() as stream:
        assert len(stream.read()) == worked[1].message.attachments[0].size == 500_000


def test_a_failed_task_leaves_the_blackboard_and_sends_nothing(node):
    def refuse(exchange):
        raise Rejected("no")

    route(node)
    listen(node, rule(BARE.format("out") + WORK))
    node.record("Work", reply=refuse)
    node.put("in", record("a", n=1))
    assert (len(node.held()), node.take("out"), state_rows(node)) == (1, [], 0)


def test_a_step_that_runs_again_after_its_save_counts_once(node, monkeypatch):
    commit, failures = BlackboardVisit.commit, [Outage("cut off")]

    def commit_and_fail(visit, changes):
        commit(visit, changes)
        if failures:
            raise failures.pop()

    monkeypatch.setattr(BlackboardVisit, "commit", commit_and_fail)
    route(node)
    listen(node, rule(WORK + '<Send BrokerId="b" Queue="out"/>'))
    worked = node.record("Work", reply=count_up)
    node.put("in", record("a"))
    node.clock.advance(10)
    assert (len(worked), [each.json["count"] for each in node.take("out")]) == (2, [1])
    assert (stored(node, "a")["count"], state_rows(node)) == (1, 1)


def test_without_a_blackboard_no_record_goes_on_in_part(node):
    route(node)
    [notice] = [each for each in listen(node, rule(BARE.format("out")), blackboard=False) if "Config" in each]
    assert "no blackboard is wired" in notice
    node.send("Router", record("a", n=1))
    node.put("in", record("b", n=1))
    first, second = sorted(each["reason"] for each in node.held())
    assert "A Send leaves part of this record out" in first
    assert "The rest of this record is on the router's blackboard" in second
    with pytest.raises(DescriptorError, match=r"ListenerConfig\.xml, line 2: this task needs the blackboard"):
        listen(node, rule("<Fetch/>"), root="ListenerConfig", blackboard=False)


def test_threads_work_side_by_side_up_to_the_rules_number(node):
    pipeline = """<process name="Slow" xmlns="http://docs.oasis-open.org/wsbpel/2.0/process/executable">
      <variables><variable name="r"/></variables><sequence><receive variable="r"/><extensionActivity><invokePipelet>
      <pipelet class="slow.meet"/><variables input="r"/></invokePipelet></extensionActivity><reply/>
      </sequence></process>"""
    pipelet = """
import threading
three, inside = threading.Barrier(3), set()
def meet(record, configuration):
    inside.add(record.id)
    three.wait(20)
    record["together"] = len(inside)
    three.wait(20)
    inside.remove(record.id)
"""
    tasks = '<Process Workflow="Slow"/><Send BrokerId="b" Queue="out"/>'
    rules = rule(tasks, options='Workers="3"') + rule("", queue="idle", name="idle", options='Workers="5"')
    listen(node, rules, root="ListenerConfig", files={"slow.bpel": pipeline, "slow.py": pipelet})
    node.put("in", json.dumps([{"_recordid": n} for n in range(9)]))
    assert [each.json["together"] for each in node.take("out")] == [3] * 9


def test_the_largest_block_size_of_a_queue_is_its_readers(node):
    listen(node, rule("", "a='1'", options='MaxMessageBlockSize="20"') + rule("", name="s"))
    [reader] = [each.binding.endpoint for each in node.node.endpoints if each.binding.component == "queue"]
    assert reader.settings.batch_size == 20


def test_smilas_own_application_runs_unchanged(node, shared):
    folder = shared / "router/smila/v0.7-app"
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    provides = """<provides interface-name="my:{0}" service-name="my:{0}" endpoint-name="main">
      <{1}:filters>RecordFilters.xml</{1}:filters></provides>"""
    outputs = f"""{BLACKBOARD}
      <consumes interface-name="my:AddPipeline" service-name="my:AddPipeline"/>
      <consumes interface-name="my:DeletePipeline" service-name="my:DeletePipeline"/>"""
    assert b"<URL>vm://localhost</URL>" in files["QueueWorkerConnectionConfig.xml"]
    node.deploy_services(provides.format("Router", "router"), files=files, name="router")
    node.deploy_services(provides.format("Listener", "listener") + outputs, files=files, name="listener")
    added, deleted = node.record("AddPipeline"), node.record("DeletePipeline")
    for operation in ("ADD", "DELETE"):
        node.send("Router", (folder.parent / "records-v1/record-list-test.xml").read_bytes(), operation=operation)
    assert node.held() == []
    assert (len(list(added[0].message.xml.iter("{*}An"))), len(deleted)) == (8, 1)
