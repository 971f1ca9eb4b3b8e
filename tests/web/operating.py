"""Short ways to act as an operator in a browser, and to give a node something to show."""

from contextlib import contextmanager, suppress

import pytest
from selenium.common import (
    ElementClickInterceptedException,
    NoSuchElementException,
    StaleElementReferenceException,
)
from selenium.webdriver import ActionChains, Keys

from processes import EXAMPLES
from scripted import provides
from servers import wait_until
from sidings.api import Address, Message, Offer, Output, Rejected
from sidings.bus import intake

HEADER = "shop,order_id,sold_on,sku,product,quantity,unit_price,note"
in_both_browsers = pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True)


class Browser:
    """Each method waits for what it needs."""

    def __init__(self, driver):
        self.driver = driver
        self.run = driver.execute_script
        self.url = ""

    def open(self, page=""):
        self.driver.get(f"{self.url}/#/{page}")

    def sign_in(self, node):
        self.open(f"sign-in/{node.ask('sign_in_code')['code']}")
        self.sees("Running for")

    def soon(self, attempt):
        def succeeds():
            with suppress(NoSuchElementException, StaleElementReferenceException, ElementClickInterceptedException):
                return attempt()

        try:
            return wait_until(succeeds, 30)
        except AssertionError:
            raise AssertionError(f"The page stayed as:\n{self.text('body')}") from None

    def find(self, selector):
        return self.soon(lambda: self.driver.find_element("css selector", selector))

    def text(self, selector):
        return self.run("return document.querySelector(arguments[0])?.innerText ?? ''", selector)

    def texts(self, selector):
        return self.run("return [...document.querySelectorAll(arguments[0])].map((each) => each.innerText)", selector)

    def sees(self, text, selector="body"):
        return self.soon(lambda: text in self.text(selector))

    def lists(self, selector, texts):
        self.soon(lambda: self.texts(selector) == texts)

    def control(self, text, within="*"):
        kinds = "self::a or self::button or self::label or self::option"
        path = f'//{within}//*[{kinds}][normalize-space() = "{text}"][not(ancestor::*[@inert])]'
        return self.soon(lambda: self.driver.find_element("xpath", path))

    def click(self, text, within="*"):
        self.soon(lambda: self.control(text, within).click() or True)

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def tab_to(self, text):
        self.sees(text)
        for _ in range(30):
            self.press(Keys.TAB)
            if text in self.driver.switch_to.active_element.text:
                return
        raise AssertionError(f"Tab never reached {text}")

    def search(self, text):
        self.run("arguments[0].focus(); arguments[0].select()", self.find("input[type=search]"))
        self.press(text)

    def retype_fault(self, text, number=1):
        self.run("scrollTo(0, 0)")
        self.find(f".reason li:nth-child({number}) .jump").click()
        self.press(text)

    def selected(self):
        return self.run(
            "const box = document.activeElement; return box.value.slice(box.selectionStart, box.selectionEnd)"
        )

    def send_changes(self):
        self.click("Retry with changes")
        self.click("Send and retry", "dialog")

    @contextmanager
    def at_width(self, width, height=800):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        try:
            yield
        finally:
            self.driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})

    def download_to(self, folder):
        self.driver.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(folder)})


def accept(node, offers):
    target = Output("", Address("{urn:example}Load"))
    return intake.accept(node.node.bus, "test", "test", [(offer, target) for offer in offers])


def hold(node, *names, origin="", reason="It is wrong."):
    return accept(
        node,
        [
            Offer("", Message(environment={"File/Name": each}), origin=origin, subject=each, refusal=reason)
            for each in names
        ],
    )


def hold_file(node, content, text="", encoding=None, name="a.csv", cause="It is not a number."):
    """Has a provider refuse it once, for the 4.9.9 in its `text`. Returns its id, and what the provider gets then."""
    refused, received = [], []
    lines = enumerate(text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1)
    places = [(line, each.index("4.9.9")) for line, each in lines if "4.9.9" in each]
    faults = [{"line": n, "column": "", "span": [[n, at], [n, at + 5]], "cause": cause} for n, at in places]

    def load(exchange, step):
        if not refused:
            refused.append(exchange)
            raise Rejected(cause, details={"faults": faults, "encoding": encoding} if faults else None)
        received.append(exchange)

    node.deploy_services(provides("Load", load))
    [id] = accept(node, [Offer("", Message(b"<load/>", attachments=(node.attach(name, content),)), subject=name)])
    node.drain()
    return id, received


def attached(received):
    with wait_until(lambda: received)[0].message.attachments[0].open() as stream:
        return stream.read()


def deploy_job(node, database):
    node.deploy(EXAMPLES / "central", DatabaseUrl=database.url)


def sales(*rows):
    """Each row is a product, a quantity and a price."""
    return "".join([f"{HEADER}\n", *(f"brest,{n},2026-12-14,00123,{row},\n" for n, row in enumerate(rows))])


def load_file(node, content, name="brest.csv"):
    """Gives a file to the job, and returns its id."""
    attachment = node.attach(name, content.encode() if isinstance(content, str) else content)
    message = Message(b"<executeJobOnly/>", environment={"File/Name": name}, attachments=(attachment,))
    job = Address("{http://petals.ow2.org/talend/}CommandsCollectorService")
    [id] = intake.accept(node.node.bus, "folder", "brest", [(Offer("", message, subject=name), Output("", job))])
    node.drain()
    return id
