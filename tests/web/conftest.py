import os
import shutil

import pytest
from selenium import webdriver

import servers
from sidings.web.site import serve_admin
from web import firefox as marionette
from web.operating import Browser
from web.proxy import ReverseProxy

FLAGS = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"


@pytest.fixture(scope="session")
def chromium():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        servers.unavailable("chromium and chromedriver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.accept_insecure_certs = True
    for flag in [*FLAGS.split(), "disable-sync", "window-size=1200,900", *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as started:
        yield started


@pytest.fixture(scope="session")
def firefox(tmp_path_factory):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        servers.unavailable("Firefox is not installed")
    with marionette.started(program, tmp_path_factory.mktemp("firefox")) as driver:
        yield driver


@pytest.fixture
def browser(request):
    """Chromium, unless the test is marked `in_both_browsers`."""
    name = getattr(request, "param", "chromium")
    driver = request.getfixturevalue(name)
    yield Browser(driver)
    logged = driver.get_log("browser") if name == "chromium" else []
    driver.execute_script("document.body.replaceChildren()")
    driver.get("about:blank")
    assert [each for each in logged if each["source"] != "network"] == []


@pytest.fixture
def console(browser, scripted_node):
    browser.url = serve_admin(scripted_node.admin)
    browser.sign_in(scripted_node)
    return browser


@pytest.fixture
def line(browser, scripted_node):
    """The proxy through which the browser is signed in."""
    with ReverseProxy(serve_admin(scripted_node.admin)) as proxy:
        browser.url = proxy.url
        browser.sign_in(scripted_node)
        yield proxy


@pytest.fixture
def node(with_scripted, node):
    return node
