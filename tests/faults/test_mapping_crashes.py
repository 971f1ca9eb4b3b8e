"""Kills the real node inside a mapping, and between its commit and the sending of its rejected rows."""

import random

from faults.mapping_workloads import POINTS, SHARED_POINTS, Sales
from faults.test_crash_points import SEED, faults_at_the_end, kill_at, sides


def test_each_day_is_whole_and_its_rejected_rows_are_sent_once(victim, sqlite):
    workload = Sales(victim, random.Random(SEED), sqlite)
    kill_at(sides(POINTS | SHARED_POINTS), victim, workload.assemblies, workload)
    assert faults_at_the_end(workload, victim) == {}
