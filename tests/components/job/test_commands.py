"""`sidings load` and `sidings receipts-ddl`."""

import errno
import json
import os
import pty
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import servers
from sidings_components.job import commands


@pytest.fixture
def load(sqlite, tmp_path):
    sqlite.run("CREATE TABLE sales (sold DATE, price DECIMAL(6, 2))")

    def run(content, *options):
        (tmp_path / "shop.csv").write_text(content)
        arguments = [str(tmp_path / "shop.csv"), "--database", sqlite.url, "--table", "sales", *map(str, options)]
        return CliRunner().invoke(commands.load, arguments, catch_exceptions=False)

    return run


def test_a_repeat_needs_again(load, sqlite):
    content = "sold;price\n14/12/2026;4,99\n"
    first = load(content)
    assert (first.exit_code, first.stdout) == (0, "1 row loaded from shop.csv into sales.\n")
    assert "will need date-order set to DMY" in first.stderr
    second = load(content)
    assert (second.exit_code, second.stdout) == (1, "")
    assert "To load it again, add --again." in second.stderr
    assert (load(content, "--again").exit_code, sqlite.count("sales")) == (0, 2)


def test_a_dry_run_leaves_no_trace(load, sqlite, tmp_path):
    result = load("sold,price\n,1\n,x\n", "--dry-run", "--rejects", tmp_path / "bad.csv")
    assert (result.exit_code, result.stdout) == (1, "1 row would be loaded from shop.csv into sales; 1 rejected.\n")
    assert sqlite.run("SELECT name FROM sqlite_master") == [("sales",)]
    assert (sqlite.count("sales"), list(tmp_path.glob("*bad*"))) == (0, [])


def test_a_refused_or_partial_load_exits_with_1(load, sqlite, tmp_path):
    refused = load("sold,price\n,1\n,x\n")
    assert refused.exit_code == 1
    assert 'shop.csv, line 3, column price: "x" is not a number. Nothing was loaded.' in refused.stderr
    assert load("sold,price\n,1\n,x\n", "--rejects", tmp_path / "bad.csv").exit_code == 1
    assert load("sold,price\n,y\n", "--rejects", tmp_path / "bad.csv").exit_code == 2
    assert (sqlite.count("sales"), (tmp_path / "bad.csv").read_text()) == (1, "sold,price\n,x\n")


def test_settings_are_options(load, sqlite):
    options = "--no-header --field Prix --field sold --rename Prix=price --currency EUR --date-order MDY"
    assert load("1.234 EUR;03/04/2026\n", *options.split(), "--decimal-mark", "comma").exit_code == 0
    assert sqlite.run("SELECT * FROM sales") == [("2026-03-04", 1234)]


@pytest.mark.parametrize(
    "options",
    ["--database shop.db", "--encoding klingon", "--mode replace", "--fill a=b", "--rename a", "--time-zone Mars"],
)
def test_wrong_usage_exits_with_2(load, options):
    assert load("sold,price\n", *options.split()).exit_code == 2


def test_a_database_that_is_down_or_missing_exits_with_1(load, tmp_path):
    down = load("sold,price\n", "--database", f"postgresql://127.0.0.1:{servers.free_port()}/shop")
    assert (down.exit_code, "Cannot connect" in down.stderr) == (1, True)
    assert load("sold,price\n", "--database", f"sqlite:///{tmp_path}/typo.db").exit_code == 1
    assert not (tmp_path / "typo.db").exists()


def test_a_file_that_changes_under_the_load_is_refused(load, sqlite, monkeypatch):
    def hash_then_append(file, real=commands._sha256):
        digest = real(file)
        file.write_text("sold,price\n,1\n,2\n")
        return digest

    monkeypatch.setattr(commands, "_sha256", hash_then_append)
    assert "changed while it was read" in load("sold,price\n,1\n").stderr
    assert sqlite.count("sales") == 0


def test_the_real_command_shows_its_progress_on_a_terminal(sqlite, tmp_path):
    sqlite.run("CREATE TABLE notes (note TEXT)")
    (tmp_path / "notes.csv").write_text("note\n" + ("x" * 99 + "\n") * 30_000)
    ours, theirs = pty.openpty()
    command = [Path(sys.executable).with_name("sidings"), "load", "notes.csv", "--database", sqlite.url]
    done = subprocess.run([*command, "--table", "notes"], cwd=tmp_path, stdout=subprocess.PIPE, stderr=theirs)
    os.close(theirs)
    shown = os.read(ours, 2**16)
    os.close(ours)
    assert (done.returncode, done.stdout) == (0, b"30,000 rows loaded from notes.csv into notes.\n")
    assert b"100%" in shown
    assert not (tmp_path / ".sidings").exists()


def test_the_printed_ddl_runs(database):
    printed = CliRunner().invoke(commands.receipts_ddl, [database.kind]).stdout
    for statement in printed.split(";")[:-1]:
        database.run(statement)
    assert database.run("SELECT id, content_key, name_key FROM sidings_receipts") == []


def test_a_key_without_upsert_is_wrong_usage(load, sqlite):
    result = load("sold,price\n,1\n", "--key", "sold")
    assert (result.exit_code, sqlite.count("sales")) == (2, 0)
    assert "Add --mode upsert." in result.stderr


def test_a_sqlite_url_that_lacks_a_slash_is_explained(load):
    assert "three slashes" in load("sold,price\n", "--database", "sqlite://data/shop.db").stderr


def test_rejects_that_cannot_be_written_refuse_the_file(load, sqlite, tmp_path):
    result = load("sold,price\n,1\n,x\n", "--rejects", tmp_path / "shop.csv" / "bad.csv")
    assert (result.exit_code, sqlite.count("sales")) == (1, 0)
    assert "Cannot write the bad rows of shop.csv to" in result.stderr


def test_rejects_may_go_to_a_share_that_cannot_sync_a_folder(load, sqlite, tmp_path, monkeypatch):
    def sync_files_only(descriptor, fsync=os.fsync):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", sync_files_only)
    load("sold,price\n,1\n,x\n", "--rejects", tmp_path / "bad.csv")
    assert (sqlite.count("sales"), (tmp_path / "bad.csv").read_text()) == (1, "sold,price\n,x\n")


def test_each_folder_made_for_rejects_is_synced_and_none_above(load, tmp_path, monkeypatch):
    synced = set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    load("sold,price\n,1\n,x\n", "--rejects", tmp_path / "bad.csv")
    load("sold,price\n,2\n,x\n", "--rejects", tmp_path / "a/b/c/bad.csv")
    assert {(tmp_path / each).stat().st_ino for each in ("", "a", "a/b", "a/b/c")} <= synced
    assert tmp_path.parent.stat().st_ino not in synced


def test_json_tells_the_outcomes_apart(load, tmp_path):
    def report(content, *options):
        found = json.loads(load(content, "--json", *options).stdout)
        return [found[each] for each in ("outcome", "lines", "header", "skipped", "loaded", "rejected")]

    assert report("Sales\nsold,price\n,1\n") == ["loaded", 3, 1, 1, 1, 0]
    assert report("sold,price\n,1\n")[0] == report("sold,price\n,1\n,2\n")[0] == "duplicate"
    assert report("sold,price\n,1\n,2\n", "--only-new") == ["loaded", 3, 1, 1, 1, 0]
    assert report("sold,price\n,3\n,x\n") == report("") == ["refused", 0, 0, 0, 0, 0]
    assert report("sold,price\n,3\n,x\n", "--rejects", tmp_path / "bad.csv") == ["partial", 3, 1, 0, 1, 1]
