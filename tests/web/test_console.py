"""Reaching the console: signing in and out, bad lines, proxies and other sites."""

import json
import signal
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from aiohttp import web
from selenium.webdriver import Keys

from link.virtual_hosts import virtual_host
from processes import EXAMPLES, Site
from servers import wait_until
from sidings.web.site import serve_admin
from web.operating import attached, hold_file, sales
from web.proxy import ReverseProxy

pytestmark = pytest.mark.xdist_group("browsers")


MARKUP = "<img src=x id=injected><b>bold"


def test_a_used_link_fails_and_the_token_signs_in(console, node):
    code = node.ask("sign_in_code")["code"]
    console.open(f"sign-in/{code}")
    console.sees("Nothing is deployed")
    console.click("Sign out")
    console.sees("Sign in", "h1")
    console.open(f"sign-in/{code}")
    console.sees("That link was used")
    console.press(node.node.home.token(), Keys.ENTER)
    console.sees("Nothing is deployed")
    assert node.node.home.token() not in console.run("return JSON.stringify(localStorage) + location.href")
    assert console.driver.get_cookies() == []


def test_a_page_on_another_port_can_neither_act_nor_frame(console, node):
    id, _ = hold_file(node, b"a")

    async def page(request):
        return web.Response(text=f'<iframe src="{console.url}/"></iframe>', content_type="text/html")

    console.driver.get(node.node.http.route("127.0.0.1:0", "/page", page))
    ask = "fetch(arguments[0], {method: 'POST', mode: 'no-cors', credentials: 'include', body: '{\"all\": true}'})"
    console.run(f"return {ask}.catch(() => null).then(() => null)", f"{console.url}/api/discard")
    assert [each["id"] for each in node.held()] == [id]
    assert console.run("return localStorage.length") == 0
    console.driver.switch_to.frame(0)
    assert console.texts(".brand") == []
    console.driver.switch_to.default_content()
    console.driver.get_log("browser")


def test_markup_stays_text(console, node):
    id, _ = hold_file(node, f"</textarea>{MARKUP}".encode(), name=MARKUP, cause=MARKUP)
    for page, landmark in [("files", "td"), ("held", "td"), (f"held/{id}", "textarea"), (f"trace/{id}", ".what")]:
        console.open(page)
        console.find(landmark)
        console.sees(MARKUP, "main")
        assert console.texts("#injected") == []
        if landmark == "textarea":
            console.find("textarea").send_keys("!")
            console.click("Retry with changes")
            console.sees(MARKUP, "dialog ins")
            assert console.texts("#injected") == []
            console.click("Cancel", "dialog")
            console.click("Undo changes")


def test_a_bad_link_is_named_even_if_an_old_session_is_remembered(console):
    console.run("localStorage.setItem('sidings-session', 'of an earlier run')")
    console.open("sign-in/cut")
    console.sees("That link was used, has lapsed or is cut short")


def test_a_sign_out_over_a_cut_line_ends_the_session_once_it_can(browser, line):
    key = browser.run("return localStorage.getItem('sidings-session')")
    line.is_cut = True
    browser.click("Sign out")
    browser.sees("it has yet to end the session")
    assert browser.run("return localStorage.length") == 0
    line.is_cut = False
    browser.sees("The node has ended the session.")
    with pytest.raises(HTTPError) as refusal:
        urlopen(Request(f"{line.url}/api/status", b"{}", {"Authorization": f"Session {key}"}))
    assert json.load(refusal.value) == {"error": "The session has ended."}


def test_a_frozen_node_turns_the_page_grey_until_it_is_back(browser, site):
    running = site.start()
    browser.driver.get(site.run("console").stdout.strip())
    browser.sees("Nothing is deployed")
    running.process.send_signal(signal.SIGSTOP)
    # The page gives a request up after 30 s. It must speak well before that.
    wait_until(lambda: "The node does not answer" in browser.text("#offline"), 20)
    running.process.send_signal(signal.SIGCONT)
    browser.lists("#offline", [""])


def test_a_file_is_corrected_behind_a_tls_proxy(browser, node, tmp_path):
    id, received = hold_file(node, b"a\n4.9.9\n", "a\n4.9.9\n")
    with ReverseProxy(url := serve_admin(node.admin), "/sidings", tmp_path) as proxy:
        browser.url = proxy.url
        browser.open(f"held/{id}")
        browser.find("#secret").send_keys(f"{url}/#/sign-in/{node.ask('sign_in_code')['code']}", Keys.ENTER)
        browser.retype_fault("5")
        browser.send_changes()
        browser.sees("Retried, and done")
        assert (attached(received), browser.run("return location.protocol")) == (b"a\n5\n", "https:")


def test_files_trace_and_sites_follow_a_file_over_the_link(browser, sqlite, tmp_path):
    with (
        virtual_host() as broker,
        Site(tmp_path / "central", SIDINGS_LINK=broker.url, SIDINGS_NODE="central") as central,
        Site(tmp_path / "lille", SIDINGS_LINK=broker.url, SIDINGS_NODE="lille") as shop,
    ):
        central.environment["SIDINGS_EXPECTED_SITES"] = "lille,metz"
        at_central = central.start(EXAMPLES / "central", f"--set=DatabaseUrl={sqlite.url}")
        (shop.folder / "drop").mkdir()
        (shop.folder / "drop/day.csv").write_text(sales("Pot,1,4.9.9"))
        at_the_shop = shop.start(EXAMPLES / "shop", "--set=DropInDirectory=drop")
        for each, running, states in [(shop, at_the_shop, ["sent"]), (central, at_central, ["held", "absent"])]:
            browser.url = running.admin_url
            browser.driver.get(each.run("console").stdout.strip())
            browser.click("Files")
            browser.lists("tbody .badge", states)
        browser.click("day.csv")
        browser.lists(".timeline .badge", ["taken in", "accepted", "held", "held"])
        browser.click("Open it to correct, retry or discard")
        browser.retype_fault("4.99")
        browser.send_changes()
        browser.sees("Retried, and done")
        browser.open("files?search=lille")
        browser.sees("1 row loaded", "tbody")
        browser.click("Sites")
        browser.lists("tbody .badge", ["unheard", "running"])
