"""Kills the real node on each side of the crash points that polling and exports pass."""

import random

import pytest

from faults.sql_workloads import EXPORTS, MARKS, Followed, Marked, Prices
from faults.test_crash_points import ATTACHMENTS, SEED, faults_at_the_end, kill_at, sides

TAKING = {"the commit of what a source took"}


@pytest.mark.parametrize(
    ("kind", "points", "server"),
    [
        (Followed, TAKING, "sqlite"),
        (Marked, TAKING | MARKS, "postgresql"),
        (Prices, EXPORTS | ATTACHMENTS, "sqlite"),
    ],
    ids=["cursor", "mark", "export"],
)
def test_no_row_is_lost_doubled_or_reordered(request, victim, kind, points, server):
    workload = kind(victim, random.Random(SEED), request.getfixturevalue(server))
    kill_at(sides(points), victim, workload.assemblies, workload)
    assert faults_at_the_end(workload, victim) == {}
    victim.kill()
