"""What the overview says, and how the pages fit a screen."""

import threading
from datetime import UTC, datetime

import pytest
from selenium.webdriver import Keys

from processes import EXAMPLES
from scripted import forward, output, provides, source
from sidings.api import Outage
from sidings.testing import Harness
from sidings.web.site import serve_admin
from web.operating import hold, hold_file

pytestmark = pytest.mark.xdist_group("browsers")


def test_the_overview_follows_the_node_and_keeps_the_focus(console, node):
    def down(exchange, step):
        raise Outage("The database refuses connections.")

    node.deploy_services(provides("Load", forward) + output("Store"), name="front")
    node.deploy_services(provides("Store", down) + output("Load") + output("Audit", "audit"), name="back")
    console.open("again")
    console.sees("All is well")
    assert (console.texts(".box strong"), len(console.texts(".diagram path"))) == (["Load", "Store", "Audit"], 3)
    console.tab_to("scripted in back")
    node.send("Load", "<a/>")
    console.sees("The database refuses connections.", ".verdict")
    assert "1 done" in console.text(".box")
    assert "1 waiting" in console.driver.switch_to.active_element.text
    console.press(Keys.ENTER)
    console.click("Pause", "dialog")
    console.sees("Store:main is paused", ".verdict")


def test_absent_and_silent_sites_are_named_and_every_page_fits_a_phone(console, node):
    node.deploy(EXAMPLES / "resequence")
    heard = datetime.now(UTC).isoformat()
    site = {"version": "0.1.0", "heard": heard, "waiting": 0, "held": 0, "down": []}
    sites = [site | {"name": f"s{n}", "silent": n == 900} for n in range(1000)]
    sites[7]["down"] = ["shop/drop-in"]
    node.node.reports["sites"] = lambda: sites
    [early] = hold(node, "early.csv", origin="lyon")
    node.ask("discard", ids=[early])
    node.clock.jump(2 * 86400)
    console.sign_in(node)
    id, _ = hold_file(node, b"x" * 500, name="long" * 40)
    node.drain()
    console.open("again")
    console.sees("Nothing loaded from 1 site on")
    assert console.texts(".verdict li p")[1:] == ["lyon", "s900", "s7", "lyon"]
    pages = {
        "sites": "s900",
        "": "Needs attention",
        "files": "Absent",
        "held": "Select all",
        f"held/{id}": "Download",
        f"trace/{id}": "Open it",
        "assemblies": "Undeploy",
    }
    with console.at_width(340):
        for page, text in pages.items():
            console.open(page)
            console.sees(text, "main")
            assert console.run("return document.documentElement.scrollWidth") <= 340, page
        assert len(set(console.run("return [...document.querySelectorAll('nav a')].map((a) => a.offsetTop)"))) == 1


def test_a_queue_that_nothing_reads_is_named_and_has_its_arrows(console, node):
    node.deploy(EXAMPLES / "resequence")
    node.put("RESEQ.IN", "<doc><grp>a</grp><seq>0</seq><endFlag>true</endFlag></doc>")
    node.drain()
    node.ask("move", name="resequence", action="stop")
    node.put("RESEQ.IN", "<doc/>")
    node.clock.jump(3 * 3600)
    console.sees("1 waiting on the queue RESEQ.OUT, up to 3 h", ".verdict")
    assert len(console.texts(".diagram path")) == len(console.texts(".box")) - 1 == 4


def test_a_long_flow_fits_the_page(console, node):
    for n in range(9):
        node.deploy_services(provides(f"S{n}") + output(f"S{n + 1}"), name=f"a{n}")
    with console.at_width(1280):
        console.soon(lambda: len(console.texts(".box")) == 10)
        assert console.run("const it = document.querySelector('.diagram'); return it.scrollWidth <= it.clientWidth")


def test_what_waits_for_a_paused_source_is_counted(console, node):
    node.deploy_services(source("A", admin_operations=["backlog"], administer=lambda *_: 3))
    node.ask("pause", endpoint=node.ask("endpoints")[0]["name"])
    console.sees("3 not taken in", ".verdict")


def test_a_new_node_misses_no_site_before_it_was_there(browser, with_scripted, tmp_path):
    with Harness(tmp_path / "new", expected_sites="lyon, metz") as node:
        node.deploy_services(provides("Load"))
        hold(node, "a.csv", origin="lyon")
        browser.url = serve_admin(node.admin)
        browser.sign_in(node)
        assert browser.texts(".verdict li a") == ["a.csv", "1 site yet to send today"]
        assert browser.texts(".verdict li p")[-1] == "metz"
        for day, text in [("04", "no record of this day"), ("06", "has not begun")]:
            browser.open(f"files?day=2026-01-{day}")
            browser.sees(text)


def test_a_step_that_hangs_is_shown_with_its_age(console, node):
    began, released = threading.Event(), threading.Event()
    node.deploy_services(provides("Load", lambda exchange, step: began.set() or released.wait()))
    node.send("Load", "<a/>")
    try:
        began.wait()
        node.clock.jump(3 * 3600)
        console.sees("Load:main is stuck: a step has made no progress for 3 h", ".verdict.bad")
    finally:
        released.set()
    console.sees("All is well")
