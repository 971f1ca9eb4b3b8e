"""What `sidings run` does as it starts."""

import re
import shutil

import pytest

import archives
from processes import EXAMPLES
from servers import free_port, wait_until
from sidings.node.home import Home

FILE = "shop,order_id,sold_on,sku,product,quantity,unit_price,note\nlyon,1,2026-12-14,1,Toaster,1,4.99,\n"


def unit(site, folder, queue):
    """A unit named `in`, which takes files to a queue."""
    (site.folder / folder / "in").mkdir(parents=True, exist_ok=True)
    (site.folder / folder / "in/jbi.xml").write_text(
        archives.services(
            f"""<consumes interface-name="s:queue" service-name="s:queue" endpoint-name="{queue}"
            xmlns:f="urn:sidings:filetransfer"><f:folder>${{Drop}}</f:folder><f:quiet-time>0</f:quiet-time></consumes>"""
        )
    )
    return f"{folder}/in"


def deployed(site):
    status = site.json("status")
    return status["endpoints"][0]["endpoint"], status["assemblies"][0]["state"]


def test_a_restart_keeps_what_an_operator_did_until_the_source_changes(site):
    for folder in "ab":
        (site.folder / folder).mkdir()
    command = "run", "--once", unit(site, "old", "first"), "--set"
    site.run(*command, "Drop=a")
    site.run("deploy", unit(site, "new", "second"))
    site.run("stop", "in")
    assert "in keeps its version and state" in site.run(*command, "Drop=a", status=None).stderr
    assert deployed(site) == ("second", "Stopped")

    site.run(*command, "Drop=b", status=None)
    assert deployed(site) == ("second", "Stopped")
    site.run("start", "in")
    (site.folder / "b/day.csv").write_text(FILE)
    assert "1 taken in" in site.run(*command, "Drop=b").stdout

    site.run("stop", "in")
    unit(site, "old", "third")
    site.run(*command, "Drop=b")
    assert deployed(site) == ("third", "Started")
    site.run("rollback", "in")
    site.run(*command, "Drop=b")
    assert deployed(site) == ("second", "Started")
    site.run("undeploy", "in")
    site.run(*command, "Drop=b")
    assert deployed(site) == ("third", "Started")


def test_one_source_may_change_while_another_stays_stopped(site):
    (site.folder / "drop").mkdir()
    shutil.copytree(EXAMPLES / "shop", site.folder / "shop")
    values = "--set", "DropInDirectory=drop", "--set", "DatabaseUrl=sqlite:///shops.db"
    site.run("run", "--once", "shop", EXAMPLES / "central", *values)
    site.run("shutdown", "central")
    (site.folder / "shop/notes.txt").write_text("changed")
    log = site.run("run", "--once", "shop", EXAMPLES / "central", *values, status=None).stderr
    assert ("shop is deployed" in log, "central is deployed" in log) == (True, False)
    misspelt = site.run("run", "--once", "shop", EXAMPLES / "central", *values, "--set", "DateOdrer=DMY", status=2)
    assert "no descriptor has this placeholder" in misspelt.stderr


def test_a_node_waits_for_its_store_and_can_be_stopped_meanwhile(site):
    site.environment["SIDINGS_STORE"] = f"postgresql://sidings:hunter2@127.0.0.1:{free_port()}/store"
    node = site.start(wait=False)
    wait_until(lambda: "The node waits" in node.log or node.process.poll() is not None)
    assert "The store is not available" in site.run("run", "--once", status=1).stderr
    assert node.process.poll() is None
    assert (node.stop(), "hunter2" in node.log) == (0, False)


def test_a_node_that_waits_for_its_store_outlasts_a_run_from_cron(site):
    site.environment["SIDINGS_STORE"] = f"postgresql://sidings@127.0.0.1:{free_port()}/store"
    node, lock = site.start(wait=False), Home(site.home).lock
    wait_until(lambda: "The node waits" in node.log or node.process.poll() is not None)
    wait_until(lambda: lock.acquire(mode="once"))
    wait_until(lambda: "Another node" in node.log)
    lock.release()
    assert node.stop() == 0


def test_a_node_starts_when_its_store_comes(site, postgresql):
    name = postgresql.engine.url.database + "_late"
    site.environment["SIDINGS_STORE"] = postgresql.url.replace(postgresql.engine.url.database, name)
    node = site.start(wait=False)
    wait_until(lambda: "The node waits" in node.log or node.process.poll() is not None)
    postgresql.run(f"CREATE DATABASE {name}")
    try:
        assert node.wait_until_ready().stop() == 0
    finally:
        postgresql.run(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.mark.parametrize("missed", ["once", "all"])
def test_once_ends_though_a_timer_outruns_its_flow(site, missed):
    (site.folder / "slow").mkdir()
    (site.folder / "slow/work.py").write_text("import time\ndef work(exchange, step):\n    time.sleep(0.11)\n")
    (site.folder / "slow/jbi.xml").write_text(
        archives.services(
            """<provides interface-name="my:A" service-name="my:A" endpoint-name="main" xmlns:p="urn:sidings:python">
            <p:function>work:work</p:function></provides>"""
        )
    )
    (site.folder / "timer.xml").write_text(
        archives.services(
            f"""<consumes interface-name="my:A" service-name="my:A" xmlns:t="urn:sidings:timer">
            <t:interval>100ms</t:interval><t:missed>{missed}</t:missed></consumes>"""
        )
    )
    for _ in ("sets the timer", "sends what is due"):
        node = site.start("--once", "slow", "timer.xml", wait=False)
        assert node.process.wait(60) == 0, node.log
    assert bool(re.search(r"\b2 taken in", node.log)) == (missed == "once"), node.log
