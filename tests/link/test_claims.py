"""What a site says of its own message must not reach beyond that message."""

import pytest

from link.linked import drop, forge, offer
from servers import wait_until
from sidings.api import Rejected

FLOW = "5" * 32


def refuse_forged(exchange, step):
    if exchange.message.content == b"forged":
        raise Rejected("It is no good.")


def states(node):
    return {
        (site["site"], file["name"]): file["state"] for site in node.ask("files")["sites"] for file in site["files"]
    }


def naming(flow, how):
    traced = {"content": b"forged", "properties": {"traceparent": f"00-{flow}-{'1' * 16}-01"}}
    return {"flow": flow} if how == "flow" else {"message": traced}


@pytest.mark.parametrize("how", ["flow", "traceparent"])
def test_a_site_cannot_join_the_flow_of_another_file(start, broker, how):
    central = start("central")
    received = offer(central, handle=refuse_forged)
    drop(start("nice"))
    flow = wait_until(lambda: received)[0].flow
    for number, (site, subject) in enumerate([("lyon", "day.csv"), ("lyon", ""), ("nice", "other.csv")]):
        forge(broker, site=site, subject=subject, envelope={"id": str(number), **naming(flow, how)})
    wait_until(lambda: len(central.held()) == 3)
    wait_until(lambda: states(central)["nice", "day.csv"] != "waiting")
    assert states(central) == {
        ("nice", "day.csv"): "loaded",
        ("lyon", "day.csv"): "held",
        ("nice", "other.csv"): "held",
    }


def test_messages_that_arrive_together_share_a_flow_only_with_their_own_file(start, broker):
    central = start("central")
    received = offer(central)
    central.close()
    for number, site in enumerate(["nice", "lyon", "nice"]):
        forge(broker, site=site, subject="day.csv", envelope={"id": str(number), "flow": FLOW})
    start("central")
    wait_until(lambda: len(received) == 3)
    assert sorted((each.origin, each.flow == FLOW) for each in received) == [("lyon", False), *[("nice", True)] * 2]


@pytest.mark.parametrize("how", ["flow", "traceparent"])
def test_a_site_cannot_pass_its_message_off_as_an_alert(start, broker, how):
    def alerted():
        central.clock.jump(5)
        central.node.do_chores()
        central.drain()
        return alerts

    central = start("central", live=False, alerts="Alarm")
    alerts = central.record("Alarm")
    offer(central, handle=refuse_forged)
    forge(broker)
    [first] = wait_until(alerted, 10)

    forge(broker, envelope={"id": "2", **naming(first.flow, how)})
    forge(broker, envelope={"id": "3", **naming(first.flow[:-6] + "000000", how)})
    wait_until(lambda: len(alerted()) == 3, 10)


def test_the_environment_crosses_and_what_only_an_operator_may_say_does_not(start, broker):
    received = offer(start("central"))
    environment = {"File/Name": "day.csv", "File/Taken": "2026-12-14T20:05:11+00:00"}
    claims = {"confirmed": True, "only_new": True, "admin": True, "timer": "t"}
    forge(broker, envelope={"message": {"environment": environment}, **claims}, **claims)
    [exchange] = wait_until(lambda: received)
    assert exchange.message.environment == environment
    assert not any(getattr(exchange, name) for name in claims)
