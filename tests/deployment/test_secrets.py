"""No other user of the machine can read a password or a shop's file."""

import shutil
import stat
from pathlib import Path

import pytest

from processes import EXAMPLES
from servers import free_port, wait_until
from sidings.deployment.refusals import WrongUsage
from sidings.node.configuration import Configuration
from sidings.testing import Harness

FILE = "shop,order_id,sold_on,sku,product,quantity,unit_price,note\nlyon,1,2026-12-14,1,Toaster,1,4.99,\n"


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def home(tmp_path):
    """As `mkdir` and an editor leave it."""
    (home := tmp_path / "home").mkdir()
    (home / "sidings.toml").write_text("")
    home.chmod(0o755)
    (home / "sidings.toml").chmod(0o644)
    return home


def test_a_home_that_was_made_by_hand_is_closed_to_others(home):
    Harness(home).close()
    assert (mode(home), mode(home / "sidings.toml")) == (0o700, 0o600)


def test_a_home_with_other_folders_stays_open_and_the_nodes_own_files_are_closed(home):
    (home / "drop").mkdir(mode=0o755)
    (home / "archive").mkdir(mode=0o755)
    (home / "store-format-0001.db").touch(mode=0o644)
    with Harness(home):
        assert {each.name for each in home.iterdir() if mode(each) & 0o077} <= {"drop", "in-hand"}
    assert mode(home) == 0o755


def test_a_password_from_a_file_shows_nowhere(site):
    (site.folder / "drop").mkdir()
    (site.folder / "drop/day.csv").write_text(FILE)
    (site.folder / "url").write_text(f"postgresql://shop:hunter2@127.0.0.1:{free_port()}/shops\n")
    values = "--set", "DropInDirectory=drop", "--set-file", "DatabaseUrl=url"
    node = site.start(EXAMPLES / "shop", EXAMPLES / "central", *values)
    wait_until(lambda: "is down" in node.log)
    site.run("backup", "saved")
    shown = node.log + Path(f"/proc/{node.process.pid}/cmdline").read_text() + site.run("status", status=None).stdout
    assert "hunter2" not in shown
    assert "`ps`" not in shown
    saved = [site.folder / "saved", *(site.folder / "saved").rglob("*")]
    assert [each for each in saved if mode(each) & 0o077] == []
    assert [each.name for each in saved if each.is_file() and b"hunter2" in each.read_bytes()] == ["values.json"]


def test_pg_dump_is_given_no_password_as_an_argument(site, postgresql):
    spy = site.folder / "pg_dump"
    spy.write_text(f'#!/bin/sh\necho "$@" > "$0.arguments"\nexec {shutil.which("pg_dump")} "$@"\n')
    spy.chmod(0o700)
    site.environment["PATH"] = f"{site.folder}:{site.environment['PATH']}"
    site.environment["SIDINGS_STORE"] = f"{postgresql.url}?sslpassword=hunter2"
    site.run("run", "--once")
    site.run("backup", "saved")
    assert "hunter2" not in spy.with_suffix(".arguments").read_text()
    assert mode(site.folder / "saved/store.dump") == 0o600


def test_a_password_on_the_command_line_is_warned_of(site):
    log = site.start("--set", "DatabaseUrl=postgresql://shop:hunter2@127.0.0.1/shops").log
    assert "--set-file" in log
    assert "hunter2" not in log


@pytest.mark.parametrize("saved", [b"%s", b"%s \n  \n", b"\xef\xbb\xbf%s\r\n\r\n"])
def test_a_value_is_read_from_a_file_as_editors_save_it(site, saved):
    (site.folder / "url").write_bytes(saved % b"sqlite:///shops.db")
    (site.folder / "drop").mkdir()
    (site.folder / "drop/day.csv").write_text(FILE)
    values = "--set-file", "DatabaseUrl=url", "--set-file", "DropInDirectory=/dev/stdin"
    site.run("deploy", EXAMPLES / "shop", EXAMPLES / "central", *values, input="drop\n")
    assert site.home.joinpath("values.json").read_text().count('"sqlite:///shops.db"') == 1


@pytest.mark.parametrize(
    ("content", "more", "message"),
    [
        (None, (), "No such file"),
        (b"\n", (), "is empty"),
        ("x".encode("utf-16"), (), "not UTF-8"),
        (b"x" * 70_000, (), "more than 64 KiB"),
        (b"x", ("--set", "DatabaseUrl=y"), "both --set and --set-file"),
    ],
    ids=range(5),
)
def test_a_file_that_gives_no_value_is_refused(site, content, more, message):
    if content:
        (site.folder / "url").write_bytes(content)
    assert message in site.run("check", EXAMPLES / "central", "--set-file", "DatabaseUrl=url", *more, status=2).stderr


def test_settings_and_placeholders_come_from_files(home, tmp_path, monkeypatch):
    (tmp_path / "link").write_text("amqp://lyon:hunter2@127.0.0.1/shops\n")
    (tmp_path / "store").write_text("sqlite:///other.db\n")
    (home / "url").write_text("sqlite:///shops.db\n")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    monkeypatch.setenv("SIDINGS_STORE_FILE", str(tmp_path / "store"))
    (home / "sidings.toml").write_text(
        'node = "lyon"\nlink = { from-file = "$CREDENTIALS_DIRECTORY/link" }\nstore = { from-file = "overridden" }\n'
        '[placeholders]\nDatabaseUrl = { from-file = "url" }\nlog.file = "a.log"\n'
    )
    loaded = Configuration.load(home, {})
    assert (loaded.link, loaded.store) == ("amqp://lyon:hunter2@127.0.0.1/shops", "sqlite:///other.db")
    assert loaded.placeholders == {"DatabaseUrl": "sqlite:///shops.db", "log.file": "a.log"}


def test_a_wrong_url_is_not_repeated(home):
    (home / "sidings.toml").write_text('store = "sidings:hunter2@host/store"')
    with pytest.raises(WrongUsage, match="Write a URL") as refusal:
        Configuration.load(home, {})
    assert "hunter2" not in str(refusal.value)


def test_commands_need_not_read_the_secrets_of_a_running_node_and_never_open_another_store(site):
    site.home.mkdir()
    (site.home / "sidings.toml").write_text('store = { from-file = "$CREDENTIALS_DIRECTORY/store" }')
    (site.folder / "store").write_text("sqlite:///other.db")
    assert "cannot be read" in site.run("run", status=2).stderr
    site.environment["CREDENTIALS_DIRECTORY"] = str(site.folder)
    node = site.start()
    del site.environment["CREDENTIALS_DIRECTORY"]
    assert site.json("status")["node"]["running"]
    node.stop()
    for command in ("status", "run"):
        assert "store in " in site.run(command, status=2).stderr
    assert not (site.home / "store.db").exists()
