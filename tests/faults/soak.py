"""Runs all examples together through kills and outages, then calmly, to see whether anything grows."""

import argparse
import math
import os
import random
import re
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, redirect_stdout, suppress
from functools import partial
from pathlib import Path

import file_servers
import mail_servers
from brokers import PrivateRabbit
from faults import growth, sql_workloads, workloads
from faults.launching import Launcher, NoAnswer, Victim
from faults.mail_workloads import MailToMail
from faults.mapping_workloads import Sales
from faults.private_postgresql import PrivatePostgresql
from faults.remote_workloads import RemoteToRemote
from faults.soak_replays import LostOnce
from servers import Database

AT_CENTRAL = ["Component", "Shop", "Invoices", "Sequence", "Resequence", "BulkRequest", "Records", "Quote"]
WITH_OWN_DATABASE = [Sales, sql_workloads.FollowedBriefly, sql_workloads.Marked, sql_workloads.Prices]
KEEP_SECONDS = 1
MOST_CLOCK_ERROR = 3 * 3600
PATIENCE = 180


class Soak:
    """Central has every example, on SQLite. A shop, whose store is in PostgreSQL, sends it files over the link."""

    def __init__(self, folder, seed, cleanup):
        self.chance, self.counts, self.faults = random.Random(seed), Counter(), []
        self.points = set()
        launcher = cleanup.enter_context(Launcher())
        (folder / "broker").mkdir()
        self.broker, self.server = PrivateRabbit(folder / "broker"), PrivatePostgresql(folder / "postgresql")
        cleanup.callback(self.broker.close)
        cleanup.callback(self.server.kill)
        self.server.start()
        self.broker.start()
        self.disk = folder / "disk"
        self.can_fill_disk = _mount_small_disk(self.disk, cleanup)
        self._clock = folder / "clock"
        self._clock.write_bytes(bytes(8))

        tables, store = self.server.new_database("tables"), self.server.new_database("store")
        both = {"SIDINGS_LINK": self.broker.url, "SIDINGS_LEAST_FREE_MB": "10"}
        own = {"SIDINGS_HOME": str(self.disk / "home"), "BackendUrl": cleanup.enter_context(workloads.echoing())}
        central = cleanup.enter_context(Victim(launcher, folder / "central", SIDINGS_NODE="central", **both, **own))
        shop = Victim(launcher, folder / "lyon", SIDINGS_NODE="lyon", SIDINGS_STORE=store.url, **both)
        self.stores = {central: Database("sqlite", f"sqlite:///{central.home}/store.db"), shop: store}
        cleanup.enter_context(shop)
        mail = cleanup.enter_context(mail_servers.dovecot()).account(), cleanup.enter_context(mail_servers.Smtp())
        self.workloads = [
            LostOnce(central, self.chance, Database("sqlite", f"sqlite:///{folder}/replayed.db?timeout=60")),
            *(
                kind(central, self.chance, self.server.new_database(kind.__name__.lower()))
                for kind in WITH_OWN_DATABASE
            ),
            MailToMail(central, self.chance, tables, *mail, move_to="Done"),
            RemoteToRemote(central, self.chance, tables, cleanup.enter_context(file_servers.started("sftp"))),
            # These come last, since each workload sets the placeholders for the broker and the database.
            *(getattr(workloads, name)(central, self.chance, tables, self.broker) for name in AT_CENTRAL),
        ]
        self.workloads.append(workloads.LinkedShop(shop, self.chance, tables))
        for node in self.stores:
            assemblies = [path for each in self.workloads if each.node is node for path in each.assemblies]
            assert node.run("deploy", *assemblies) == 0, node.log
        # A queue that the broker was killed in making can need an operator, so all are made before the storm.
        self._restart()
        self.workloads[-1].feed()
        self._settle()
        for node in self.stores:
            node.kill()

    def storm(self, kills, minutes):
        """It ends after so many kills or minutes. A fifth of it falls in outages."""
        outages = [self._without_broker, self._without_database, *[self._with_full_disk] * self.can_fill_disk]
        outages *= max(kills // 250, 1)
        began = time.monotonic()

        def kill_until(number):
            share = number / len(outages)
            self._kill_until(share * kills, began + share * minutes * 60)

        for number, outage in enumerate(outages, 1):
            kill_until(number - 0.2)
            outage(partial(kill_until, number))
            _say(f"{self.counts['kills']:,} kills")
        self._set_clock(MOST_CLOCK_ERROR)
        self._restart()
        self._settle()

    def calm(self, rounds, stretches):
        """Equal stretches with no kill. The first lets caches and pools fill."""
        for node in self.stores:
            node.environment |= {f"SIDINGS_KEEP_{each}": f"{KEEP_SECONDS}s" for each in ("JOURNAL", "KEYS")}
        self._restart(tells_heap=True, constants={"sidings.node.upkeep._PRUNE_EVERY": KEEP_SECONDS})
        samples = {node: [] for node in self.stores}
        for _ in range(stretches):
            for _ in range(rounds):
                for workload in self.workloads:
                    workload.feed_without_trace()
                assert _wait(lambda: all(node.ask("status")["waiting"] < 20 for node in self.stores)), "work is stuck"
            self._settle()
            for node, store in self.stores.items():
                if not _wait(lambda store=store: growth.is_pruned(store), 30):
                    self.faults.append(f"{node.folder.name}: the journal and the keys are not pruned")
                samples[node].append(growth.measure(node, store))
                _say(f"{node.folder.name}: {samples[node][-1]}")
        for node, series in samples.items():
            self._note_tracebacks(node)
            for name in series[0]:
                print(f"{node.folder.name}, {name}: {', '.join(f'{each[name]:,}' for each in series)}")
            self.faults += [
                f"{node.folder.name}: {name} grew" for name in growth.what_grew(*series[len(series) // 2 - 1 :])
            ]

    def report(self):
        """Prints what has happened so far. Returns the faults."""
        found = list(self.faults)
        self.counts["crash points killed at"] = len(self.points)
        for name, number in self.counts.items():
            print(f"{name}: {number:,}")
        for workload in self.workloads:
            ledger, faults = workload.ledger, workload.faults()
            # A record that must be gone is a result too.
            items = sum(len(items) or 1 for key, items in ledger.expected.items() if key not in ledger.unconfirmed)
            wrong = ", ".join(f"{len(faults.get(how, ()))} {how}" for how in ("lost", "doubled", "reordered"))
            print(f"{type(workload).__name__}: {items:,} results due; {wrong}")
            if not items:
                found.append(f"{type(workload).__name__}: the node took none of its work")
            found += [f"{type(workload).__name__}: {how}: {keys[:10]}" for how, keys in faults.items()]
        if not self.can_fill_disk:
            print("The full disk was left out: it needs the right to mount a tmpfs.")
        print("\n".join(found) or "No fault.")
        return found

    def _kill_until(self, total, end):
        """Each life ends at a crash point or at a random moment of its work, whichever comes first."""
        time_left, deadline = {}, time.monotonic() + PATIENCE
        at_least = min(self.counts["kills"] + 1, total)
        while self.counts["kills"] < (total if time.monotonic() < end else at_least):
            assert time.monotonic() < deadline, "no node has become ready"
            for node in self.stores:
                if node.is_alive and node.is_ready:
                    # The shop starts faster, and would get most of the kills.
                    longest = 0.6 if node.folder.name == "central" else 3
                    # A few lives are long enough for SFTP and exports.
                    longest = 5 if self.counts["kills"] % 10 == 9 else longest
                    if time.monotonic() > time_left.setdefault(node.pid, self._within(longest)):
                        node.kill()
                if not node.is_alive:
                    if self._count_death(node):
                        deadline = time.monotonic() + PATIENCE
                    node.start("run", clock=self._clock, doom={"any": self.chance.randint(1, 200)})
                    self._disturb()
            if self.workloads[0].node.is_ready and self.counts["calls"] < 2 * self.counts["kills"]:
                self.counts["calls"] += 1
                self.chance.choice(self._feedable(needs_node=True)).feed()
            time.sleep(0.02)

    def _feedable(self, *, needs_node):
        possible = [each for each in self.workloads if self.server.is_running or not each.needs_database]
        return [each for each in possible if each.needs_node == needs_node]

    def _within(self, seconds):
        return time.monotonic() + self.chance.uniform(0, seconds)

    def _disturb(self):
        for workload in self.chance.sample(self._feedable(needs_node=False), 3):
            workload.feed()
        if self.chance.random() < 0.1 or not self.counts["clock jumps"]:
            self.counts["clock jumps"] += 1
            self._set_clock(self.chance.randint(-MOST_CLOCK_ERROR, MOST_CLOCK_ERROR))

    def _count_death(self, node):
        self._note_tracebacks(node)
        if node.status == -signal.SIGKILL:
            self.points |= node.points("killed")
            self.counts.update(["kills", *["kills at a crash point"] * bool(node.points("killed"))])
            return True
        if node.status:
            self.counts[f"starts refused ({re.sub(r'[0-9]+', 'N', node.log.splitlines()[-1])[:70]})"] += 1
            # Or a node that cannot start would spin, and leave the other no time.
            time.sleep(0.3)
        return False

    def _note_tracebacks(self, node):
        if "Traceback" in node.log:
            self.faults.append(f"a traceback at {node.folder.name}: {node.log.partition('Traceback')[2][:3000]}")

    def _without_broker(self, go_on):
        self.counts["broker kills"] += 1
        self.broker.kill()
        go_on()
        self.broker.start()

    def _without_database(self, go_on):
        self.counts["database kills"] += 1
        self.server.kill()
        go_on()
        self.server.start()

    def _with_full_disk(self, go_on):
        self.counts["full disks"] += 1
        with (self.disk / "filler").open("wb", buffering=0) as filler, suppress(OSError):
            for _ in range(shutil.disk_usage(self.disk).total // 2**20 + 1):
                filler.write(bytes(2**20))
        go_on()
        (self.disk / "filler").unlink()

    def _set_clock(self, error):
        with self._clock.open("r+b") as file:
            file.write(struct.pack("q", error))

    def _restart(self, **options):
        for node in self.stores:
            node.kill()
            self._note_tracebacks(node)
            node.start("run", clock=self._clock, **options)
        for node in self.stores:
            assert _wait(lambda node=node: node.is_ready or not node.is_alive) and node.is_alive, node.log

    def _settle(self):
        def has_all_arrived():
            self.counts["held after eight crashes, and retried"] += sum(node.retry_suspects() for node in self.stores)
            is_idle = not any(node.ask("status")["waiting"] for node in self.stores)
            if not (is_idle and all(each.is_taken() for each in self.workloads)):
                return False
            lacking = [each for each in self.workloads if "lost" in each.faults()]
            for each in lacking:
                each.mend()
            return not lacking

        fewest_missing = math.inf
        while not _wait(has_all_arrived):
            lost = {type(each).__name__: each.faults().get("lost", []) for each in self.workloads}
            if (missing := sum(map(len, lost.values()))) < fewest_missing:
                fewest_missing = missing  # A long storm leaves a long backlog.
                continue
            lost = {name: keys[:5] for name, keys in lost.items()}
            statuses = [node.ask("status") for node in self.stores]
            waiting = [each for status in statuses for each in status["endpoints"] if each["waiting"] or each["down"]]
            waiting += [type(each).__name__ for each in self.workloads if not each.is_taken()]
            raise SystemExit(f"Nothing more arrived within {PATIENCE} s. Missing: {lost}. Waiting: {waiting}")
        for node in self.stores:
            self.faults += [
                f"held at {node.folder.name}: {each['reason'][:300]}" for each in node.ask("failed", limit=10)
            ]


def _wait(condition, seconds=PATIENCE):
    """Unlike a test, the soak goes on to report what it can."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(NoAnswer):
            if condition():
                return True
        time.sleep(0.1)
    return False


def _mount_small_disk(folder, cleanup):
    folder.mkdir()
    if os.geteuid() or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=512m", "tmpfs", folder]).returncode:
        return False
    cleanup.callback(subprocess.run, ["umount", folder], check=True)
    return True


def _say(text):
    print(f"{time.strftime('%H:%M:%S')} {text}", file=sys.stderr, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--minutes", type=float, default=math.inf, help="ends the storm early")
    parser.add_argument("--rounds", type=int, default=100, help="of work for each example, in each calm stretch")
    parser.add_argument("--stretches", type=int, default=12)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    folder = Path(tempfile.mkdtemp(prefix="sidings-soak-"))
    folder.chmod(0o711)  # PostgreSQL runs as another user.
    _say(f"the logs are in {folder}, which stays if there is a fault")
    with ExitStack() as cleanup:
        soak = Soak(folder, options.seed, cleanup)
        soak.storm(options.kills, options.minutes)
        _say("the storm is over")
        with redirect_stdout(sys.stderr):
            soak.report()
        soak.calm(options.rounds, options.stretches)
        faults = soak.report()
    if not faults:
        shutil.rmtree(folder)
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
