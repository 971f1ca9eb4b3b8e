"""Drives the real scheduler against a model store, through faults that a seed chooses.

    make simulate                      # 100,000 seeds
    make simulate SEEDS="4711 4712"    # replays that one, and prints its events

Messages come in on two channels. `work`, or `spare` after a change of routes, sends each on to `count`,
which is stateful.
"""

import random
import sys
from dataclasses import dataclass, field
from itertools import count
from math import inf
from multiprocessing import Pool

from sidings.bus.committer import sends_by_channel
from sidings.bus.scheduler.scheduler import Scheduler
from sidings.bus.scheduler.work import Down, Ending, Item, Limits, Mode, Sharing, Write
from simulator.model_store import BrokenPromise, Effect, ModelStore, Row, require

STORM_EVENTS = 250
CALM_ROUNDS = 600
STUCK = "stuck"


@dataclass(eq=False)
class Call:
    chain: tuple = ()
    partition: str = ""
    is_open: bool = True


@dataclass
class Commit:
    writes: list
    released: list
    reads: list
    found: list | None = None
    """None until the store has it."""


@dataclass(eq=False)
class Node:
    """What the bus's shell keeps beside the scheduler."""

    scheduler: Scheduler
    member: int
    running: dict = field(default_factory=dict)
    """For each step: its row, and the count that it saw."""
    commit: Commit | None = None
    latest_count: Effect | None = None


class Simulation:
    def __init__(self, seed, scheduler_class=Scheduler):
        self.chance = chance = random.Random(seed)
        self.store, self.now, self.events = ModelStore(), 0.0, []
        self._scheduler_class, self._numbers = scheduler_class, count(1)
        self.is_shared, self.is_strict, self.has_series = (chance.random() < 0.5 for _ in range(3))
        self.has_stuck_key = not self.has_series and chance.random() < 0.4
        self.limits = Limits(
            chance.choice([2, 4, 16]),
            chance.choice([8, 99]),
            200,
            200 if self.has_series else 5,
            chance.choice([1, 3, 50]),
        )
        self.workers = {"work": chance.choice([1, 2, 3]), "spare": 2, "count": 1}
        self.nodes = [self.new_node() for _ in range(1 + self.is_shared)]
        self.is_calm, self.calls_served = False, 0

    def run(self):
        actions = {self.accept: 14, self.start: 20, self.finish: 20, self.commit: 24, self.heartbeat: 5, self.wait: 5}
        actions |= {self.call: 3, self.redeploy: 3, self.reroute: 1, self.abandon: 0.5, self.retry: 1}
        actions |= {self.fail_commit: 1, self.refuse_commit: 0.5, self.crash: 0.5, self.expel: 0.5}
        for action in self.chance.choices(list(actions), list(actions.values()), k=STORM_EVENTS):
            self.act(action, self.chance.choice(self.nodes))
        self.calm_down()
        return self.events

    def act(self, action, node):
        self.events.append((action.__name__, node.member, action(node)))
        for lane in node.scheduler.lanes.values():
            require(lane.backlog.bodies <= self.limits.window, "memory")

    def calm_down(self):
        """No more faults, but callers never pause, and one key may stay stuck. All else must get through."""
        self.is_calm = True
        for node in self.nodes:
            for key in self.workers:
                self.configure(node, key, Mode.RUNNING)
        for turn in range(CALM_ROUNDS):
            for node in self.nodes:
                self.commit_all(node)
                if not turn or any(row.held for row in self.store.rows.values()):
                    self.act(self.retry, node)
                for action in (self.heartbeat, self.wait, self.call, self.call, self.start, self.start, self.finish):
                    self.act(action, node)
            if turn > 10 and all(row.order_key == STUCK for row in self.store.rows.values()):
                break
        waiting = [row.id for row in self.store.rows.values()]
        require(all(row.order_key == STUCK for row in self.store.rows.values()), "progress")
        require(self.calls_served, "progress of calls")
        require(sorted(self.store.delivered + waiting) == sorted(self.store.accepted), "once")

    def commit_all(self, node):
        self.act(self.commit, node)
        while node.commit or node.scheduler.commit_due < inf:
            self.act(self.commit, node)

    # Nodes

    def new_node(self):
        node = Node(self._scheduler_class(self.limits), next(self._numbers))
        self.store.members.add(node.member)
        for key in self.workers:
            self.configure(node, key, Mode.RUNNING)
        for channel, key in {"in": "work", "other": "work", "count": "count"}.items():
            node.scheduler.route(channel, key)
        return node

    def configure(self, node, key, mode):
        has_one_owner = self.workers[key] == 1 or (self.has_series and key == "work")
        node.scheduler.configure(key, mode, self.workers[key], needs_lease=self.is_shared and has_one_owner)

    def crash(self, node):
        self.store.expel(node.member)
        self.nodes[self.nodes.index(node)] = self.new_node()

    def expel(self, node):
        """The other node takes this one for dead. It learns of that at its next transaction."""
        if self.is_shared:
            self.store.expel(node.member)

    def heartbeat(self, node):
        if node.commit:
            return
        if node.member not in self.store.members:
            self.fail_commit(node)
            return
        leases = [
            key
            for key in node.scheduler.wants_leases()
            if self.store.leases.setdefault(key, node.member) == node.member
        ]
        node.scheduler.share(Sharing.CLAIMING if self.is_shared else Sharing.ALONE, leases)
        if self.is_shared:
            node.scheduler.stored({row.channel for row in self.store.rows.values()})

    def wait(self, node):
        self.now += self.chance.choice([0.01, 0.5, 3])
        node.scheduler.time_passed(self.now)

    # Operators

    def redeploy(self, node):
        key, mode = self.chance.choice(list(self.workers)), self.chance.choice([*[Mode.RUNNING] * 3, *list(Mode)[1:3]])
        self.configure(node, key, mode)
        return key, mode

    def reroute(self, node):
        node.scheduler.route("other", key := self.chance.choice(["work", "spare"]))
        return key

    def abandon(self, node):
        if node.running:
            node.scheduler.abandon(self.chance.choice(list(node.running)))

    def retry(self, node):
        """Between commits, as an operator's transaction is."""
        if not node.commit:
            self.store.retry_all()
            node.scheduler.rewind()

    # Work

    def accept(self, node):
        chance, channel = self.chance, self.chance.choice(["in", "in", "other"])
        key = chance.choice([None, *(f"{channel} {each}" for each in "abc")])
        series = chance.choice(["", "s", "t"]) if self.has_series and channel == "in" else ""
        if self.has_stuck_key and chance.random() < 0.5:
            channel, key = "in", STUCK
        row = Row(next(self._numbers), channel, key, series, chance.choice(["", "p"]))
        node.scheduler.submit(Write([Effect(sends=[row])]), self.now)
        return row

    def call(self, node):
        node.scheduler.called("work", Call(partition=self.chance.choice(["", "p"])))

    def start(self, node):
        if not (task := node.scheduler.next_step(self.now)):
            return None
        beside = [each for each in node.scheduler.lanes[task.lane].running if each is not task]
        require(sum(each.slot == task.slot for each in beside) < self.workers[task.lane], "workers")
        require(not beside or self.workers[task.lane] > 1, "one at a time")
        require(not (task.item and any(each.item and {*each.item.keys} & {*task.item.keys} for each in beside)), "keys")
        anywhere = [each for lane in node.scheduler.lanes.values() for each in lane.running if each.item]
        require(len({each.stored.position for each in anywhere}) == len(anywhere), "one step for an exchange")
        row = self.store.rows.get(task.stored.position) if task.item else None
        node.running[task] = row, node.latest_count.count if node.latest_count else self.store.count
        return task.lane, task.stored and task.stored.position

    def finish(self, node):
        if not node.running:
            return None
        task = next(iter(node.running)) if self.is_calm else self.chance.choice(list(node.running))
        write = self.outcome(task, *node.running.pop(task))
        self.calls_served += self.is_calm and bool(task.call)
        if node.scheduler.finished(task, write, self.now) and task.lane == "count" and write.ending is Ending.DONE:
            node.latest_count = write.changes[0]
        return task.lane, task.stored and task.stored.position, write.ending

    def outcome(self, task, row, seen):
        if task.call:
            return Write([Effect()])
        position, luck = task.stored.position, 1 if self.is_calm else self.chance.random()
        if task.stored.order_key == STUCK or luck < 0.08:
            return Write([Effect()], task, Ending.RETRY, outage=Down("down", self.now))
        if luck < 0.14:
            return Write([Effect()], task, Ending.RETRY, retry_in=1)
        if luck < 0.22:
            blocks = self.is_strict and bool(task.stored.order_key)
            return Write([Effect(hold=(position, blocks))], task, Ending.HELD_BLOCKING if blocks else Ending.HELD)
        if task.lane == "count":
            return Write([Effect(position, count=seen + 1)], task)
        return Write(
            [
                Effect(
                    position, sends=[Row(row.id if row else 0, "count", row and row.order_key and f"{row.order_key}!")]
                )
            ],
            task,
        )

    # Commits: each event takes one a stage further, so that anything can happen between the stages.

    def commit(self, node):
        scheduler, commit = node.scheduler, node.commit
        if commit is None:
            writes = scheduler.next_writes()
            node.commit = Commit(writes, *scheduler.next_reads(sends_by_channel([each.changes[0] for each in writes])))
        elif commit.found is None and node.member not in self.store.members:
            self.fail_commit(node)
        elif commit.found is None:
            first = self.store.last + 1
            for write in commit.writes:
                self.store.write(write.changes[0])
            claimant = node.member if self.is_shared else None
            self.store.release(commit.released, claimant)
            commit.found = [
                [(each, self.store.rows[each.position]) for each in found] + [last]
                for found, last in (
                    self.store.hand_over(read, first, claimant) if read.handed_over else self.store.take(read, claimant)
                    for read in commit.reads
                )
            ]
        else:
            scheduler.committed(commit.writes, self.now)
            for read, (*found, last) in zip(commit.reads, commit.found, strict=True):
                scheduler.read(read, [self.item(read.lane, *each) for each in found], last, self.now)
            if any(write.changes[0] is node.latest_count for write in commit.writes):
                node.latest_count = None
            node.commit = None

    def item(self, lane, stored, row):
        return Item(
            stored, tuple(filter(None, [row.order_key, row.series])), row.partition if self.workers[lane] > 1 else ""
        )

    def refuse_commit(self, node):
        if node.commit and node.commit.found is None:
            node.scheduler.commit_refused(node.commit.writes, node.commit.released)
            node.commit = None

    def fail_commit(self, node):
        """Before the store has it, or after: the node cannot tell."""
        node.scheduler.commit_failed(node.commit.writes if node.commit else [])
        node.commit = node.latest_count = None
        self.store.expel(node.member)
        self.store.members.add(member := next(self._numbers))
        node.member = member


def broken_promise(seed, scheduler_class=Scheduler):
    try:
        Simulation(seed, scheduler_class).run()
    except BrokenPromise as broken:
        return str(broken)
    return None


def main(first=0, end=100_000):
    seeds = range(int(first), int(end))
    if len(seeds) == 1:
        simulation = Simulation(seeds[0])
        try:
            simulation.run()
        finally:
            print(*simulation.events, sep="\n")
    with Pool() as pool:
        broken = {
            seed: promise for seed, promise in zip(seeds, pool.map(broken_promise, seeds), strict=True) if promise
        }
    print(f"{len(broken):,} of {len(seeds):,} seeds broke a promise.", *list(broken.items())[:20])
    return bool(broken)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
