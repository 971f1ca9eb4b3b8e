import getpass
import os
import random
import time

import pytest
import smbclient

import archives
from file_servers import KINDS, PASSWORD, on
from sidings_components.filetransfer.archive import Archive
from sidings_kit.folders import RemoteFolder, ftp

ROWS = b"a,b\n1,2\n"
DAY = 86400


@pytest.fixture
def after(monkeypatch):
    """Does something once, just after a request to the server."""

    def arrange(request, action):
        real = getattr(RemoteFolder, request)

        def replacement(*arguments, **options):
            monkeypatch.setattr(RemoteFolder, request, real)
            result = real(*arguments, **options)
            action()
            return result

        monkeypatch.setattr(RemoteFolder, request, replacement)

    return arrange


def contents(inbox):
    return [exchange.message.attachments[0].inline for exchange in inbox.sent]


@on(*KINDS)
def test_files_are_taken_once_archived_and_removed(inbox, remote):
    large = random.Random(1).randbytes(700_000)
    wanted = {"sales_S1.csv": large, "lyon/sales_Zürich.csv": b"", "lyon/old 1/sales_S1.csv": ROWS}
    others = {"notes.txt": ROWS, "sales_S2.csv.part": ROWS, ".hidden/sales_S3.csv": ROWS}
    for name, content in (wanted | others).items():
        remote.drop(name, content)
    inbox.watch(**remote.settings, filename="sales_{shop}.csv", subfolders=True)
    inbox.wait(1)
    assert (inbox.status["down"], inbox.received) == (None, [])
    inbox.wait(1)
    inbox.wait()
    assert inbox.received == sorted((name.rpartition("/")[2], content) for name, content in wanted.items())
    assert {(each.origin, each.message.properties["shop"]) for each in inbox.sent} == {
        (inbox.node.node.name, "S1"),
        ("lyon", "Zürich"),
        ("lyon", "S1"),
    }
    assert (remote.files, inbox.warnings) == (others, [])
    assert {"/".join(file.relative_to(inbox.home).parts[3:]): file.read_bytes() for file in inbox.archived} == wanted
    assert inbox.node.ask("trace", name="sales_Zürich.csv")
    assert "s3cr" not in str([each.message.environment for each in inbox.sent])
    assert not list(inbox.home.glob("downloads/*"))


@on()
def test_a_file_waits_for_its_marker_and_both_move_on_the_server_replacing_nothing(inbox, remote):
    inbox.watch(**remote.settings, marker=".ok", subfolders=True, backup_directory=f"{remote.url}/done")
    for content in (b"first", b"second"):
        remote.drop("lyon/a.csv", content)
        inbox.wait()
        assert [each.rpartition("/")[2] for each in inbox.warnings] == ["a.csv waits for its marker a.csv.ok."]
        remote.drop("lyon/a.csv.ok", b"")
        inbox.wait()
    inbox.wait()
    assert contents(inbox) == [b"first", b"second"]
    assert inbox.sent[0].message.environment["File/Marker"] == "a.csv.ok"
    assert all(name.startswith("done/lyon/a") for name in remote.files)
    assert sorted(remote.files.values()) == [b"", b"", b"first", b"second"]


def test_only_a_marker_that_is_newer_ends_the_wait(inbox, remote):
    for name, modified in {"a.csv": 100, "a.csv.ok": 101, "b.csv": 100, "b.csv.ok": 100}.items():
        remote.drop(name, modified=modified)
    inbox.watch(**remote.settings, marker=".ok")
    inbox.wait(0)
    assert sorted(remote.files) == ["b.csv", "b.csv.ok"]


@on()
def test_a_file_that_changes_during_its_download_is_not_taken(inbox, remote, after):
    remote.drop("a.csv", b"old", modified=int(time.time()) // 60 * 60)
    after("read", lambda: remote.drop("a.csv", b"new", modified=int(time.time()) // 60 * 60 + 1))
    inbox.watch(**remote.settings)
    inbox.wait()
    assert contents(inbox) == []
    inbox.wait()
    assert (contents(inbox), remote.files) == ([b"new"], {})


@on("sftp", "plain sftp", "s3")
def test_a_file_that_is_uploaded_anew_before_the_removal_is_kept(inbox, remote, monkeypatch):

    store, uploads = Archive.store, [b"second"]
    monkeypatch.setattr(
        Archive, "store", lambda *given: (uploads and remote.drop("a.csv", uploads.pop()), store(*given))[1]
    )
    remote.drop("a.csv", b"first")
    inbox.watch(**remote.settings)
    inbox.wait()
    inbox.wait()
    assert (contents(inbox), remote.files) == ([b"first", b"second"], {})


@on()
def test_a_file_that_is_left_in_place_is_taken_again_only_when_it_changes(inbox, remote):
    remote.drop("a.csv", b"one", modified=1000)
    inbox.watch(**remote.settings, leave_in_place=True)
    inbox.wait()
    inbox.node.restart(down_for=400 * DAY)
    inbox.wait()
    assert contents(inbox) == [b"one"]
    for content, modified in ((b"two", DAY), (b"one", 1000)):
        remote.drop("a.csv", content, modified)
        inbox.wait()
    assert (contents(inbox), remote.files) == ([b"one", b"two", b"one"], {"a.csv": b"one"})
    assert len(inbox.archived) == 3


@on("ftp")
def test_a_change_within_the_minute_that_an_ftp_listing_shows_is_seen(inbox, remote):
    inbox.watch(**remote.settings, leave_in_place=True)
    minute = int(time.time()) // 60 * 60
    for second, content in enumerate([b"one", b"two"]):
        remote.drop("a.csv", content, minute + second)
        inbox.wait()
    assert contents(inbox) == [b"one", b"two"]


def test_a_local_file_can_be_left_in_place_and_needs_a_new_marker_each_time(inbox):
    inbox.watch(leave_in_place=True, marker=".ok", subfolders=True, backup_directory=inbox.path / "kept")
    inbox.drop("a.csv", b"one")
    os.utime(inbox.drop("a.csv.ok"), (1, 1))
    inbox.wait()
    file = inbox.drop("a.csv", b"longer")
    inbox.wait()
    assert (contents(inbox), inbox.warnings) == ([b"one"], ["a.csv waits for its marker a.csv.ok."])
    with file.open("ab"):
        inbox.drop("a.csv.ok")
        inbox.wait()
        assert inbox.warnings == ["a.csv cannot be taken: it is open for writing."]
    inbox.wait()
    assert contents(inbox) == [b"one", b"longer"]
    assert file.read_bytes() == b"longer"


@pytest.mark.parametrize(("days_away", "times_taken"), [(1, 1), (31, 2)])
def test_files_that_vanish_for_a_while_are_not_new(inbox, tmp_path, days_away, times_taken):
    inbox.watch(leave_in_place=True)
    file = inbox.drop("a.csv")
    inbox.wait()
    file.rename(tmp_path / "away")
    inbox.wait()
    inbox.node.restart(down_for=days_away * DAY)
    inbox.wait()
    (tmp_path / "away").rename(file)
    inbox.wait()
    assert len(inbox.sent) == times_taken


@on("sftp", "ftp")
def test_a_folder_that_may_not_be_changed_gives_each_file_once_and_says_so(inbox, remote):
    remote.drop("a.csv")
    remote.path.chmod(0o555)
    inbox.watch(**remote.settings)
    inbox.wait()
    inbox.wait()
    [warning] = inbox.warnings
    assert "a.csv is accepted, but cannot be removed" in warning and "leave-in-place" in warning
    remote.path.chmod(0o755)
    inbox.wait(61)
    assert (len(inbox.sent), len(inbox.archived), remote.files, inbox.warnings) == (1, 1, {}, [])


def test_a_file_stays_on_the_server_until_it_is_archived(inbox, remote, tmp_path):
    (tmp_path / "obstacle").touch()
    remote.drop("a.csv")
    inbox.watch(**remote.settings, backup_directory=tmp_path / "obstacle/kept")
    inbox.wait()
    assert "cannot be archived" in inbox.warnings[0] and list(remote.files.values()) == [ROWS]
    (tmp_path / "obstacle").unlink()
    inbox.wait(61)
    inbox.wait()
    assert (len(inbox.sent), (tmp_path / "obstacle/kept/a.csv").read_bytes()) == (1, ROWS)
    assert list(remote.path.iterdir()) == []


@on("sftp", "ftp")
def test_odd_files_hold_up_no_others(inbox, remote):
    remote.drop(os.fsdecode(b"caf\xe9.csv"))
    remote.drop(" two  spaces 1 Jan 1 2020 .csv")
    remote.drop("..\\up.csv")
    remote.drop("secret.csv").chmod(0)
    (remote.path / "link.csv").symlink_to("/etc/hostname")
    inbox.watch(**remote.settings)
    inbox.wait()
    assert inbox.received == [(" two  spaces 1 Jan 1 2020 .csv", ROWS), ("caf%E9.csv", ROWS)]
    assert len(inbox.warnings) == 3
    assert sorted(each.name for each in remote.path.iterdir()) == ["..\\up.csv", "link.csv", "secret.csv"]


@on("s3")
def test_keys_that_are_no_paths_lead_nowhere(inbox, remote, tmp_path):
    for name in ("../up.csv", "/root.csv", "a/../../up.csv", "x" * 300, "folder/", "good.csv"):
        remote.drop(name)
    inbox.watch(**remote.settings, subfolders=True)
    inbox.wait()
    assert inbox.received == [("good.csv", ROWS)]
    assert [file.name for file in tmp_path.rglob("*.csv")] == ["good.csv"]
    assert len(inbox.warnings) == 2


@on("s3")
def test_all_pages_of_a_listing_are_read(inbox, remote, monkeypatch):
    monkeypatch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "2")
    for number in range(5):
        remote.drop(f"{number}.csv")
    inbox.watch(**remote.settings, leave_in_place=True)
    inbox.wait()
    assert len(inbox.sent) == 5


@on("smb")
def test_a_file_that_is_open_for_writing_on_a_share_waits(inbox, remote):

    login = {"username": getpass.getuser(), "password": PASSWORD, "port": remote.server.port, "connection_cache": {}}
    inbox.watch(**remote.settings)
    with smbclient.open_file(rf"\\127.0.0.1\shops\{remote.name}\a.csv", "wb", 0, share_access="rwd", **login) as file:
        file.write(b"half")
        inbox.wait()
        assert "being used by another process" in inbox.warnings[0]
        file.write(b" and half")
    inbox.wait()
    smbclient.reset_connection_cache(connection_cache=login["connection_cache"])
    assert contents(inbox) == [b"half and half"]


@on("sftp", "ftp", "smb", "s3")
def test_a_scan_of_unchanged_files_makes_no_request_for_each(inbox, remote):
    def sent_in_a_scan():
        inbox.wait()
        sent = []
        remote.line.rewrite = lambda data: sent.append(data) or data
        inbox.wait(0)
        return len(sent)

    for number in range(30):
        remote.drop(f"{number}.csv", modified=1000)
    inbox.watch(**remote.settings, leave_in_place=True)
    assert 0 < sent_in_a_scan() < 30
    assert len(inbox.sent) == 30


@pytest.mark.parametrize(
    ("line", "name", "kind"),
    [
        ("-rw-r--r--    1 ftp      ftp           12 Dec 31 07:45 a b.csv", "a b.csv", "file"),
        ("drwxr-xr-x+ 2 Domain Users 4096 Jan  1  2020 2020 old", "2020 old", "folder"),
        ("-rw-r--r--    1 ftp      12          4096 Dec 31 07:45 a.csv", "a.csv", "file"),
        ("drwxr-xr-x    2 65534    0           4096 Dec 31 07:45 lyon", "lyon", "folder"),
        ("12-31-26  07:45AM                   12 a b.csv", "a b.csv", "file"),
        ("12-31-2026  19:45       <DIR>          lyon", "lyon", "folder"),
    ],
)
def test_the_lines_of_ftp_listings(line, name, kind):
    assert ftp.parse_line(line)[:2] == (name, kind)


PLUGIN = """
from sidings.api import hook
from sidings_kit.folders import Connection, Entry, FolderKind


class Shelf(Connection):
    connect = close = lambda self: None

    def list(self, folder):
        return iter([self.look(folder / "a.csv"), Entry("../../up.csv", "file", 5)])

    def look(self, file):
        return Entry(file.name, "file", 5)

    def read(self, file, size):
        yield self.login.url.host.encode()


@hook
def sidings_folders():
    return [FolderKind("shelf", Shelf)]
"""


def test_a_plugin_brings_a_kind_of_folder_whose_names_lead_nowhere(inbox, tmp_path):
    plugin = archives.component("shelf", {"plugin.py": PLUGIN}, extra="<s:extends>sidings_folders</s:extends>")
    inbox.node.install(archives.write(tmp_path / "shelf.zip", plugin))
    inbox.watch(folder="shelf://store/in", leave_in_place=True)
    inbox.wait()
    assert inbox.received == [("a.csv", b"store")]
    assert inbox.warnings == ['shelf://store/in lists "../../up.csv", which is no plain name, and is not read.']


@pytest.mark.parametrize("length", [256, 2**24])
def test_a_name_that_is_too_long_is_reported_briefly(inbox, tmp_path, length):
    code = PLUGIN.replace('"../../up.csv"', f'"x" * {length}')
    plugin = archives.component("shelf", {"plugin.py": code}, extra="<s:extends>sidings_folders</s:extends>")
    inbox.node.install(archives.write(tmp_path / "shelf.zip", plugin))
    inbox.watch(folder="shelf://store/in", leave_in_place=True)
    inbox.wait()
    [warning] = inbox.warnings
    assert inbox.received == [("a.csv", b"store")]
    assert "is not read" in warning and len(warning) < 1000
