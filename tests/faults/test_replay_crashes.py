"""Kills the real node while it starts a replay, runs one, and puts kept files away."""

import random
import signal

from faults.replay_workloads import POINTS, Replays
from faults.test_crash_points import SEED, kill_at, sides
from servers import wait_until

PUTTING_AWAY = {"the putting away of kept files"}
LAST = "after the load of a replayed file"


def test_a_replay_that_is_killed_goes_on_and_doubles_nothing(victim, sqlite):
    workload = Replays(victim, random.Random(SEED), sqlite)
    for point, key in zip(sorted(sides(PUTTING_AWAY)), ("k1", "k2"), strict=True):
        for number, _ in enumerate(workload.load(key)):
            doom = {} if number < 2 else {point: 1}
            assert victim.run("run", "--once", *workload.assemblies, doom=doom) == (-signal.SIGKILL if doom else 0)
    # The last kill leaves a replay half done, and nobody asks for another.
    for points in (sides(POINTS - PUTTING_AWAY) - {LAST}, {LAST}):
        if victim.is_alive:
            wait_until(lambda: not victim.ask("status")["waiting"])
            victim.kill()
        kill_at(points, victim, [], workload)
    wait_until(lambda: not victim.ask("status")["waiting"])
    assert (workload.faults(), victim.ask("failed"), victim.ask("status")["missing"]) == ({}, [], 0)
