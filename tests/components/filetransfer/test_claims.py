"""Each file gives one message, wherever a scan is cut short."""

import errno
import os
import time

import pytest

from sidings.api import Outage
from sidings.testing import Harness
from sidings_components.filetransfer.archive import Archive
from sidings_components.filetransfer.claims import Claim
from sidings_components.filetransfer.messages import Packer
from sidings_components.filetransfer.moving import MovingIntake
from sidings_components.filetransfer.source import FolderSource

BOTH = [("a.csv", b"a"), ("b.csv", b"b")]


@pytest.fixture
def once_after(monkeypatch):
    """Runs an action after the next call of a method."""

    def arrange(owner, method, action):
        real = getattr(owner, method)

        def replacement(*arguments):
            monkeypatch.setattr(owner, method, real)
            result = real(*arguments)
            action()
            return result

        monkeypatch.setattr(owner, method, replacement)

    return arrange


@pytest.fixture
def cut_short(once_after, monkeypatch):
    """Scans up to the next call of a method, and no further."""

    def scan(inbox, owner, method):
        def stop(*_):
            patch.setattr(FolderSource, "poll", stop)
            raise Outage("cut short")

        with monkeypatch.context() as patch:
            once_after(owner, method, stop)
            inbox.wait()
        assert claims(inbox)

    return scan


def claims(inbox):
    return list(inbox.path.rglob(".sidings-claim.*"))


@pytest.mark.parametrize("marker", ["", ".done"])
@pytest.mark.parametrize(
    "point",
    [(Claim, "take"), (Claim, "sync"), (Packer, "pack"), (Archive, "_move"), (Archive, "store")],
    ids=lambda point: point[1],
)
def test_a_restart_finishes_a_scan_that_was_cut_short(inbox, cut_short, point, marker):
    inbox.watch(marker=marker)
    for name, content in BOTH:
        inbox.drop(name + marker, content)
        inbox.drop(name, content)
    cut_short(inbox, *point)
    inbox.node.restart()
    inbox.wait()
    inbox.wait()
    assert inbox.received == BOTH
    assert inbox.left == []
    assert len(inbox.archived) == (4 if marker else 2)


def test_a_claim_keeps_its_key_when_its_folder_is_renamed_and_the_unit_changes(inbox, cut_short):
    inbox.watch(subfolders=True)
    inbox.drop("old/a.csv", b"a")
    inbox.drop("old/b.csv", b"b")
    cut_short(inbox, Archive, "_move")
    (inbox.path / "old").rename(inbox.path / "new")
    inbox.watch(subfolders=True, filename="*.xml")
    inbox.wait()
    assert inbox.received == BOTH
    assert inbox.left == ["new"]


def test_a_newer_file_does_not_overtake_its_claimed_namesake(inbox, cut_short):
    inbox.watch()
    inbox.drop("a.csv", b"1")
    cut_short(inbox, Claim, "sync")
    inbox.drop("a.csv", b"2")
    for _ in range(3):
        inbox.wait()
    assert [exchange.message.attachments[0].inline for exchange in inbox.sent] == [b"1", b"2"]


def grow_claimed(inbox):
    with (claims(inbox)[0] / "a.csv").open("ab") as stream:
        stream.write(b" more")


def test_a_file_that_changes_while_it_is_copied_is_put_back(inbox, once_after):
    inbox.watch()
    inbox.drop("a.csv", b"start")
    once_after(Packer, "pack", lambda: grow_claimed(inbox))
    inbox.wait()
    assert (inbox.sent, inbox.left) == ([], ["a.csv"])
    inbox.wait()
    assert inbox.received == [("a.csv", b"start more")]


def test_putting_back_does_not_replace_a_newer_file(inbox, once_after):
    inbox.watch()
    inbox.drop("a.csv", b"start")
    once_after(Packer, "pack", lambda: (grow_claimed(inbox), inbox.drop("a.csv", b"newer")))
    for _ in range(4):
        inbox.wait()
    assert inbox.received == [("a.csv", b"newer"), ("a.csv", b"start more")]
    assert inbox.left == []


def test_the_claim_is_synced_once_before_a_batch_is_accepted(inbox, monkeypatch):
    inbox.watch()
    for number in range(300):
        inbox.drop(f"{number}.csv")
    seen, sync = [], Claim.sync
    monkeypatch.setattr(Claim, "sync", lambda self: (seen.append((len(self.names()), len(inbox.archived))), sync(self)))
    inbox.wait()
    assert seen == [(256, 0), (44, 256)]
    assert len(inbox.sent) == 300


def test_a_file_that_another_node_takes_first_is_passed_over(inbox, once_after):
    inbox.watch()
    inbox.drop("a.csv", b"a")
    lost = inbox.drop("b.csv", b"b")
    once_after(MovingIntake, "_claim_one", lost.unlink)
    inbox.wait()
    assert inbox.received == [("a.csv", b"a")]
    assert inbox.warnings == inbox.left == []


def test_another_stores_claim_is_reported_and_left_alone(inbox, cut_short, tmp_path):
    with Harness(tmp_path / "other") as other_node:
        other = type(inbox)(other_node, inbox.path)
        other.watch()
        other.drop("a.csv")
        cut_short(other, Claim, "sync")
    [claim] = claims(inbox)
    long_ago = min(time.time(), inbox.node.clock.time()) - 3600
    os.utime(claim, (long_ago, long_ago))
    inbox.watch()
    inbox.wait()
    assert inbox.sent == []
    assert (claim / "a.csv").exists()
    assert "another node or unit began to take" in inbox.warnings[0]


def test_a_file_that_cannot_be_renamed_keeps_its_marker_and_stops_no_other(inbox, monkeypatch):
    def take(claim, name, real=Claim.take):
        if name == "a.csv":
            raise PermissionError(errno.EPERM, "Operation not permitted")
        real(claim, name)

    monkeypatch.setattr(Claim, "take", take)
    inbox.watch(marker=".done")
    for name in ("a.csv.done", "a.csv", "b.csv.done", "b.csv"):
        inbox.drop(name, b"b")
    inbox.wait()
    assert inbox.received == [("b.csv", b"b")]
    assert inbox.left == ["a.csv", "a.csv.done"]
    assert inbox.warnings == ["a.csv cannot be taken: Operation not permitted."]
