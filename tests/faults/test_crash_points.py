"""Kills the real node on each side of every crash point, and checks that nothing is lost, doubled or reordered."""

import os
import random
import re
import signal
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import pytest

from faults import other_workloads as others
from faults import workloads
from faults.launching import NoAnswer, Victim
from faults.ledger import Ledger
from link.virtual_hosts import virtual_host
from processes import EXAMPLES
from servers import ROOT, wait_until

SEED = os.environ.get("CRASH_SEED", "1")

FIRST_START = {"the rename of a file in the home", "the commit of an operator's change"}
BUS = {"the commit of what a source took", "the commit of steps"}
TIMERS = {"the commit of due timers"}
FOLDER = {"the rename that claims a file", "the rename into the archive"}
ATTACHMENTS = {"the writing of an attachment"}
ROWS = {"the commit of rows with their receipt"}
SQL = {"the commit of SQL statements"}
BROKER = {"the acknowledgement to a broker", "the confirm from a broker"}
LINK_SENDS, LINK_TAKES = {"the confirm of what the link sent"}, {"the acknowledgement of what the link took"}
PRINTING = {"the acknowledgement of what a command printed"}
WRITING = {"the rename of a written file"}

# An example is killed at every point that it passes. The other workloads are there for the points given.
SCENARIOS = {
    "shop": (workloads.Shop, FIRST_START | BUS | FOLDER | ATTACHMENTS | ROWS),
    "shop with a store in PostgreSQL": (workloads.Shop, FIRST_START | BUS | FOLDER | ATTACHMENTS | ROWS),
    "invoices": (workloads.Invoices, FIRST_START | BUS | FOLDER | TIMERS),
    "invoices on RabbitMQ": (workloads.Invoices, FIRST_START | BUS | FOLDER | TIMERS | BROKER),
    "sequence": (workloads.Sequence, FIRST_START | BUS),
    "sequence on RabbitMQ": (workloads.Sequence, FIRST_START | BUS | BROKER),
    "resequence": (workloads.Resequence, FIRST_START | BUS),
    "resequence on RabbitMQ": (workloads.Resequence, FIRST_START | BUS | BROKER),
    "bulk-request": (workloads.BulkRequest, FIRST_START | BUS),
    "bulk-request on RabbitMQ": (workloads.BulkRequest, FIRST_START | BUS | BROKER),
    "records": (workloads.Records, FIRST_START | BUS | SQL),
    "records on RabbitMQ": (workloads.Records, FIRST_START | BUS | SQL | BROKER),
    "quote": (workloads.Quote, FIRST_START),
    "component": (workloads.Component, FIRST_START | BUS | WRITING),
    "folder to folder": (
        others.FolderToFolder,
        FOLDER | WRITING | {"the removal of a file that was copied to the archive"},
    ),
    "a blocked archive": (others.BlockedArchive, {"the rename that marks a file accepted"}),
    "replacing": (others.Replacing, {"the rename that replaces a file"}),
    "a failed fetch": (others.FailedFetch, {"the rename that puts a file back"}),
    "statements": (others.Statements, SQL),
    "rejected rows": (others.RejectedRows, ROWS | {"the rename of a file of rejected rows"}),
    "requests on RabbitMQ": (others.Requests, {"the confirm of a request"}),
}
OVER_THE_LINK = {
    "shop": FIRST_START | BUS | FOLDER | ATTACHMENTS | LINK_SENDS,
    "central": FIRST_START | BUS | ATTACHMENTS | ROWS | LINK_TAKES,
}


def sides(names):
    return {f"{side} {name}" for name in names for side in ("before", "after")}


def kill_at(points, node, assemblies, workload, **faults):
    """Each life ends at one of the points that are left, at its first pass or a later one. Returns those passed."""
    chance, passed = workload.chance, set()
    doom = {point: 1 if point in sides(FIRST_START) else chance.randint(1, 3) for point in sorted(points)}
    while doom:
        node.start("run", *assemblies, doom=doom, **faults)
        feed_until_death(node, workload, doom)
        assert node.status == -signal.SIGKILL and "Traceback" not in node.log, node.log
        [point] = node.points("killed")
        del doom[point]
        passed |= node.points("passed")
        assemblies = () if node.is_ready else assemblies
    node.start("run", *assemblies, doom={}, **faults)
    wait_until(lambda: node.is_ready or not node.is_alive)
    assert node.is_alive, node.log
    return passed


def feed_until_death(node, workload, doom):
    deadline, next_meal = time.monotonic() + 60, 0
    while node.is_alive:
        assert time.monotonic() < deadline, f"never hit: {sorted(doom)}\n{node.log[-3000:]}"
        if node.is_ready and time.monotonic() > next_meal:
            workload.feed()
            next_meal = time.monotonic() + 0.1
        time.sleep(0.01)


def faults_at_the_end(workload, *nodes):
    """The last work goes in behind any repeat that is still on its way."""

    def is_done():
        for node in nodes:
            node.retry_suspects()
        is_taken = workload.is_taken() and "lost" not in workload.faults()
        return is_taken and not any(node.ask("status")["waiting"] for node in nodes)

    workload.mend()
    workload.feed()
    with suppress(AssertionError, NoAnswer):
        wait_until(is_done, pause=0.05)
    held = [each["reason"] for node in nodes for each in node.ask("failed")]
    assert [reason for reason in held if not any(each in reason for each in workload.may_hold)] == []
    assert list(workload.inbox.iterdir()) == []
    return workload.faults()


@pytest.fixture
def workload(request, victim, sqlite, other_disk):
    name = request.param
    broker = request.getfixturevalue("rabbit") if "RabbitMQ" in name else None
    if "PostgreSQL" in name:
        victim.environment["SIDINGS_STORE"] = request.getfixturevalue("postgresql").url
    with workloads.echoing() as url:
        victim.environment |= {"BackendUrl": url, "Archive": str(other_disk)}
        yield SCENARIOS[name][0](victim, random.Random(f"{SEED} {name}"), sqlite, broker)
        victim.kill()


@pytest.mark.parametrize(
    ("workload", "points"),
    [(name, points) for name, (_, points) in SCENARIOS.items()],
    ids=SCENARIOS,
    indirect=["workload"],
)
def test_nothing_is_lost_doubled_or_reordered(workload, points, victim):
    passed = kill_at(sides(points), victim, workload.assemblies, workload)
    assert faults_at_the_end(workload, victim) == {}
    if workload.examples:
        assert passed | victim.points("passed") == sides(points)


def test_nothing_is_lost_or_doubled_over_the_link(launcher, victim, sqlite, tmp_path):
    with virtual_host() as broker, Victim(launcher, tmp_path / "central", DatabaseUrl=sqlite.url) as central:
        for node in (victim, central):
            node.environment |= {"SIDINGS_NODE": node.folder.name, "SIDINGS_LINK": broker.url}
        workload = workloads.LinkedShop(victim, random.Random(SEED), sqlite)
        kill_at(sides(FIRST_START), central, [EXAMPLES / "central"], workload)
        at_shop = kill_at(sides(OVER_THE_LINK["shop"]), victim, workload.assemblies, workload)
        central.kill()
        workload.feed(long_rows=5000)  # In several parts.
        at_central = kill_at(sides(OVER_THE_LINK["central"] - FIRST_START), central, [], workload)
        assert faults_at_the_end(workload, victim, central) == {}
        assert at_shop | victim.points("passed") == sides(OVER_THE_LINK["shop"])
        # All that central sends is its own report, which the next one replaces.
        assert at_central | central.points("passed") <= sides(OVER_THE_LINK["central"] | LINK_SENDS)
        victim.kill()


@pytest.mark.parametrize(
    ("workload", "safeguard", "point"),
    [
        ("shop", "receipts", "after the commit of rows with their receipt"),
        ("statements", "receipts", "after the commit of SQL statements"),
        ("sequence on RabbitMQ", "the drop of repeats", "before the acknowledgement to a broker"),
    ],
    indirect=["workload"],
)
def test_the_same_check_fails_without_a_safeguard(workload, safeguard, point, victim):
    kill_at({point}, victim, workload.assemblies, workload, without=safeguard)
    assert "doubled" in faults_at_the_end(workload, victim)


@pytest.mark.parametrize("point", sorted(sides(PRINTING)))
def test_a_command_prints_a_message_before_it_leaves_the_broker(point, victim, rabbit):
    rabbit.put(queue := rabbit.queue(), b"<a/>")
    assert victim.run("queue", "get", queue, "--broker", rabbit.url, doom={point: 1}) == -signal.SIGKILL
    assert "<a/>" in victim.log


def test_every_point_in_the_source_and_every_example_has_a_scenario():
    source = "".join(file.read_text() for part in ("container", "components") for file in (ROOT / part).rglob("*.py"))
    named = re.findall(r"(?<!def )\bcrash_point\(\s*(.*?)\s*\)", source, re.DOTALL)
    killed_at = PRINTING.union(*(points for _, points in SCENARIOS.values()), *OVER_THE_LINK.values())
    # The other workloads have test files of their own.
    others = [import_module(f"faults.{file.stem}") for file in Path(__file__).parent.glob("*_workloads.py")]
    killed_at = killed_at.union(*(getattr(each, "POINTS", ()) for each in others))
    assert set(named) == {f'"{name}"' for name in killed_at}
    examples = {name for kind, _ in SCENARIOS.values() for name in kind.examples}
    examples = examples.union(*(getattr(each, "EXAMPLES_RUN", ()) for each in others))
    assert examples >= {file.parent.name for file in EXAMPLES.glob("*/jbi.xml")}


@pytest.mark.parametrize(
    ("found", "confirmed", "unconfirmed"),
    [("ab", None, None), ("a", "lost", None), ("abb", "doubled", "doubled"), ("ba", "reordered", "reordered")],
)
def test_the_ledger_tells_each_fault(found, confirmed, unconfirmed):
    ledger = Ledger()
    with ledger.expecting({"confirmed": ["a", "b"]}):
        pass
    with ledger.expecting({"unconfirmed": ["a", "b"]}):
        raise NoAnswer
    faults = ledger.faults((key, item) for key in ledger.expected for item in found)
    how = {key: name for name, keys in faults.items() for key in keys}
    assert (how.get("confirmed"), how.get("unconfirmed")) == (confirmed, unconfirmed)
