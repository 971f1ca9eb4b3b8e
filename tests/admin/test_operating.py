"""What a node needs to run for a year: metrics, logs, spans, alerts, retention, a full disk, backups and upgrades."""

import json
import shutil
import subprocess
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.request import Request, urlopen

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

import servers
from processes import EXAMPLES
from scripted import forward, output, provides, source
from servers import wait_until
from sidings.api import Message, Offer, Outage, Rejected
from sidings.store import tables, upgrade
from sidings.store.database import StoreError
from sidings.testing import Harness
from sidings.web.site import serve_admin

SALES = "shop,order_id,sold_on,sku,product,quantity,unit_price,note\n" + "{0},1,2026-12-14,1,Toaster,1,4.99,\n" * 3000


def picky(exchange, step):
    if exchange.message.content == b"bad":
        raise Rejected("It is <bad>\x07.")
    if exchange.message.content == b"down":
        raise Outage("No answer.")


def test_metrics_give_throughput_latency_backlog_held_and_down(scripted_node):
    scripted_node.deploy_services(provides("A", picky, workers=1))
    for content in ("good", "good", "bad", "down"):
        scripted_node.send("A", content)
    scripted_node.clock.advance(30)
    token = {"Authorization": f"Bearer {scripted_node.node.home.token()}"}
    text = urlopen(Request(f"{serve_admin(scripted_node.admin)}/metrics", headers=token)).read().decode()
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    values = {(each.name.removeprefix("sidings_"), *each.labels.values()): each.value for each in samples}
    assert all(each.name.startswith("sidings_") for each in samples)
    assert (values["steps_total", "A:main", "done"], values["latency_seconds_count", "A:main"]) == (2, 3)
    assert (values["waiting", "A:main"], values["oldest_waiting_seconds", "A:main"]) == (1, 30)
    assert (values["held",], values["down", "A:main"]) == (1, 1)


def test_the_log_can_be_json_with_the_flow_and_holds_no_password(site):
    (site.folder / "a.csv").write_text(SALES.format("lyon"))
    (site.folder / "b.csv").write_text("nonsense")
    values = "--set", "DropInDirectory=.", "--set", "DatabaseUrl=sqlite:///shops.db"
    log = site.run("run", "--once", "--log", "json", EXAMPLES / "shop", EXAMPLES / "central", *values, status=1).stderr
    [warning] = [line for line in map(json.loads, log.splitlines()) if line["level"] == "warning"]
    assert warning["flow"] == site.json("failed")[0]["flow"]
    site.run("retry", "--all")
    nowhere = f"DatabaseUrl=postgresql://shop:hunter2@127.0.0.1:{servers.free_port()}/shops"
    said = site.run("run", "--once", "--set", nowhere, status=1)
    assert "is down" in said.stderr
    assert "hunter2" not in said.stderr + said.stdout + site.run("trace", "b.csv").stdout


def test_steps_become_spans_of_the_callers_trace(with_scripted, tmp_path):
    spans = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            spans.extend(span for each in request.resource_spans for scope in each.scope_spans for span in scope.spans)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        with Harness(tmp_path, traces=f"http://127.0.0.1:{collector.server_port}") as node:
            node.deploy_services(provides("A", forward) + provides("B", picky) + output("B"))
            node.send("A", Message(b"bad", properties={"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"}))
            node.drain()
        collector.shutdown()
    first, second = spans
    assert [(each.name, each.trace_id.hex(), each.status.code) for each in spans] == [
        ("A:main", "ab" * 16, 0),
        ("B:main", "ab" * 16, 2),
    ]
    assert (first.parent_span_id.hex(), second.parent_span_id) == ("cd" * 8, first.span_id)


def test_held_exchanges_and_lasting_outages_are_each_alerted_once(with_scripted, tmp_path):
    alerts = []

    def refuse(exchange, step):
        alerts.append([exchange.message.xml.findtext(name) for name in ("kind", "about", "reason")])
        raise Rejected("An alert that is held must not raise another.")

    def pass_time(seconds):
        node.clock.advance(seconds)
        node.node.do_chores()
        node.drain()

    with Harness(tmp_path, alerts="Pager") as node:
        node.deploy_services(provides("A", picky, workers=1))
        node.send("A", "bad")
        pass_time(5)
        assert 'no service "Pager"' in node.ask("status")["problems"][0]
        node.deploy_services(provides("Pager", refuse), name="pager")
        pass_time(5)
        node.restart()
        node.send("A", "down")
        pass_time(30)
        assert alerts == [["held", "A:main", "It is <bad> ."]]
        pass_time(60)
        pass_time(60)
        assert alerts[1:] == [["down", "A:main", "No answer."]]


def test_the_journal_and_keys_are_pruned_by_age_and_undelivered_work_never(any_node):
    contexts = []
    any_node.deploy_services(source("A", built=lambda own: contexts.append(own.context)))
    contexts[0].accept(*(Offer(f"key {n}", Message(), subject="old.csv") for n in range(6000)))
    for days, kept in ((29, True), (2, False)):
        any_node.clock.advance(timedelta(days=days).total_seconds())
        any_node.node.do_chores()
        assert bool(any_node.ask("trace", name="old.csv")) == kept
    assert any_node.node.store.database.read("SELECT count(*) FROM sidings_accepted") == [(0,)]
    assert any_node.ask("status")["waiting"] == 6000


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=12m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("a small disk can be mounted only by root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk):
    with pytest.raises(OSError, match="No space"), (disk / "filler").open("ab", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))


@pytest.mark.parametrize("least_free_mb", ["4", "0"])
def test_a_full_disk_pauses_the_sources_and_loses_nothing(site, small_disk, sqlite, least_free_mb):
    (drop := site.folder / "drop").mkdir()
    site.environment |= {"SIDINGS_HOME": str(small_disk / "home"), "SIDINGS_LEAST_FREE_MB": least_free_mb}
    node = site.start(
        EXAMPLES / "shop", EXAMPLES / "central", "--set", "DropInDirectory=drop", "--set", f"DatabaseUrl={sqlite.url}"
    )
    fill(small_disk)
    (drop / "large.csv").write_text(SALES.format("lyon"))
    (drop / "small.csv").write_text(SALES.format("nice")[:95])
    wait_until(lambda: any(each["down"] or each["warnings"] for each in site.json("endpoints")))
    assert ("MB free" in node.log) == (least_free_mb == "4")
    (small_disk / "filler").unlink()
    wait_until(lambda: sqlite.count("commands") == 3001 and not any(drop.iterdir()))
    assert (node.stop(), site.json("failed"), sqlite.count("commands")) == (0, [], 3001)


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_backup_of_a_running_node_restores_without_loading_a_file_twice(site, sqlite, kind):
    with servers.new_database(kind, site.folder) as store:
        site.environment |= {"SIDINGS_STORE": store.url} if kind == "postgresql" else {}
        node = site.start(EXAMPLES / "central", "--set", f"DatabaseUrl={sqlite.url}")
        site.run("pause", "CommandsCollectorService")
        for shop in ("lyon", "nice"):
            (site.folder / f"{shop}.csv").write_text(SALES.format(shop))
            site.run(
                "send",
                "CommandsCollectorService",
                "--operation",
                "executeJobOnly",
                "--attach",
                f"{shop}.csv",
                input="<executeJobOnly/>",
            )
        site.run("backup", "saved")
        site.run("resume", "CommandsCollectorService")
        wait_until(lambda: sqlite.count("commands") == 6000)
        node.stop()
        # As if the second file had not been loaded when the node was lost.
        sqlite.run("DELETE FROM commands WHERE shop = 'nice'")
        sqlite.run("DELETE FROM sidings_receipts WHERE name = 'nice.csv'")

        shutil.rmtree(site.home)
        (site.folder / "saved").rename(site.home)
        if kind == "postgresql":
            subprocess.run(["pg_restore", "--clean", "--dbname", store.url, site.home / "store.dump"], check=True)
        site.run("resume", "CommandsCollectorService")
        assert "2 done, 0 held" in site.run("run", "--once").stdout
        assert sqlite.run("SELECT shop, count(*) FROM commands GROUP BY shop") == [("lyon", 3000), ("nice", 3000)]


@pytest.fixture
def next_format(tmp_path, monkeypatch):
    def release(body):
        migrations = shutil.copytree(upgrade.MIGRATIONS, tmp_path / f"migrations{len(body)}")
        script = f'from alembic import op\nrevision, down_revision = "9000", "{current}"\ndef upgrade():\n    {body}\n'
        (migrations / "versions/9000.py").write_text(script)
        monkeypatch.setattr(upgrade, "MIGRATIONS", migrations)
        monkeypatch.setattr(tables, "REVISION", "9000")

    current = tables.REVISION
    return release


def test_an_upgrade_is_all_or_nothing_and_comes_after_a_backup(any_node, next_format, tmp_path):
    any_node.send("{urn:example}A", "<kept/>")
    store, is_shared = any_node.node.configuration.store, any_node.node.store.database.shared
    current = tables.REVISION
    add = "op.execute('ALTER TABLE sidings_exchanges ADD COLUMN added INTEGER')"
    next_format(f"{add}; 1 / 0")
    if is_shared:
        with pytest.raises(StoreError, match="older nodes use it: test"):
            Harness(tmp_path / "newer", store=store)
    with pytest.raises(ZeroDivisionError):
        any_node.restart()
    (upgrade.MIGRATIONS / "versions/9000.py").unlink()
    next_format(add)
    any_node.restart()
    assert any_node.node.store.database.read("SELECT added FROM sidings_exchanges") == [(None,)]
    if is_shared:
        assert any_node.node.store.database.read(f"SELECT count(*) FROM sidings_exchanges_format_{current}") == [(1,)]
    else:
        assert servers.Database("sqlite", store.replace(".db", f"-format-{current}.db")).count("sidings_exchanges") == 1


def test_a_silent_site_is_alerted_and_one_that_reports_is_not(tmp_path):
    heard = "2026-01-05T10:00:00.000+00:00"
    sites = [{"name": "lyon", "heard": heard, "silent": True}, {"name": "nice", "heard": heard, "silent": False}]
    with Harness(tmp_path, alerts="Pager") as node:
        received = node.record("Pager")
        node.node.reports["sites"] = lambda: sites
        node.node.do_chores()
        node.drain()
        alerts = [each.message.xml for each in received]
    assert [(each.findtext("kind"), each.findtext("about")) for each in alerts] == [("silent", "lyon")]
