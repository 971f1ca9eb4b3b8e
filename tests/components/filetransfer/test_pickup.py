"""Which files are taken, and when."""

import errno
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from unittest.mock import ANY

import pytest

from servers import wait_until
from sidings.api import DescriptorError, Poll
from sidings.exchange import system
from sidings_components.filetransfer import events, reading
from sidings_components.filetransfer.source import FolderSource

ROWS = b"a,b\n1,2\n"


def append(file, content):
    with file.open("ab") as stream:
        stream.write(content)


@pytest.fixture
def polls(monkeypatch):
    results, poll = [], FolderSource.poll
    monkeypatch.setattr(FolderSource, "poll", lambda self: results.append(poll(self)) or results[-1])
    return results


def test_a_file_is_taken_when_its_quiet_time_is_over(inbox):
    inbox.watch()
    inbox.drop("sales.csv")
    inbox.wait(1.9)
    assert inbox.sent == []
    inbox.wait(0.1)
    assert inbox.received == [("sales.csv", ROWS)]
    assert inbox.sent[0].message.environment == {
        "File/Taken": int(inbox.node.clock.time() * 1e6),
        "File/Folder": ANY,
        "File/Name": "sales.csv",
        "File/Directory": str(inbox.path),
        "File/Size": len(ROWS),
    }
    assert inbox.left == []
    assert inbox.node.ask("trace", name="sales.csv")


def test_a_copy_that_keeps_an_old_date_is_not_read_half_way(inbox):
    inbox.watch()
    file = inbox.drop("big.csv", b"")
    yesterday = time.time() - 86400
    for _ in range(10):
        append(file, b"row\n")
        os.utime(file, (yesterday, yesterday))
        inbox.wait(1)
    assert inbox.sent == []
    assert inbox.warnings == ["big.csv keeps changing."]
    inbox.wait()
    assert inbox.received == [("big.csv", b"row\n" * 10)]
    assert inbox.warnings == []


def test_bursts_that_close_the_file_give_one_message(inbox):
    content = b"".join(b"row,%d\n" % number for number in range(1000))
    inbox.watch()
    for start in range(0, len(content), 790):
        append(inbox.path / "sales.csv", content[start : start + 790])
        inbox.wait(1.5)
    inbox.wait()
    assert inbox.received == [("sales.csv", content)]


def test_a_file_open_for_writing_waits_however_long_the_writer_pauses(inbox, polls):
    inbox.watch()
    with (inbox.path / "slow.csv").open("wb", buffering=0) as writer:
        writer.write(b"half")
        inbox.drop("other.csv")
        inbox.wait(3600)
        assert inbox.received == [("other.csv", ROWS)]
        assert inbox.left == ["slow.csv"]
        assert inbox.warnings == ["slow.csv is open for writing."]
        assert not polls[-1].pending
        writer.write(b" and the rest")
    inbox.wait()
    assert ("slow.csv", b"half and the rest") in inbox.received


def test_a_reader_does_not_hold_a_file_back(inbox):
    inbox.watch()
    with inbox.drop("sales.csv").open("rb"):
        inbox.wait()
    assert inbox.received == [("sales.csv", ROWS)]


def test_a_writer_that_opens_the_file_during_the_lease_does_not_kill_the_process(tmp_path):
    (tmp_path / "a").touch()
    script = """
import os, sys
from sidings_components.filetransfer import reading
reading._refuse_writers(os.open(sys.argv[1], os.O_RDONLY))
try:
    os.open(sys.argv[1], os.O_WRONLY | os.O_NONBLOCK)
except BlockingIOError:
    print("lease broken")
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "a"], capture_output=True, text=True)
    assert done.returncode != -signal.SIGIO
    assert done.stdout == "lease broken\n"


@pytest.mark.parametrize(
    ("code", "kind", "taken"),
    [(errno.EACCES, "ext4", True), (errno.EAGAIN, "nfs4", True), (errno.EAGAIN, "ext4", False)],
)
def test_the_quiet_time_decides_where_a_lease_tells_nothing(inbox, monkeypatch, tmp_path, code, kind, taken):
    def refuse_leases(descriptor, command, argument=0, real=fcntl.fcntl):
        if command == fcntl.F_SETLEASE:
            raise OSError(code, os.strerror(code))
        return real(descriptor, command, argument)

    device = inbox.path.stat().st_dev
    (tmp_path / "mounts").write_text(f"36 25 {os.major(device)}:{os.minor(device)} / /in rw shared:1 - {kind} x rw\n")
    monkeypatch.setattr(system, "_MOUNTS", tmp_path / "mounts")
    monkeypatch.setattr(fcntl, "fcntl", refuse_leases)
    inbox.watch()
    inbox.drop("sales.csv")
    inbox.wait()
    assert bool(inbox.sent) == taken


def test_another_users_stalled_writer_is_known_from_events(inbox, monkeypatch):
    def refuse_leases(descriptor, command, argument=0, real=fcntl.fcntl):
        if command == fcntl.F_SETLEASE:
            raise PermissionError
        return real(descriptor, command, argument)

    monkeypatch.setattr(fcntl, "fcntl", refuse_leases)
    monkeypatch.setattr(events, "may_lease_any_file", lambda: False)
    inbox.watch()
    inbox.node.drain()
    writers = inbox.node.node.endpoints[0].binding.endpoint._events.writers
    with (inbox.path / "draft").open("wb", buffering=0) as writer:
        writer.write(b"a,b\n")
        (inbox.path / "draft").rename(inbox.path / "sales.csv")
        inbox.drop("whole.csv").chmod(0o644)
        wait_until(lambda: inbox.path / "sales.csv" in writers)
        wait_until(lambda: inbox.wait(60) or inbox.sent)
        inbox.wait(3600)
        assert (inbox.received, inbox.left) == ([("whole.csv", ROWS)], ["sales.csv"])
        writer.write(b"1,2\n")
    wait_until(lambda: inbox.wait() or len(inbox.sent) == 2)
    assert inbox.received[0] == ("sales.csv", ROWS)


def test_only_a_file_in_its_quiet_time_is_pending(inbox, polls):
    inbox.watch(events=False, polling_period="1d")
    file = inbox.drop("log.csv")
    inbox.node.drain()
    assert polls[-1] == Poll(2, pending=True)
    for _ in range(6):
        append(file, b"more")
        inbox.wait(1)
    assert not polls[-1].pending
    inbox.wait()
    assert polls[-1] == Poll(86400, pending=False)


@pytest.mark.parametrize("order", [("a.csv", "a.csv.done"), ("a.csv.done", "a.csv")])
def test_a_file_and_its_marker_wait_for_each_other_and_leave_together(inbox, polls, order):
    inbox.watch(filename="*.csv", marker=".done", report_after="30s")
    inbox.drop(order[0])
    inbox.wait(29)
    assert inbox.warnings == []
    assert not polls[-1].pending
    inbox.wait(31)
    assert inbox.sent == []
    assert inbox.warnings in (
        ["a.csv waits for its marker a.csv.done."],
        ["a.csv.done is a marker whose file has not come."],
    )
    inbox.drop(order[1])
    inbox.wait()
    assert inbox.received == [("a.csv", ROWS)]
    assert inbox.left == inbox.warnings == []
    assert [file.name for file in inbox.archived] == ["a.csv", "a.csv.done"]


def test_only_a_marker_that_is_newer_than_its_file_ends_the_quiet_time(inbox):
    inbox.watch(marker=".done")
    inbox.drop("early.csv.done")
    inbox.drop("early.csv")
    data, marker = inbox.drop("LATE.CSV"), inbox.drop("LATE.CSV.DONE")
    wait_until(lambda: marker.touch() or marker.stat().st_ctime_ns > data.stat().st_ctime_ns)
    inbox.node.drain()
    assert inbox.received == [("LATE.CSV", ROWS)]


def test_without_events_the_scans_find_files_from_before_and_after_the_start(live_inbox):
    live_inbox.drop("before.csv")
    live_inbox.watch(events=False, quiet_time="20ms", polling_period=20)
    wait_until(lambda: live_inbox.sent)
    live_inbox.drop("after.csv")
    wait_until(lambda: len(live_inbox.sent) == 2)
    assert live_inbox.received == [("after.csv", ROWS), ("before.csv", ROWS)]


def test_one_scan_a_day_takes_the_only_file(live_inbox):
    live_inbox.drop("only.csv")
    live_inbox.watch(events=False, quiet_time="50ms", polling_period="1d")
    wait_until(lambda: live_inbox.sent)
    assert live_inbox.received == [("only.csv", ROWS)]


def test_an_event_brings_the_scan_forward(live_inbox, polls, tmp_path):
    live_inbox.watch(quiet_time="20ms", polling_period="1d", subfolders=True)
    for number, name in enumerate(["first.csv", "shop/second.csv", "shop/third.csv"], 1):
        wait_until(lambda: polls and polls[-1].again_in == 86400)
        live_inbox.drop(name)
        wait_until(lambda number=number: len(live_inbox.sent) == number)
    assert [exchange.origin for exchange in live_inbox.sent][1:] == ["shop", "shop"]


def test_a_renamed_subfolder_gives_its_new_name_as_the_origin(inbox):
    inbox.watch(subfolders=True)
    (inbox.path / "New folder").mkdir()
    inbox.wait()
    (inbox.path / "New folder").rename(inbox.path / "shop42")
    inbox.drop("shop42/sales.csv")
    inbox.drop("shop42/december/late.csv")
    inbox.wait()
    assert [exchange.origin for exchange in inbox.sent] == ["shop42", "shop42"]
    assert inbox.left == ["shop42", "shop42/december"]
    assert [file.parts[-2:] for file in inbox.archived] == [("december", "late.csv"), ("shop42", "sales.csv")]


def test_the_origin_can_be_set_and_with_the_name_it_keys_the_order(inbox):
    inbox.watch(origin="lyon")
    for name in ("a.csv", "a.csv", "b.csv"):
        inbox.drop(name)
        inbox.wait()
    first, second, other = inbox.sent
    assert first.origin == "lyon"
    assert first.order_key == second.order_key != other.order_key


def test_what_is_not_data_stays(inbox, tmp_path):
    ignored = [".hidden.csv", "~$sales.csv", "Thumbs.db", "a.csv.tmp", "b.csv.filepart", "sub/c.csv"]
    inbox.watch()
    for name in ignored:
        inbox.drop(name)
    (tmp_path / "private.csv").write_text("private")
    (inbox.path / "link.csv").symlink_to(tmp_path / "private.csv")
    os.mkfifo(inbox.path / "pipe.csv")
    inbox.wait()
    assert inbox.sent == []
    assert inbox.left == sorted([*ignored, "sub", "link.csv", "pipe.csv"])
    assert sorted(inbox.warnings) == [f"{name}.csv is a link or a pipe, and is not read." for name in ("link", "pipe")]


def test_linked_and_hidden_subfolders_are_not_entered(inbox, tmp_path):
    inbox.watch(subfolders=True, filename="*.csv")
    inbox.drop(".snapshot/a.csv")
    inbox.drop("../elsewhere/b.csv")
    (inbox.path / "linked").symlink_to(tmp_path / "elsewhere")
    inbox.wait()
    assert inbox.sent == []


def test_patterns_repeat_and_ignore_case(inbox):
    inbox.watch(filename=["*.csv", "[1]-?.tmp"])
    for name in ("SALES.CSV", "[1]-a.tmp", "1-a.tmp", "notes.txt"):
        inbox.drop(name)
    inbox.wait()
    assert inbox.left == ["1-a.tmp", "notes.txt"]


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("é" * 125 + "x.csv", "é" * 125 + "x.csv"),
        (os.fsdecode(b"caf\xe9.csv"), "caf%E9.csv"),
        ("a\nb\x1b.csv", "a%0Ab%1B.csv"),
        ("R&D <'1'> \"$content\".csv", "R&D <'1'> \"$content\".csv"),
    ],
    ids=["longest", "latin-1", "control", "markup"],
)
def test_awkward_names_arrive_and_are_archived_twice(inbox, name, shown):
    inbox.watch(filename="*.csv")
    for content in (b"1", b"2"):
        inbox.drop(name, content)
        inbox.wait()
    assert inbox.received == [(shown, b"1"), (shown, b"2")]
    assert len(inbox.sent[0].message.xml) == 1
    assert name in [file.name for file in inbox.archived]
    assert sorted(file.read_bytes() for file in inbox.archived) == [b"1", b"2"]


def test_an_unreadable_file_does_not_stop_the_others(inbox, monkeypatch, polls):
    # The tests may run as root, whom no mode stops.
    def deny(path, real=reading.open_untrusted):
        if path.name == "locked.csv":
            raise PermissionError(errno.EACCES, "Permission denied")
        return real(path)

    inbox.watch()
    inbox.drop("locked.csv")
    inbox.drop("plain.csv")
    with monkeypatch.context() as patch:
        patch.setattr(reading, "open_untrusted", deny)
        inbox.wait()
    assert inbox.left == ["locked.csv"]
    assert inbox.warnings == ["locked.csv cannot be taken: Permission denied."]
    assert not polls[-1].pending
    inbox.wait()
    assert inbox.received == [("locked.csv", ROWS), ("plain.csv", ROWS)]


def test_a_folder_that_vanishes_is_down_until_it_is_back(inbox):
    inbox.watch()
    inbox.wait()
    shutil.rmtree(inbox.path)
    inbox.wait()
    assert f"{inbox.path} does not exist" in inbox.status["down"]["reason"]
    assert not inbox.path.exists()
    inbox.drop("sales.csv")
    inbox.wait()
    assert inbox.received == [("sales.csv", ROWS)]
    assert not inbox.status["down"]


def test_warnings_are_bounded(inbox):
    inbox.watch(marker=".ok")
    for number in range(50):
        inbox.drop(f"{number}.csv")
    inbox.wait()
    assert inbox.warnings[20:] == ["And 30 more."]


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        ({"polling_period": 0}, "polling-period must be more than 0"),
        ({"filename": "shop/*.csv"}, "set subfolders"),
        ({"marker": "*.done"}, "such as .done"),
        ({"archive_days": -1}, "cannot be negative"),
        ({"archive_days": 5, "backup_directory": "kept"}, "nothing is ever deleted"),
        ({"folder": "same", "backup_directory": "same"}, "taken again"),
        ({"base_message": "<a>"}, "base-message is not XML"),
        ({"base_message": '<a b="$content"/>'}, "only stand in the text"),
    ],
)
def test_wrong_settings_are_refused(inbox, settings, text):
    with pytest.raises(DescriptorError, match=text):
        inbox.watch(**settings)


def test_a_marker_that_was_only_moved_does_not_end_the_quiet_time(inbox):
    inbox.watch(marker=".done")
    marker, data = inbox.drop("a.csv.done"), inbox.drop("a.csv")
    wait_until(lambda: os.utime(marker, (0, 0)) or marker.stat().st_ctime_ns > data.stat().st_ctime_ns)
    inbox.wait(1)
    assert inbox.sent == []


def test_the_home_itself_is_never_emptied(inbox):
    inbox.watch(folder=inbox.home)
    inbox.wait()
    assert inbox.sent == []
    assert "is the node's home" in inbox.status["down"]["reason"]


@pytest.mark.parametrize("halt", ["pause", "stop"])
def test_the_files_in_a_halted_folder_are_counted(inbox, halt):
    inbox.watch()
    if halt == "pause":
        inbox.node.ask("pause", endpoint=inbox.status["name"])
    else:
        inbox.node.ask("move", name="unit", action="stop")
    inbox.drop("a.csv")
    inbox.drop("b.csv")
    inbox.wait()
    assert (inbox.status["untaken"], inbox.received) == (2, [])


def test_the_log_names_a_file_that_fits_no_pattern_once(inbox, caplog):
    caplog.set_level("INFO")
    for name in ("sales-lyon.csv", "sales_lyon.csv", "sales_nice.csv.part", ".hidden"):
        inbox.drop(name)
    inbox.watch(filename="sales_{shop}.csv")
    inbox.wait()
    inbox.drop("a.xlsx")
    inbox.drop("b.xlsx")
    inbox.wait(61)
    inbox.wait(61)
    assert [each for each in caplog.messages if each.startswith("left ")] == [
        "left sales-lyon.csv in the folder: only files named sales_{shop}.csv are taken",
        "left a.xlsx and 1 more in the folder: only files named sales_{shop}.csv are taken",
    ]
    assert inbox.warnings == []


def test_200_idle_folders_share_their_threads_and_each_is_woken_by_its_events(live_node, polls, tmp_path):
    before, sent = threading.active_count(), live_node.record("Next")
    folders = [tmp_path / str(number) for number in range(200)]
    for folder in folders:
        folder.mkdir()
    live_node.deploy_services(
        "".join(
            '<consumes interface-name="my:Next" service-name="my:Next" xmlns:f="urn:sidings:filetransfer">'
            f"<f:folder>{folder}</f:folder><f:polling-period>1d</f:polling-period><f:quiet-time>0</f:quiet-time>"
            "</consumes>"
            for folder in folders
        )
    )
    wait_until(lambda: len(polls) >= 200)
    for folder in folders:
        (tmp_path / "a.csv").write_bytes(ROWS)
        (tmp_path / "a.csv").rename(folder / "a.csv")
    wait_until(lambda: len(sent) == 200)
    wait_until(lambda: threading.active_count() <= before + 10)


def test_events_come_through_a_link_and_from_subfolders_that_are_new_or_renamed(tmp_path):
    def is_heard(change):
        woken.clear()
        wait_until(lambda: not watch.listen())
        change()
        return woken.wait(30)

    (top := tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to(top)
    (tmp_path / "outside/deep").mkdir(parents=True)
    watch = events.FolderEvents(tmp_path / "link", True, (woken := threading.Event()).set)
    assert is_heard(lambda: (tmp_path / "outside").rename(top / "lyon"))
    assert is_heard((top / "lyon/deep/a.csv").touch)
    assert is_heard(lambda: (top / "lyon").rename(top / "paris"))
    assert is_heard((top / "paris/deep/new").mkdir)
    assert is_heard((top / "paris/deep/new/b.csv").touch)
    watch.stop()
