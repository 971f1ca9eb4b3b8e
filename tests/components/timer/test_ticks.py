import time
from datetime import UTC, datetime

import pytest

from servers import wait_until
from sidings.api import DescriptorError, Outage
from sidings.testing import Harness

NOON = datetime(2026, 1, 5, 12, tzinfo=UTC)


def deploy(node, **settings):
    names = {name.replace("_", "-"): value for name, value in settings.items()}
    xml = "".join(f"<timer:{name}><![CDATA[{value}]]></timer:{name}>" for name, value in names.items())
    return node.deploy_services(f'<consumes interface-name="my:Next" service-name="my:Next">{xml}</consumes>')


def due(received):
    return [(datetime.fromisoformat(each.message.environment["Timer/Due"]) - NOON).total_seconds() for each in received]


@pytest.fixture
def received(node):
    return node.record("Next")


def test_each_tick_of_an_interval_begins_a_flow(node, received):
    deploy(node, interval="10s", content="<poll/>")
    node.clock.advance(35)
    assert due(received) == [10, 20, 30]
    assert {each.message.content for each in received} == {b"<poll/>"}
    assert len({each.flow for each in received}) == 3


def test_cron_runs_in_its_zone(node, received):
    deploy(node, cron="0 14 * * *", time_zone="Europe/Paris")
    node.clock.advance(2 * 86400)
    assert due(received) == [3600, 90000]


def test_restarts_and_redeploys_neither_move_nor_double_a_tick(node, received):
    deploy(node, interval="10s")
    node.clock.advance(6)
    node.restart()
    deploy(node, interval="10s", content="<new/>")
    node.clock.advance(15)
    assert due(received) == [10, 20]
    assert received[0].message.content == b"<new/>"


@pytest.mark.parametrize(
    ("missed", "expected"), [("once", [60, 660]), ("skip", [660]), ("all", list(range(60, 661, 60)))]
)
@pytest.mark.parametrize("schedule", [{"interval": "1min"}, {"cron": "* * * * *"}], ids=["interval", "cron"])
def test_missed_ticks_follow_the_rule(node, received, schedule, missed, expected):
    deploy(node, **schedule, missed=missed)
    node.drain()
    node.restart(down_for=630)
    node.clock.advance(40)
    assert due(received) == expected


def test_a_timer_replaced_while_it_has_ticks_to_make_up_drops_its_old_schedule(node, received):
    deploy(node, interval="10s", missed="all", content="<old/>")
    node.drain()
    node.ask("move", name="unit", action="stop")
    node.clock.advance(100)
    assert received == []
    deploy(node, interval="25s", missed="all", content="<new/>")
    node.clock.advance(60)
    assert due(received) == [125, 150]
    assert {each.message.content for each in received} == {b"<new/>"}


def test_a_timer_replaced_just_after_it_starts_to_catch_up_ticks_no_more_on_the_old_settings(node, received):
    deploy(node, interval="10s", missed="all", content="<old/>")
    node.drain()
    node.restart(down_for=100)
    deploy(node, interval="25s", content="<new/>")
    node.drain()
    assert due(received) == list(range(10, 101, 10))[: len(received)]
    received.clear()
    node.clock.advance(60)
    assert due(received) == [125, 150]
    assert {each.message.content for each in received} == {b"<new/>"}


def test_ticks_wait_in_order_for_a_target_that_is_down(node):
    def reply(exchange):
        if node.clock.time() < NOON.timestamp() + 35:
            raise Outage("down")

    received = node.record("Next", reply)
    deploy(node, interval="10s")
    node.clock.advance(55)
    assert due(received) == [10, 20, 30, 40, 50]


def test_one_of_two_nodes_ticks_and_the_other_takes_over(tmp_path, postgresql):
    with Harness(tmp_path / "b", live=True, node="b", store=postgresql.url) as second:
        with Harness(tmp_path / "a", live=True, node="a", store=postgresql.url) as first:
            here, there = first.record("Next"), second.record("Next")
            deploy(first, interval="100ms", missed="all")
            wait_until(lambda: second.node.sources and len(here) + len(there) >= 5)
        before = len(there)
        wait_until(lambda: len(there) >= before + 5)
    times = sorted(due(here + there))
    assert [round(each - times[0], 3) for each in times] == [n / 10 for n in range(len(times))]


def test_run_once_delivers_a_tick_that_is_due(site):
    with Harness(site.home) as earlier:
        earlier.clock.jump(time.time() - earlier.clock.time() - 3 * 3600)
        deploy(earlier, interval="2h")
        earlier.deploy_services(
            """<provides interface-name="my:Next" service-name="my:Next" endpoint-name="main">
              <python:function>count:tick</python:function>
            </provides>""",
            files={"count.py": "def tick(exchange, step): print('ticked')"},
            name="next",
        )
        earlier.drain()
    assert [site.run("run", "--once").stdout.count("ticked") for _ in range(2)] == [1, 0]


@pytest.mark.parametrize(("version", "cdk"), [("1", "5"), ("1.0", "4.0")])
def test_a_petals_unit(node, received, version, cdk):
    node.deploy_services(
        f"""<consumes interface-name="my:Next" service-name="my:Next"
              xmlns:cdk="http://petals.ow2.org/components/extensions/version-{cdk}"
              xmlns:q="http://petals.ow2.org/components/quartz/version-{version}">
          <cdk:operation>my:wake</cdk:operation><cdk:mep>InOnly</cdk:mep>
          <q:cron-expression>0/20 * * * * ?</q:cron-expression>
          <q:content>
            <![CDATA[ <?xml version="1.0" encoding="ISO-8859-1"?> <wake>café</wake> ]]>
          </q:content>
        </consumes>"""
    )
    node.clock.advance(45)
    assert [(each.operation, each.message.xml.text) for each in received] == [("wake", "café")] * 2


def test_a_schedule_in_the_past_gives_a_notice(node, received):
    assert "never ticks" in " ".join(deploy(node, cron="0 15 10 * * ? 2005"))
    node.clock.advance(2 * 86400)
    assert received == []


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"content": "<a/>"}, 'either "interval" or "cron"'),
        ({"interval": "1s", "cron": "* * * * *"}, 'either "interval" or "cron"'),
        ({"interval": "0"}, "10ms or longer"),
        ({"interval": "1s", "time_zone": "UTC"}, 'goes with "cron"'),
        ({"cron": "* * * * *", "time_zone": "Europe"}, "such as Europe/Paris"),
        ({"interval": "1s", "content": "wake up"}, "must be application/xml"),
        ({"interval": "1s", "content": "{", "media_type": "application/json"}, "Not usable as JSON"),
    ],
)
def test_wrong_settings_are_refused(node, settings, cause):
    with pytest.raises(DescriptorError, match=cause):
        deploy(node, **settings)


@pytest.mark.parametrize("schedule", [{"interval": "1h"}, {"cron": "0 * * * *"}])
def test_ticks_go_on_after_a_start_with_the_clock_a_year_ahead(node, received, schedule):
    deploy(node, **schedule)
    for wrong_by in (365 * 86400, -365 * 86400):
        node.drain()
        node.restart(down_for=wrong_by)
    node.clock.advance(3 * 3600)
    assert due(received) == [3600, 7200, 10800]
