import dataclasses

import msgspec
import pytest

from sidings.bus.scheduler.backlog import Backlog
from sidings.bus.scheduler.lane import Lane, Slot
from sidings.bus.scheduler.scheduler import Scheduler
from simulator.simulation import Simulation, broken_promise


def test_no_seed_breaks_a_promise():
    assert {seed: promise for seed in range(600) if (promise := broken_promise(seed))} == {}


def test_a_seed_replays_exactly():
    assert repr(Simulation(7).run()) == repr(Simulation(7).run()) != repr(Simulation(8).run())


def keeps_leases(self, writes, real=Scheduler.commit_failed):
    leases = set(self.leases)
    dropped = real(self, writes)
    self.leases = leases
    return dropped


def moves_at_once(self, channel, key, real=Scheduler.route):
    real(self, channel, key)
    self._moving.clear()
    self._assign_channels()


def takes_outdated_reads(self, read, *rest, real=Lane.fill):
    return real(self, msgspec.structs.replace(read, rewinds=self._rewinds), *rest)


def hands_over_ordered_work(self, only_unread, *, claims, real=Lane.wanted):
    return real(self, [dataclasses.replace(each, order_key=None) for each in only_unread], claims=claims)


@pytest.mark.parametrize(
    ("owner", "name", "bug", "promise"),
    [
        (Scheduler, "commit_failed", keeps_leases, "state"),
        (Scheduler, "route", moves_at_once, "once"),
        (Lane, "fill", takes_outdated_reads, "order"),
        (Lane, "wanted", hands_over_ordered_work, "order"),
        (Backlog, "has_followers", lambda *_: False, "order"),
        (Backlog, "drop_bodies", lambda _: None, "progress"),
        (Slot, "is_calls_turn", property(lambda _: True, lambda *_: None), "progress"),
    ],
)
def test_a_planted_bug_is_found(monkeypatch, owner, name, bug, promise):
    monkeypatch.setattr(owner, name, bug)
    assert any(promise in (broken_promise(seed) or "") for seed in range(1500))
