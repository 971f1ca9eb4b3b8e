"""Kills the real node on each side of every crash point of mail."""

import random

import pytest

from components.mail.conftest import account, dovecot, smtp  # noqa: F401
from faults.mail_workloads import POINTS, MailToMail
from faults.test_crash_points import SEED, faults_at_the_end, kill_at, sides
from servers import wait_until

ACCEPTING, REMOVING = {"the commit of what a source took"}, {"the removal of mail that was taken"}


@pytest.mark.parametrize(
    ("points", "settings"),
    [(POINTS | ACCEPTING, {"move_to": "Done"}), (REMOVING, {"protocol": "pop3s", "delete": "true"}), (ACCEPTING, {})],
    ids=["moved", "deleted by POP3", "left in place"],
)
def test_no_mail_is_lost_doubled_or_reordered(victim, sqlite, account, smtp, points, settings):  # noqa: F811
    workload = MailToMail(victim, random.Random(SEED), sqlite, account, smtp, **settings)
    kill_at(sides(points), victim, workload.assemblies, workload)
    assert faults_at_the_end(workload, victim) == {}
    assert workload.archived() == sorted(["first", "second"] * len(workload.ledger.expected))
    if settings:
        wait_until(lambda: account.count() == 0)
