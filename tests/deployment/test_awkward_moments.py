"""Deployments and life cycles when something else is going on, or going wrong."""

import threading
from datetime import timedelta

import pytest

import archives
from scripted import output, provides, source, texts
from servers import wait_until
from sidings.api import Message, Offer, Outage, Pattern
from sidings.deployment.refusals import Refused
from sidings.descriptors.archives import pack
from sidings.store.database import StoreDown
from sidings.testing import Harness


def echo(exchange, step):
    step.reply(exchange.message)


def fail():
    raise OSError("in use")


@pytest.fixture
def assembly(tmp_path):
    def make(name, xml):
        return archives.write(tmp_path / "sa.zip", archives.assembly(name, {"u": ("scripted", archives.services(xml))}))

    return lambda name, xml: pack(make(name, xml))


@pytest.fixture
def hasty(with_scripted, tmp_path):
    with Harness(tmp_path / "home", patience=timedelta(seconds=0.05)) as node:
        yield node


def test_several_archives_go_in_together_or_not_at_all(scripted_node, assembly):
    with pytest.raises(Refused, match="in use"):
        scripted_node.ask("deploy", archives=[assembly("a", provides("A")), assembly("b", provides("B", open=fail))])
    assert scripted_node.ask("status")["assemblies"] == []
    assert scripted_node.node.home.read("values.json") == {"assemblies": {}}


def test_an_endpoint_moves_between_assemblies_on_every_node(with_scripted, postgresql, tmp_path, assembly):
    with Harness(tmp_path / "a", store=postgresql.url) as a, Harness(tmp_path / "b", store=postgresql.url) as b:
        a.ask("deploy", archives=[assembly("old", provides("E", echo) + provides("F", echo))])
        b.node.do_chores()
        a.ask("deploy", archives=[assembly("new", provides("E", echo)), assembly("old", provides("F", echo))])
        b.node.do_chores()
        assert [node.call("E", "x").content for node in (a, b)] == [b"x", b"x"]


def test_a_refused_deployment_keeps_nothing_waiting(hasty):
    go, began = threading.Event(), []
    hasty.deploy_services(provides("A", lambda e, _: began.append(e) or e.operation != "slow" or go.wait(30)))
    hasty.send("A", "", operation="slow")
    wait_until(lambda: began)
    with pytest.raises(Refused, match="Nothing changed"):
        hasty.deploy_services(provides("A"))
    hasty.send("A", "quick")
    hasty.call("A", "call", pattern=Pattern.ROBUST_IN_ONLY)
    wait_until(lambda: len(began) == 3)
    go.set()


def test_a_component_shuts_down_once_its_slow_step_has_committed(hasty):
    go, began = threading.Event(), []

    def slow(exchange, step):
        began.append(exchange)
        go.wait(30)
        step.send("out", exchange.message)

    hasty.deploy_services(provides("A", slow, stateful=True) + output("B"))
    received = hasty.record("B")
    hasty.send("A", "once")
    wait_until(lambda: began)
    with pytest.raises(Refused, match="still has steps running"):
        hasty.ask("move", name="scripted", action="shutdown")
    go.set()
    hasty.drain()
    hasty.node.do_chores()
    assert [each["state"] for each in hasty.ask("endpoints")] == ["Shutdown"]
    assert texts(received) == ["once"]


def test_an_undeploy_that_cannot_be_stored_is_undone(scripted_node, monkeypatch):
    def refuse(*_):
        raise StoreDown("The disk is full.")

    scripted_node.deploy_services(provides("A", echo))
    scripted_node.node.do_chores()
    with monkeypatch.context() as patch, pytest.raises(StoreDown):
        patch.setattr(scripted_node.node.store, "set_fact", refuse)
        scripted_node.ask("undeploy", name="unit")
    scripted_node.drain()
    scripted_node.node.do_chores()
    assert scripted_node.call("A", "x").content == b"x"


@pytest.mark.parametrize(("cause", "tries"), [(OSError(28, "No space left on device"), 4), (KeyError("typo"), 2)])
def test_an_assembly_that_failed_at_start_is_tried_again_if_the_cause_may_pass(scripted_node, caplog, cause, tries):
    def open_():
        opened.append(True)
        if len(opened) in (2, 3):
            raise cause

    opened = []
    scripted_node.deploy_services(provides("A", echo, open=open_))
    scripted_node.restart()
    for _ in range(6):
        scripted_node.clock.advance(5)
        scripted_node.node.do_chores()
    [assembly] = scripted_node.ask("status")["assemblies"]
    assert (len(opened), bool(assembly["failure"]), caplog.text.count("cannot run")) == (tries, tries == 2, 1)


def test_a_hot_upgrade_that_cannot_open_is_tried_once(node, tmp_path):
    tries = tmp_path / "tries"
    opens = f"    def open(self): open({str(tries)!r}, 'a', buffering=1).write('try\\n'); 1 / 0\n    def handle"
    node.install(archives.write(tmp_path / "c.zip", archives.greeter("greeter", "one")))
    node.deploy(archives.write(tmp_path / "a.zip", archives.greeting("greeter", "Hello")))
    broken = archives.greeter("greeter", "two") | {"plugin.py": archives.GREETER.replace("    def handle", opens)}
    archives.write(node.node.home.path / "deploy/greeter.zip", broken)
    for _ in range(4):
        node.node.do_chores()
    assert (tries.read_text(), node.call("Hello", "").content) == ("try\n", b"one")


def test_a_check_hook_that_raises_does_not_stop_the_node(node, tmp_path):
    plugin = archives.GREETER + "\n@hook\ndef sidings_check(endpoints):\n    raise KeyError('x')\n"
    node.install(archives.write(tmp_path / "c.zip", archives.greeter("greeter", "") | {"plugin.py": plugin}))
    archives.write(node.node.home.path / "deploy/a.zip", archives.greeting("greeter", "Hello"))
    node.restart()
    assert "KeyError" in node.ask("status")["problems"][0]


def test_a_paused_source_takes_nothing_in(scripted_node):
    contexts = []
    scripted_node.deploy_services(source("A", built=lambda own: contexts.append(own.context)))
    scripted_node.ask("pause", endpoint="unit")
    with pytest.raises(Outage, match="unit is paused"):
        contexts[0].accept(Offer("key", Message()))


def test_what_an_undeploy_left_behind_can_be_discarded(scripted_node):
    scripted_node.deploy_services(provides("A"))
    scripted_node.ask("pause", endpoint="A")
    id = scripted_node.send("A", "")
    with pytest.raises(Exception, match="Nothing waits in vain"):
        scripted_node.ask("discard_waiting", target="A")
    scripted_node.ask("undeploy", name="unit")
    assert scripted_node.ask("discard_waiting", target="A") == {"discarded": [id]}
    assert scripted_node.ask("trace", name=id)[0]["steps"][-1]["outcome"] == "discarded"
