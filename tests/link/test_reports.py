"""What central knows of the sites."""

import shutil

import pytest

from link.linked import LOAD, MIB, after_each_publish, content_of, drop, offer, status
from scripted import provides
from servers import wait_until
from sidings.api import Outage, OutcomeUnknown
from sidings.deployment.refusals import Refused, WrongUsage
from sidings.link import reporter, transfers
from sidings.link.parts import Parts
from sidings.link.publisher import Publisher


def sites(node):
    node.drain()
    return {each["name"]: each for each in status(node)["sites"]}


def test_central_shows_each_sites_state_and_its_silence(start):
    def fail(exchange, step):
        raise Outage("The till is off.")

    central, shop = start("central", live=False), start("lyon")
    offer(central)
    shop.deploy_services(provides("Till", fail) + provides("Bin"))
    for service in ("Till", "Till", "Bin"):
        shop.send(service, "a")

    wait_until(
        lambda: [(each["waiting"], each["held"], len(each["down"])) for each in sites(central).values()] == [(2, 1, 1)]
    )
    lyon = sites(central)["lyon"]
    assert (lyon["version"], lyon["silent"]) == (status(shop)["node"]["version"], False)
    assert lyon["down"] == ["Till:main: The till is off."]
    note = "At the site: 2 waiting; 1 held; Till:main: The till is off."
    assert central.ask("files")["sites"] == [{"site": "lyon", "state": "absent", "files": [], "note": note}]
    assert not central.ask("files", day="2026-01-01")["sites"]
    shop.close()
    central.drain()
    central.clock.jump(200)
    assert status(central)["sites"][0]["silent"]
    assert "silent since" in central.ask("files")["sites"][0]["note"]

    central.ask("site_remove", name="lyon")
    assert not status(central)["sites"]
    with pytest.raises(WrongUsage, match="No site"):
        central.ask("site_remove", name="lyon")


@pytest.mark.parametrize("copied", [False, True])
def test_two_nodes_with_one_name_are_reported_and_a_restart_is_not(start, monkeypatch, tmp_path, copied):
    monkeypatch.setattr(reporter, "REPORT_SECONDS", 0)
    central = start("central")
    offer(central)
    for _ in range(3):
        shop = start("lyon")
        heard = wait_until(lambda: sites(central).get("lyon"))["heard"]
        wait_until(lambda heard=heard: sites(central)["lyon"]["heard"] != heard)
        shop.close()
    assert not status(central)["link"]["problems"]

    if copied:
        shutil.copytree(tmp_path / "lyon", tmp_path / "other")
    start("lyon")
    start("lyon", "other")
    [problem] = wait_until(lambda: status(central)["link"]["problems"])
    assert problem.startswith("Two nodes are named lyon")


def test_a_copy_that_runs_in_turn_with_its_original_is_reported_and_a_restored_one_is_not(start, tmp_path):
    def run_once(home):
        with start("lyon", home, live=False) as shop:
            heard = sites(central).get("lyon")
            central.clock.jump(1)
            shop.node.do_chores()
            wait_until(lambda: sites(central).get("lyon") != heard)

    central = start("central", live=False)
    offer(central)
    run_once("first")
    for copy in ("restored", "again"):
        shutil.copytree(tmp_path / "first", tmp_path / copy)
    for home in ("first", "first", "restored", "restored", "again", "again"):
        run_once(home)
    assert not status(central)["link"]["problems"]

    run_once("restored")
    [problem] = status(central)["link"]["problems"]
    assert problem.startswith("Two nodes are named lyon")


def test_a_file_counts_for_the_day_on_which_the_shop_took_it(start, proxy):
    proxy.down()
    shop, central = start("lyon", live=False, link=proxy.url), start("central", live=False)
    offer(central)
    day = central.ask("files")["day"]
    drop(shop)
    shop.drain()
    central.clock.jump(2 * 86400)
    proxy.restore()
    shop.clock.advance(1)

    wait_until(lambda: central.drain() or central.ask("trace", name="day.csv"))
    central.drain()
    assert [each["state"] for each in central.ask("files", day=day)["sites"]] == ["loaded"]
    assert [each["state"] for each in central.ask("files")["sites"]] == ["absent"]
    [at_the_shop] = shop.ask("files")["sites"]
    assert (at_the_shop["state"], at_the_shop["files"][0]["summary"]) == ("sent", "day.csv sent over the link")


def test_a_file_that_stops_halfway_is_shown_and_kept(start, proxy, monkeypatch):
    publish = Publisher.publish
    after_each_publish(monkeypatch, lambda _: proxy.down())
    central, shop = start("central", live=False), start("lyon", link=proxy.url)
    received = offer(central)
    drop(shop, "big.csv", bytes(5 * MIB))
    wait_until(lambda: central.drain() or list(Parts(central.node.bus).arriving()))
    shop.close()
    central.drain()
    assert not status(central)["link"]["problems"]

    with pytest.raises(Refused, match="in the middle of a file"):
        central.ask("site_remove", name="lyon")

    central.clock.jump(90 * 86400)
    central.node.do_chores()
    [problem] = status(central)["link"]["problems"]
    assert "big.csv from lyon stopped at part 1 of 6" in problem
    assert central.ask("site_remove", name="lyon") == {"unfinished": ["big.csv"]}
    assert not status(central)["link"]["problems"]

    monkeypatch.setattr(Publisher, "publish", publish)
    monkeypatch.setattr(transfers, "RESUME_SECONDS", 0)
    proxy.restore()
    start("lyon", link=proxy.url)
    [exchange] = wait_until(lambda: central.drain() or received)
    assert content_of(exchange) == bytes(5 * MIB)


def test_the_parts_of_a_call_that_was_given_up_are_not_kept(start, proxy, monkeypatch):
    after_each_publish(monkeypatch, lambda _: proxy.down())
    central, shop = start("central", live=False), start("lyon", live=False, link=proxy.url)
    offer(central)
    with pytest.raises(OutcomeUnknown):
        shop.call(LOAD.service, bytes(2 * MIB))
    wait_until(lambda: central.drain() or list(Parts(central.node.bus).arriving()))
    central.clock.jump(600)
    central.node.do_chores()
    assert not list(Parts(central.node.bus).arriving())


def test_a_site_whose_assembly_is_stopped_is_not_shown_as_well(start):
    central, shop = start("central", live=False), start("lyon")
    offer(central)
    shop.deploy_services(provides("Till"))
    shop.ask("move", name="unit", action="stop")
    wait_until(lambda: [each["down"] for each in sites(central).values()] == [["unit is not started"]])
    assert [each["state"] for each in central.ask("sites_page")["rows"]] == ["down"]
