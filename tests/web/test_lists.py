"""Searching the console's lists, and acting on many rows."""

from datetime import UTC, datetime

import pytest
from selenium.webdriver import ActionChains, Keys

from processes import EXAMPLES
from scripted import provides
from sidings.api import Message, Offer, Rejected
from web.operating import accept, hold, in_both_browsers

pytestmark = pytest.mark.xdist_group("browsers")


@in_both_browsers
def test_thousands_are_paged_searched_retried_and_discarded(console, node):
    node.deploy_services(provides("Load", lambda exchange, step: None))
    causes = ["Wrong date"] * 1600 + ["Wrong price"] * 400
    accept(node, [Offer("", Message(), origin=f"s{n}", subject=f"{n}.csv", refusal=c) for n, c in enumerate(causes)])
    console.open("files")
    console.click("Next")
    console.sees("51 to 100 of 2,000")
    assert console.run("return scrollY") == 0
    assert len(console.texts("tbody tr")) == 50
    console.open("held")
    console.sees("Select all 2,000")
    console.find("input[type=search]").send_keys("date")
    console.click("Select all 1,600")
    console.click("Discard")
    [late] = accept(node, [Offer("", Message(), refusal="Wrong date, and held after the choice")])
    console.click("Discard", "dialog")
    console.sees("Discarded 1,600 messages.")
    console.find("input[type=search]").send_keys(Keys.BACKSPACE * 4, "price")
    console.click("Select all 400")
    console.click("Retry")
    console.sees("Retried 400 messages: 400 done.")
    assert [each["id"] for each in node.held()] == [late]


def test_only_what_is_shown_is_discarded_on_a_slow_line(browser, line, node):
    hold(node, *(f"caen-{n:02}.csv" for n in range(1, 10)))
    browser.open("held")
    select_all = browser.control("Select all 9")
    with line.stalling("failed_page"):
        browser.search("caen 02")
        ActionChains(browser.driver).click(select_all).perform()
        assert "Discard" not in browser.text("main")
    browser.click("Select all 1")
    browser.click("Discard")
    browser.sees('Discard 1 message that matches "caen 02"?\n\ncaen-02.csv', "dialog")
    browser.click("Discard", "dialog")
    browser.sees("Discarded 1 message.")
    assert len(node.held()) == 8


def test_a_retry_from_the_list_tells_what_became_of_each(console, node):
    def load(exchange, step):
        if exchange.message.environment["File/Name"] != "good.csv":
            raise Rejected("Still wrong.")

    node.deploy_services(provides("Load", load))
    hold(node, "good.csv", "a.csv", "b.csv")
    console.open("held")
    console.click("Select all 3")
    console.click("Retry")
    console.sees("Retried 3 messages: 1 done, 2 held again.")
    console.click("Files")
    console.lists("#notice div", [])


def test_back_keeps_the_search_and_the_selection(console, node):
    hold(node, "Nîmes.csv", "caen.csv")
    console.open("held")
    console.search("NIMES")
    console.click("Select all 1")
    console.click("Nîmes.csv")
    console.sees("Download")
    console.driver.back()
    console.sees("1 selected")
    assert console.driver.current_url.endswith("#/held?search=NIMES")
    assert (console.find("input[type=search]").get_property("value"), console.texts("a.name")) == (
        "NIMES",
        ["Nîmes.csv"],
    )


@in_both_browsers
def test_every_page_searches_in_the_same_way(console, node):
    node.deploy(EXAMPLES / "resequence")
    site = {"version": "0.1.0", "heard": datetime.now(UTC).isoformat(), "waiting": 0, "held": 0, "down": []}
    names = ["Nîmes-2026", "Nîmes-2025", "Lille-2026"]
    node.node.reports["sites"] = lambda: [site | {"name": name, "silent": False} for name in names]
    hold(node, *names)
    for name in names:
        node.put("RESEQ.IN", f"<doc><grp>{name}</grp><seq>2</seq><endFlag>false</endFlag></doc>")
    node.drain()
    for page in ("held", "files", "sites", "groups", "trace"):
        console.open(page)
        console.sees(page.capitalize(), "[aria-current]")
        console.search("2026 nimes")
        console.soon(lambda: [name for name in names if name in console.text(".results:not([inert])")] == names[:1])


def test_trace_pages_through_all_flows_and_finds_the_start_of_an_id(console, node):
    hold(node, *(f"lille-{n}.csv" for n in range(21)))
    console.open("trace?search=LILLE")
    console.sees("1 to 20 of 21")
    console.click("Next")
    console.lists("section h2", ["lille-0.csv from test"])
    console.search(console.text("section code")[:20])
    console.soon(lambda: "21" not in console.text(".pager") and not console.texts("[inert]"))
    assert console.texts("section h2") == ["lille-0.csv from test"]


def test_a_bad_day_keeps_the_controls(console):
    console.open("files?day=never")
    console.sees('"never" will not do as the day')
    console.click("Today")
    console.sees("Files of Monday")


def test_a_group_is_closed_only_if_it_is_the_one_that_was_shown(console, node):
    def put(number, is_last=False):
        node.put(
            "RESEQ.IN", f"<doc><grp>order-7</grp><seq>{number}</seq><endFlag>{str(is_last).lower()}</endFlag></doc>"
        )
        node.drain()

    node.deploy(EXAMPLES / "resequence")
    put(1, is_last=True)
    console.click("Groups")
    console.click("Close")
    console.sees("will be held, since the output expire is not wired", "dialog")
    put(0)
    put(2)
    console.click("Close it", "dialog")
    console.sees("Did not close order-7")
    node.ask("move", name="resequence", action="shutdown")
    console.sees("The groups of resequence are kept")
    assert "No group is open" not in console.text("main")
    node.ask("move", name="resequence", action="start")
    console.click("Close")
    console.click("Close it", "dialog")
    console.sees("No group is open")
    assert len(node.held()) == 1
