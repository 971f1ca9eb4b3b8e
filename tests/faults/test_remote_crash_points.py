"""Kills the real node on each side of every crash point of a remote folder."""

import random

import pytest

from faults.remote_workloads import POINTS, TAKING, UPLOADING, RemoteToRemote
from faults.test_crash_points import SEED, kill_at, sides
from file_servers import NO_CLOUD, started
from servers import wait_until


@pytest.mark.parametrize(
    ("kind", "points"),
    [("sftp", POINTS), ("s3", (TAKING | UPLOADING) - {"the rename into the archive"})],
    ids=["by rename", "by state"],
)
def test_each_file_arrives_once_and_is_archived(kind, points, victim, sqlite, monkeypatch):
    for name, value in NO_CLOUD.items():
        monkeypatch.setenv(name, value)
    victim.environment |= NO_CLOUD
    with started(kind) as server:
        workload = RemoteToRemote(victim, random.Random(f"{SEED} {kind}"), sqlite, server)
        kill_at(sides(points), victim, workload.assemblies, workload)
        wait_until(lambda: workload.is_taken() and not (victim.retry_suspects() or victim.ask("status")["waiting"]))
        assert (workload.faults(), victim.ask("failed")) == ({}, [])
        assert workload.archived() == set(workload.ledger.expected)
