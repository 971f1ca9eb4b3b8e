import json

import pytest

from scripted import provides
from servers import PARIS
from sidings.api import Address, Message, Offer, Outage, Output, Rejected
from sidings.bus import intake
from sidings.deployment.refusals import WrongUsage
from sidings.testing import Harness

HOUR = 3600


@pytest.fixture(autouse=True)
def _paris(set_time_zone):
    """The fake clock starts on 5 January 2026 at 13:00 there."""
    set_time_zone(PARIS)


def load(exchange, step):
    if exchange.message.content == b"bad":
        raise Rejected("line 2: not a number")
    if exchange.message.content == b"later":
        raise Outage("the database is down")
    step.note("3 rows")


def drop(node, site, name="day.csv", content=b"good"):
    offer = Offer("", Message(content), origin=site, subject=name)
    [id] = intake.accept(node.node.bus, "folder", "test", [(offer, Output("", Address("{urn:example}Load")))])
    node.drain()
    return id


def states(node, **arguments):
    return {each["site"]: each["state"] for each in node.ask("files", **arguments)["sites"]}


@pytest.fixture
def central(scripted_node):
    scripted_node.deploy_services(provides("Load", load))
    return scripted_node


def test_each_site_has_the_state_of_its_worst_file(any_node):
    any_node.deploy_services(provides("Load", load))
    drop(any_node, "lyon")
    drop(any_node, "nice", "a.csv")
    any_node.clock.jump(1)
    drop(any_node, "nice", "b.csv", b"bad")
    drop(any_node, "paris", content=b"later")

    found = any_node.ask("files", sites=["lyon", "metz"])

    assert found["day"] == "2026-01-05"
    assert [
        (site["site"], site["state"], [(each["name"], each["state"], each["summary"]) for each in site["files"]])
        for site in found["sites"]
    ] == [
        ("lyon", "loaded", [("day.csv", "loaded", "3 rows")]),
        ("metz", "absent", []),
        ("nice", "held", [("a.csv", "loaded", "3 rows"), ("b.csv", "held", "line 2: not a number")]),
        ("paris", "waiting", [("day.csv", "waiting", "the database is down")]),
    ]


def test_a_corrected_file_is_loaded_and_a_discarded_one_is_absent(central):
    corrected, discarded = drop(central, "lyon", content=b"bad"), drop(central, "nice", content=b"bad")
    central.ask("retry", ids=[corrected], content=b"good")
    central.ask("discard", ids=[discarded])
    central.drain()
    assert states(central) == {"lyon": "loaded", "nice": "absent"}


def test_whoever_sent_before_is_expected(central):
    drop(central, "lyon")
    central.clock.jump(24 * HOUR)
    drop(central, "nice")
    assert states(central) == {"lyon": "absent", "nice": "loaded"}
    assert states(central, day="2026-01-05") == {"lyon": "loaded"}


@pytest.mark.parametrize(
    ("hours_on", "cut_off", "day"),
    [
        (10.9, "", "2026-01-05"),
        (11, "", "2026-01-06"),
        (14.9, "04:00", "2026-01-05"),
        (15, "4:00", "2026-01-06"),
        (9.4, "22:30", "2026-01-05"),
        (9.5, "22:30", "2026-01-06"),
    ],
)
def test_the_cut_off_ends_the_day(central, hours_on, cut_off, day):
    central.clock.jump(hours_on * HOUR)
    drop(central, "lyon")
    assert central.ask("files", cut_off=cut_off)["day"] == day
    for each in ("2026-01-05", "2026-01-06"):
        expected = "loaded" if each == day else "absent"
        assert states(central, day=each, cut_off=cut_off, sites=["lyon"]) == {"lyon": expected}


def test_the_settings_give_the_sites_and_the_cut_off(tmp_path):
    with Harness(tmp_path, expected_sites="lyon, Le Mans", cut_off="12:30") as node:
        assert node.ask("files")["day"] == "2026-01-06"
        assert states(node) == {"lyon": "absent", "Le Mans": "absent"}


@pytest.mark.parametrize("arguments", [{"day": "14/12/2026"}, {"day": "0001-01-01"}, {"cut_off": "25:00"}])
def test_a_wrong_day_or_time_is_refused(node, arguments):
    with pytest.raises(WrongUsage, match="will not do"):
        node.ask("files", **arguments)


def test_the_exit_status_says_whether_all_is_loaded(site, with_scripted):
    assert "no site is known" in site.run("files", status=1).stderr
    with Harness(site.home) as node:
        node.deploy_services(provides("Load", load))
        drop(node, "lyon")
        node.ask("undeploy", name="unit")
    assert "1 site, 1 loaded." in site.run("files", "--day", "2026-01-05").stdout
    done = site.run("files", "--day", "2026-01-05", "--sites", "lyon,nice", "--missing", "--json", status=1)
    assert json.loads(done.stdout)["sites"] == [{"site": "nice", "state": "absent", "files": [], "note": ""}]
