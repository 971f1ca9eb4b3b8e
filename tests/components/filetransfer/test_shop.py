"""From a shop's folder to the central table: repeated names, crashes, bursts and shared inboxes."""

import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from processes import EXAMPLES, Site
from servers import wait_until
from sidings.testing import Harness

HEADER = "shop,order_id,sold_on,sku,product,quantity,unit_price,note\n"

# The real command, killed for real just after the nth call of one method.
KILLED_AFTER = """
import os, pkgutil, signal, sys
from sidings.cli import main

owner, method, calls = pkgutil.resolve_name(sys.argv[1]), sys.argv[2], iter(range(int(sys.argv[3]) - 1, -1, -1))
real = getattr(owner, method)

def fatal(*arguments, **options):
    result = real(*arguments, **options)
    if next(calls) == 0:
        os.kill(os.getpid(), signal.SIGKILL)
    return result

setattr(owner, method, fatal)
del sys.argv[1:4]
main()
"""


def sales(order, quantity=1):
    return f"{HEADER}lyon,{order},2026-12-14,00123,Toaster,{quantity},4.99,\n".encode()


def orders(database):
    return sorted(int(order) for (order,) in database.run("SELECT order_id FROM commands"))


@pytest.fixture
def quick_shop(tmp_path):
    """The example's unit, with a short quiet time."""
    descriptor = (EXAMPLES / "shop" / "drop-in" / "jbi.xml").read_text()
    (tmp_path / "quick").mkdir()
    (tmp_path / "quick" / "jbi.xml").write_text(descriptor.replace("quiet-time>2<", "quiet-time>50ms<"))
    return tmp_path / "quick"


def test_one_name_again_and_again(inbox, sqlite):
    inbox.node.deploy(EXAMPLES / "central", DatabaseUrl=sqlite.url)
    inbox.node.deploy(EXAMPLES / "shop", DropInDirectory=inbox.path)
    versions = [sales(1, quantity="many"), sales(1), sales(1), sales(2)]
    for content in versions:
        inbox.drop("sales.csv", content)
        inbox.wait()
    assert orders(sqlite) == [1, 2]
    bad, repeat = (held["reason"] for held in inbox.node.held())
    assert "many" in bad
    assert "duplicate" in repeat
    assert sorted(file.read_bytes() for file in inbox.archived) == sorted(versions)


def test_the_petals_unit_feeds_central(inbox, sqlite, shared):
    inbox.node.deploy(EXAMPLES / "central", DatabaseUrl=sqlite.url)
    inbox.node.deploy(shared / "shops" / "petals-shop-jbi.xml", DropInDirectory=inbox.path)
    inbox.drop("SALES.CSV", sales(7))
    inbox.drop("~$SALES.CSV", b"lock")
    inbox.wait()
    assert (orders(sqlite), inbox.left, inbox.node.held()) == ([7], ["~$SALES.CSV"], [])


@pytest.mark.parametrize(
    ("owner", "method", "calls"),
    [
        ("sidings_components.filetransfer.claims:Claim", "take", 2),
        ("sidings.deployment.context:EndpointContext", "accept", 1),
        ("sidings_components.filetransfer.archive:Archive", "_move", 2),
    ],
    ids=["claimed", "accepted", "half-archived"],
)
def test_after_a_kill_each_file_loads_once(tmp_path, quick_shop, sqlite, owner, method, calls):
    (folder := tmp_path / "in").mkdir()
    for order in range(4):
        (folder / f"{order}.csv").write_bytes(sales(order))
    site = Site(tmp_path / "site", DropInDirectory=str(folder), DatabaseUrl=sqlite.url)
    command = [sys.executable, "-c", KILLED_AFTER, owner, method, str(calls), "run", "--once"]
    killed = subprocess.run([*command, quick_shop, EXAMPLES / "central"], cwd=site.folder, env=site.environment)
    assert killed.returncode == -signal.SIGKILL
    assert list(folder.glob(".sidings-claim.*/*.csv"))
    site.run("run", "--once")
    assert orders(sqlite) == [0, 1, 2, 3]
    assert list(folder.iterdir()) == []
    assert len(list(site.home.glob("archive/*/*/*"))) == 4


def test_two_processes_on_one_inbox_give_each_file_one_owner(tmp_path, quick_shop, postgresql):
    (folder := tmp_path / "in").mkdir()
    values = {"DropInDirectory": str(folder), "DatabaseUrl": postgresql.url}
    # With two origins, the job would not catch a file that both took.
    with (
        Site(tmp_path / "one", SIDINGS_NODE="one", **values) as one,
        Site(tmp_path / "two", SIDINGS_NODE="two", **values) as two,
    ):
        nodes = [site.start(quick_shop, EXAMPLES / "central", wait=False) for site in (one, two)]
        for node in nodes:
            node.wait_until_ready()
        for order in range(500):
            (folder / f"{order}.csv").write_bytes(sales(order))
        wait_until(lambda: not list(folder.iterdir()) and postgresql.count("commands") >= 500)
        assert [node.stop() for node in nodes] == [0, 0]
    assert orders(postgresql) == list(range(500))
    assert len(list(tmp_path.glob("*/.sidings/archive/*/*/*"))) == 500


def test_nodes_that_share_a_store_take_each_file_once(tmp_path, postgresql):
    (folder := tmp_path / "in").mkdir()
    with (
        Harness(tmp_path / "one", live=True, node="one", store=postgresql.url) as one,
        Harness(tmp_path / "two", live=True, node="two", store=postgresql.url) as two,
    ):
        sent = [node.record("Next") for node in (one, two)]
        one.deploy_services(
            f"""<consumes interface-name="my:Next" service-name="my:Next">
              <filetransfer:folder>{folder}</filetransfer:folder>
              <filetransfer:quiet-time>50ms</filetransfer:quiet-time>
            </consumes>"""
        )
        wait_until(lambda: two.node.sources)
        for order in range(300):
            (folder / f"{order}.csv").write_bytes(sales(order))
        wait_until(lambda: not list(folder.iterdir()) and sum(map(len, sent)) >= 300)
    names = [exchange.message.environment["File/Name"] for exchange in sent[0] + sent[1]]
    assert sorted(names) == sorted(f"{order}.csv" for order in range(300))


def test_a_burst_of_20000_files_needs_few_open_files(inbox):
    inbox.watch()
    for number in range(20_000):
        inbox.drop(f"{number}.csv", b"%d" % number)
    highest = max(int(each.name) for each in Path("/dev/fd").iterdir())
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (highest + 32, limits[1]))
    try:
        inbox.wait()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert inbox.received == sorted((f"{number}.csv", b"%d" % number) for number in range(20_000))
    assert inbox.left == []
