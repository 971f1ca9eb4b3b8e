import threading
from datetime import timedelta

import pytest

import archives
from scripted import forward, output, provides, source, texts
from servers import wait_until
from sidings.api import DescriptorError, Message, NoProvider, Offer, Poll, Rejected
from sidings.deployment.refusals import Refused, WrongUsage
from sidings.testing import Harness


def saying(text, **attributes):
    return provides("A", lambda _, step: step.reply(Message(text.encode())), **attributes)


def echoing_its_setting(xml):
    def built(own):
        own.handle = lambda _, step: step.reply(Message(own.settings.text.encode()))

    return provides("A", built=built, xml=f"<scripted:text>{xml}</scripted:text>")


def counting(exchange, step):
    count = (step.state.get(("count",), int) or 0) + 1
    step.state.put(("count",), count)
    step.respond(Message(b"%s:%d" % (exchange.message.content, count)))


def states(node):
    return {each["name"]: each["state"] for each in node.ask("status")["assemblies"]}


def fail():
    raise RuntimeError("no licence")


def test_each_state_does_what_jbi_says_and_outlives_a_restart(any_node):
    polls, handled = [], []
    any_node.deploy_services(provides("A", lambda e, _: handled.append(e)) + source("A", poll=lambda: polls.append(1)))
    for action, state, sends, receives in [
        ("stop", "Stopped", False, True),
        ("shutdown", "Shutdown", False, False),
        ("stop", "Shutdown", False, False),
        ("start", "Started", True, True),
        ("start", "Started", True, True),
    ]:
        any_node.ask("move", name="unit", action=action)
        for _ in ("now", "after a restart"):
            any_node.drain()
            polls.clear(), handled.clear()
            any_node.send("A", "<a/>")
            any_node.drain()
            assert (states(any_node), bool(polls), bool(handled)) == ({"unit": state}, sends, receives)
            any_node.restart()


def test_a_unit_or_a_component_can_be_moved_alone(scripted_node, tmp_path):
    units = {name: ("scripted", archives.services(provides(name))) for name in ("A", "B")}
    scripted_node.deploy(archives.write(tmp_path / "sa.zip", archives.assembly("sa", units)))

    def unit_states():
        return [unit["state"] for unit in scripted_node.ask("status")["assemblies"][0]["units"]]

    scripted_node.ask("move", name="sa/B", action="shutdown")
    scripted_node.ask("move", name="scripted", action="stop")
    scripted_node.restart()
    assert unit_states() == ["Stopped", "Shutdown"]
    with pytest.raises(DescriptorError, match="sidings start scripted"):
        scripted_node.deploy_services(provides("C"))
    scripted_node.ask("move", name="scripted", action="start")
    assert unit_states() == ["Started", "Shutdown"]
    with pytest.raises(WrongUsage, match='no unit "C"'):
        scripted_node.ask("move", name="sa/C", action="stop")


def test_a_paused_endpoint_keeps_its_backlog_while_input_continues(any_node):
    handled = []
    any_node.deploy_services(provides("A", forward) + provides("B", lambda e, _: handled.append(e)) + output("B"))
    any_node.ask("pause", endpoint="B:main")
    any_node.restart()
    any_node.send("A", "<a/>")
    any_node.drain()
    assert [(each["paused"], each["waiting"]) for each in any_node.ask("endpoints")] == [(False, 0), (True, 1)]
    any_node.ask("pause", endpoint="B", paused=False)
    any_node.drain()
    assert len(handled) == 1


@pytest.mark.parametrize(
    ("broken", "error"),
    [
        (lambda: saying("new", xml="<scripted:tetx/>"), DescriptorError),
        (lambda: saying("new", built=lambda _: fail()), DescriptorError),
        (lambda: saying("new", open=fail), Refused),
        (lambda: saying("new") + source("A", start=fail), Refused),
    ],
)
def test_when_a_deployment_fails_the_old_version_goes_on(scripted_node, broken, error):
    polls = []
    scripted_node.deploy_services(saying("old") + source("A", poll=lambda: polls.append(1)))
    with pytest.raises(error):
        scripted_node.deploy_services(broken())
    for _ in ("now", "after a restart"):
        polls.clear()
        scripted_node.drain()
        assert polls
        assert scripted_node.call("A", "<a/>").content == b"old"
        scripted_node.restart()


def test_a_deployment_waits_for_work_in_hand_and_gives_up_without_harm(with_scripted, tmp_path):
    go, began = threading.Event(), []

    def slow(exchange, step):
        began.append(exchange.id)
        go.wait(30)
        step.send("out", exchange.message)

    with Harness(tmp_path, patience=timedelta(seconds=0.1)) as node:
        node.deploy_services(provides("A", slow) + output("B"))
        received = node.record("B")
        node.send("A", "<a/>")
        wait_until(lambda: began)
        with pytest.raises(Refused, match="Running steps"):
            node.deploy_services(saying("new"))
        go.set()
        node.send("A", "<b/>")
        node.drain()
        assert (len(began), sorted(texts(received))) == (2, ["<a/>", "<b/>"])


def test_redeploying_under_load_loses_and_repeats_nothing(any_node):
    contexts, done, replies = [], threading.Event(), []
    any_node.deploy_services(source("A", built=lambda own: contexts.append(own.context)), name="in")

    def redeploy():
        any_node.deploy_services(
            provides("A", forward) + provides("Echo", lambda e, s: s.reply(e.message)) + output("B"), name="a"
        )
        any_node.deploy_services(provides("B", counting, stateful=True) + output("C"), name="b")

    def load():
        while not done.is_set():
            first = len(replies) * 20 + 1
            contexts[0].accept(*(Offer("", Message(b"%d" % n), order_key="one") for n in range(first, first + 20)))
            replies.append(any_node.call("Echo", "<a/>"))

    redeploy()
    received = any_node.record("C")
    (loader := threading.Thread(target=load)).start()
    for _ in range(8):
        before = len(replies)
        wait_until(lambda before=before: len(replies) > before)
        redeploy()
    assert loader.is_alive()
    done.set()
    loader.join()
    any_node.drain()
    assert texts(received) == [f"{n}:{n}" for n in range(1, len(replies) * 20 + 1)]


def test_rollback_brings_back_the_previous_version_with_its_values(scripted_node):
    unit = echoing_its_setting("${Word}")
    scripted_node.deploy_services(unit, Word="first")
    with pytest.raises(Refused, match="no earlier version"):
        scripted_node.ask("rollback", name="unit")
    scripted_node.deploy_services(unit, Word="second")
    scripted_node.deploy_services(unit)
    scripted_node.restart()
    scripted_node.ask("rollback", name="unit")
    assert scripted_node.call("A", "<a/>").content == b"first"


def test_set_values_stay_out_of_the_store(scripted_node, tmp_path):
    scripted_node.deploy_services(echoing_its_setting("${Password}"), Password="s3cret-word")
    scripted_node.close()
    holders = [file for file in (tmp_path / "home").iterdir() if file.is_file() and b"s3cret" in file.read_bytes()]
    assert [(file.name, file.stat().st_mode & 0o777) for file in holders] == [("values.json", 0o600)]


def test_a_misspelt_set_is_refused(scripted_node):
    with pytest.raises(DescriptorError, match=r'--set Wrod: no descriptor has this placeholder\. Did you mean "Word"'):
        scripted_node.deploy_services(echoing_its_setting("${Word:default}"), Wrod="x")


@pytest.mark.parametrize(("discard", "expected"), [(False, ["2:2", "3:3"]), (True, ["3:1"])])
def test_undeploying_keeps_exchanges_and_state_unless_told(any_node, discard, expected):
    unit = provides("A", counting, endpoint="autogenerate", stateful=True) + output("B")
    any_node.deploy_services(unit)
    any_node.call("A", "1")
    any_node.ask("move", name="unit", action="shutdown")
    any_node.send("A", "2")
    assert any_node.ask("undeploy", name="unit", discard=discard) == {"exchanges": 1, "state": 1, "discarded": discard}
    assert states(any_node) == {}
    any_node.deploy_services(unit)
    received = any_node.record("B")
    any_node.send("A", "3")
    any_node.drain()
    assert texts(received) == expected


def test_one_broken_assembly_does_not_stop_the_node(scripted_node, monkeypatch):
    monkeypatch.setenv("Word", "here")
    scripted_node.deploy_services(echoing_its_setting("${Word}"), name="broken")
    scripted_node.deploy_services(provides("B", lambda e, step: step.reply(e.message)), name="good")
    monkeypatch.delenv("Word")
    scripted_node.restart()
    assert scripted_node.call("B", "<b/>").content == b"<b/>"
    assert states(scripted_node) == {"broken": "Shutdown", "good": "Started"}
    assert "line 1: ${Word} has no value" in scripted_node.ask("status")["assemblies"][0]["failure"]
    with pytest.raises(NoProvider):
        scripted_node.call("A", "<a/>")
    monkeypatch.setenv("Word", "back")
    scripted_node.ask("move", name="broken", action="start")
    assert scripted_node.call("A", "<a/>").content == b"back"


def test_two_assemblies_cannot_provide_one_endpoint(scripted_node):
    scripted_node.deploy_services(provides("A"), name="first")
    with pytest.raises(DescriptorError, match='A:main is already provided by "first"'):
        scripted_node.deploy_services(provides("A"), name="second")


def test_a_connection_maps_a_soft_name_and_goes_with_its_assembly(scripted_node, tmp_path):
    alias = 'service-name="my:Alias" endpoint-name="x"'
    soft = f'<consumes interface-name="my:I" {alias} link-type="soft"><s:output>out</s:output></consumes>'
    notices = scripted_node.deploy_services(provides("A", forward) + soft)
    assert "line 2: notice: nothing here provides Alias:x" in notices[0]
    received = scripted_node.record("Real")
    scripted_node.send("A", "<a/>")
    scripted_node.drain()
    assert not received
    to = '<provider service-name="my:Real" endpoint-name="stand-in"/>'
    wiring = archives.assembly(
        "wiring", {}, f"<connections><connection><consumer {alias}/>{to}</connection></connections>"
    )
    scripted_node.deploy(archives.write(tmp_path / "wiring.zip", wiring))
    scripted_node.drain()
    scripted_node.ask("undeploy", name="wiring")
    scripted_node.send("A", "<b/>")
    scripted_node.drain()
    assert texts(received) == ["<a/>"]


def test_a_source_that_fails_shows_as_down_and_recovers(scripted_node):
    def poll():
        if broken:
            raise Rejected("gone")
        return Poll(1)

    broken = True
    scripted_node.deploy_services(source("A", poll=poll))
    scripted_node.drain()
    assert "gone" in scripted_node.ask("endpoints")[0]["down"]["reason"]
    broken = False
    scripted_node.drain()
    assert scripted_node.ask("endpoints")[0]["down"] is None


def test_a_wsdl_must_describe_the_service(scripted_node):
    wsdl = """<definitions xmlns="http://schemas.xmlsoap.org/wsdl/" targetNamespace="urn:example">
        <portType name="A"/><service name="Other"/></definitions>"""
    with pytest.raises(DescriptorError, match=r"the WSDL has no service \{urn:example\}A, only: \{urn:example\}Other"):
        scripted_node.deploy_services(provides("A", xml="<s:wsdl>a.wsdl</s:wsdl>"), files={"a.wsdl": wsdl})


def test_an_operation_that_its_provider_lacks_is_refused(scripted_node):
    unit = provides("A", operations=["IN1", "IN2"]) + source("A", xml="<s:operation>my:IN5</s:operation>")
    with pytest.raises(DescriptorError, match='line 2: A:main has no operation "IN5"'):
        scripted_node.deploy_services(unit)
