import errno
import os
import shutil

import pytest

from sidings.exchange import system
from sidings_components.filetransfer import archive

DAY = 86400


def contents(folder):
    return sorted(file.read_bytes() for file in folder.rglob("*") if file.is_file())


@pytest.fixture(params=["same", "other"])
def backup(request, tmp_path):
    return (tmp_path if request.param == "same" else request.getfixturevalue("other_file_system")) / "kept" / "here"


def test_every_version_of_a_name_is_kept(inbox, backup):
    inbox.watch(backup_directory=backup)
    for content in (b"1", b"2", b"2"):
        os.utime(inbox.drop("sales.csv", content), (1000, 1000))
        inbox.wait()
    assert contents(backup) == [b"1", b"2", b"2"]
    assert (backup / "sales.csv").read_bytes() == b"1"
    assert {(file.suffix, file.stat().st_mtime) for file in backup.iterdir()} == {(".csv", 1000)}
    assert inbox.left == []


def test_the_original_stays_until_its_copy_is_synced(inbox, other_file_system, monkeypatch):
    def fail(folder):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(archive, "sync_folder", fail)
    inbox.watch(backup_directory=other_file_system)
    inbox.drop("sales.csv", b"1")
    inbox.wait()
    assert contents(inbox.path) == [b"1"]


def test_a_failing_archive_delays_no_file_and_doubles_none(inbox, tmp_path):
    (tmp_path / "kept").write_text("a file is in the way")
    inbox.watch(backup_directory=tmp_path / "kept")
    for content in (b"1", b"2"):
        inbox.drop("sales.csv", content)
        inbox.wait()
    inbox.node.restart()
    inbox.wait(400 * DAY)
    assert len(inbox.warnings) == 2
    assert "sales.csv is accepted, but cannot be archived" in inbox.warnings[0]
    (tmp_path / "kept").unlink()
    inbox.wait()
    assert inbox.received == [("sales.csv", b"1"), ("sales.csv", b"2")]
    assert contents(tmp_path / "kept") == [b"1", b"2"]
    assert inbox.left == inbox.warnings == []


def test_an_archive_that_was_cleared_away_is_made_again(inbox, tmp_path):
    inbox.watch(backup_directory=tmp_path / "kept")
    for content in (b"1", b"2"):
        shutil.rmtree(tmp_path / "kept", ignore_errors=True)
        inbox.drop("sales.csv", content)
        inbox.wait()
    assert contents(tmp_path / "kept") == [b"2"]


def test_an_archive_inside_the_watched_folder_is_not_read(inbox):
    inbox.watch(subfolders=True, backup_directory=inbox.path / "done")
    inbox.drop("sales.csv")
    for _ in range(3):
        inbox.wait()
    assert len(inbox.sent) == 1
    assert inbox.left == ["done", "done/sales.csv"]


def test_a_home_inside_the_watched_folder_is_not_read(inbox):
    inbox.watch(folder=inbox.home.parent, subfolders=True)
    inbox.drop("sales.csv", b"1")
    inbox.wait()
    inbox.wait()
    assert inbox.received == [("sales.csv", b"1")]


@pytest.mark.parametrize(("settings", "days"), [({}, 30), ({"archive_days": 2}, 2)])
def test_the_default_archive_keeps_a_file_for_its_days_whatever_its_date(inbox, settings, days):
    inbox.watch(**settings)
    os.utime(inbox.drop("old.csv"), (0, 0))
    inbox.wait()
    inbox.wait(days * DAY)
    assert len(inbox.archived) == 1
    inbox.wait(DAY)
    assert inbox.archived == []


def test_nothing_is_deleted_with_0_days(inbox):
    inbox.watch(archive_days=0)
    inbox.drop("a.csv")
    inbox.wait()
    inbox.wait(4000 * DAY)
    assert len(inbox.archived) == 1


def test_nothing_is_deleted_from_a_backup_directory(inbox, tmp_path):
    inbox.drop("../kept/2001-01-01/a.csv", b"1")
    inbox.watch(backup_directory=tmp_path / "kept")
    inbox.wait(4000 * DAY)
    assert contents(tmp_path / "kept") == [b"1"]


@pytest.mark.parametrize("has", ["renameat2", "links", "neither"])
def test_a_rename_replaces_nothing_on_any_file_system(tmp_path, monkeypatch, has):
    def no_links(*_):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    if has != "renameat2":
        monkeypatch.setattr(system, "_renameat2", None)
    if has == "neither":
        monkeypatch.setattr(os, "link", no_links)
    for name in "ab":
        (tmp_path / name).write_text(name)
    with pytest.raises(FileExistsError):
        system.rename_new(tmp_path / "a", tmp_path / "b")
    system.rename_new(tmp_path / "a", tmp_path / "c")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"b": "b", "c": "a"}
