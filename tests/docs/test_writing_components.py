"""Runs the components that docs/kit.md and docs/components.md show, as an outsider's."""

import re
import sqlite3
from contextlib import closing

import archives
from servers import ROOT
from sidings.api import JSON, Message

# Once, the step fails after the database has committed, as when the node is killed between the two commits.
FAILS_ONCE = """
from sidings.api import Outage
write, failures = Ledger.handle, [Outage("lost")]
def handle(self, exchange, step):
    write(self, exchange, step)
    if failures:
        raise failures.pop()
Ledger.handle = handle
"""


def shown(page, containing):
    blocks = re.findall(r"^```\w+\n(.*?)^```$", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.M | re.S)
    [block] = [each for each in blocks if containing in each]
    return block


def provides(service, settings):
    return (
        f'<provides interface-name="my:{service}" service-name="my:{service}" endpoint-name="a">{settings}</provides>'
    )


def install(node, folder, name, code):
    node.install(archives.write(folder / f"{name}.zip", archives.component(name, {"plugin.py": code})))


def test_receipts_write_once_though_the_step_runs_twice_and_wrong_data_is_held(node, tmp_path):
    with closing(sqlite3.connect(tmp_path / "books.db")) as books:
        books.execute("CREATE TABLE ledger (amount INTEGER NOT NULL)")
        install(node, tmp_path, "ledger", shown("kit.md", "class Ledger(") + FAILS_ONCE)
        node.deploy_services(provides("Ledger", f"<ledger:url>sqlite:///{tmp_path}/books.db</ledger:url>"))

        node.send("Ledger", Message(b'{"amount": 5}', JSON))
        node.drain()
        assert (books.execute("SELECT * FROM ledger").fetchall(), node.ask("status")["waiting"]) == ([(5,)], 1)

        for content in (b'{"amount": 5}', b'{"amount": null}'):
            node.send("Ledger", Message(content, JSON))
        node.clock.advance(60)
        assert books.execute("SELECT * FROM ledger").fetchall() == [(5,), (5,)]
        status = node.ask("status")
        assert (status["waiting"], status["held"]) == (0, 1)


def test_the_http_client_posts_a_message(node, tmp_path):
    node.deploy_services(
        '<consumes interface-name="my:Inbox" service-name="my:Inbox"><s:mep>InOut</s:mep>'
        "<http:path>/inbox</http:path></consumes>",
        name="server",
    )
    received = node.record("Inbox", lambda _: "<thanks/>")
    [url] = [url for each in node.node.endpoints for url in each.context.urls]
    install(node, tmp_path, "notifier", shown("kit.md", "class Notifier("))
    node.deploy_services(provides("Notify", f"<notifier:url>{url}</notifier:url>"))
    assert node.call("Notify", "<news/>").content == b"<thanks/>"
    assert received[0].message.content == b"<news/>"


def test_state_is_kept_and_a_package_adds_its_command(site):
    code, announced = shown("components.md", "class Counter("), shown("components.md", "<s:command")
    archives.pip_install(site.folder / "packages", "counter", code, announced)
    site.environment |= {"PYTHONPATH": str(site.folder / "packages"), "SIDINGS_NODE": "lyon"}
    site.run("deploy", archives.write(site.folder / "unit.zip", archives.greeting("counter", "Count")))
    for _ in range(2):
        site.run("send", "Count", "--mep", "RobustInOnly", input="<a/>")
    assert site.run("counts").stdout.split() == ["ORIGIN", "COUNT", "lyon", "2"]
