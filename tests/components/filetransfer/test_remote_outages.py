import random

import pytest

import servers
from file_servers import make_key, on
from sidings.testing import Harness
from sidings_components.filetransfer.offers import Offers
from sidings_kit.folders import RemoteFolder


def reason(inbox):
    inbox.wait(0)
    return inbox.status["down"]["reason"]


@on()
def test_connections_that_the_server_closes_are_no_outage(inbox, remote):
    inbox.watch(**remote.settings)
    for number in range(10):
        remote.drop(f"{number}.csv")
        inbox.wait(0)
        assert inbox.status["down"] is None
        remote.line.cut()
    inbox.wait()
    assert (len(inbox.sent), remote.files) == (10, {})


@on()
def test_a_server_that_falls_silent_is_an_outage_that_ends_by_itself(inbox, remote):
    inbox.watch(timeout=1500, **remote.settings)
    inbox.wait(0)
    remote.line.swallow()
    assert "127.0.0.1" in reason(inbox) or "s3://shops" in reason(inbox)
    remote.line.cut()
    remote.line.restore()
    remote.drop("a.csv")
    inbox.wait()
    assert (inbox.status["down"], len(inbox.sent)) == (None, 1)


@on()
@pytest.mark.parametrize("request_name", ["read", "remove"])
def test_a_line_that_drops_loses_and_doubles_nothing(inbox, remote, monkeypatch, request_name):
    real = getattr(RemoteFolder, request_name)
    remote.drop("a.csv", content := random.Random(1).randbytes(100_000))
    inbox.watch(**remote.settings)
    with monkeypatch.context() as patch:
        patch.setattr(RemoteFolder, request_name, lambda *given: (remote.line.down(), real(*given)))
        inbox.wait()
    assert inbox.status["down"] and list(remote.files.values()) == [content]
    remote.line.restore()
    inbox.node.restart(down_for=400 * 86400)
    sent_before, inbox.sent = len(inbox.sent), inbox.node.record("Next")
    inbox.wait()
    assert (sent_before + len(inbox.sent), remote.files) == (1, {})
    assert [file.read_bytes() for file in inbox.archived] == [content]


@on("sftp", "ftp", "smb")
def test_a_missing_folder_is_down_and_is_not_made(inbox, remote):
    remote.path.rmdir()
    inbox.watch(**remote.settings)
    assert f"{remote.name} " in reason(inbox) and not remote.path.exists()


@on("s3")
def test_a_missing_bucket_is_down(inbox, remote):
    inbox.watch(**remote.settings | {"folder": "s3://other/in"})
    assert reason(inbox) == "The bucket other does not exist."


@on("ftp", "smb")
def test_a_wrong_password_is_named_and_not_shown(inbox, remote):
    inbox.watch(**remote.settings | {"password": "hunter2"})
    assert "refuses the login" in reason(inbox) and "hunter2" not in reason(inbox)


def test_an_unknown_host_key_shows_its_fingerprint_and_the_line_that_trusts_it(inbox, remote):
    known_hosts = remote.settings["known_hosts"]
    known_hosts.write_text(f"# none yet\n@cert-authority * {remote.server.host_key}\nhalf a line\n")
    remote.drop("a.csv")
    inbox.watch(**remote.settings)
    assert "is unknown: SHA256:" in reason(inbox)
    with known_hosts.open("a") as file:
        file.write(reason(inbox).partition(f"{known_hosts}: ")[2])
    inbox.wait()
    assert (inbox.status["down"], len(inbox.sent)) == (None, 1)


def test_a_wrong_or_revoked_host_key_is_never_trusted(inbox, remote, tmp_path):
    known_hosts = remote.settings["known_hosts"]
    right = known_hosts.read_text()
    known_hosts.write_text(f"{right.split()[0]} {make_key(tmp_path / 'other')}")
    remote.drop("a.csv")
    inbox.watch(**remote.settings)
    assert "has another" in reason(inbox)
    known_hosts.write_text(f"{right}@revoked * {remote.server.host_key}")
    assert "is revoked" in reason(inbox)
    assert list(remote.files) == ["a.csv"]


def test_a_key_may_have_a_passphrase(inbox, remote, tmp_path):
    public = make_key(tmp_path / "key", "open sesame")
    inbox.watch(**remote.settings | {"private_key": tmp_path / "key"})
    assert "passphrase" in reason(inbox)
    inbox.watch(**remote.settings | {"private_key": tmp_path / "key", "passphrase": "open sesame"})
    assert "refuses the login" in reason(inbox)
    with (remote.server.folder / "authorized").open("a") as authorized:
        authorized.write(f"\n{public}")
    inbox.wait(0)
    assert inbox.status["down"] is None


@on("ftps")
def test_a_certificate_is_checked(inbox, remote):
    inbox.watch(**remote.settings | {"ca": ""})
    assert "certificate verify failed" in reason(inbox)
    inbox.watch(**remote.settings | {"folder": remote.url.replace("127.0.0.1", "localhost")})
    assert "mismatch" in reason(inbox)


@pytest.mark.parametrize(
    ("remote", "store", "leave"),
    [("sftp", "own", False), ("s3", "shared", False), ("sftp", "shared", True)],
    indirect=["remote"],
)
def test_two_nodes_take_each_file_once(remote, inbox_on, tmp_path, request, store, leave):
    options = {"store": request.getfixturevalue("postgresql").url} if store == "shared" else {}
    names = [f"{number:02}.csv" for number in range(20)]
    with (
        Harness(tmp_path / "a", live=True, node="a", **options) as a,
        Harness(tmp_path / "b", live=True, node="b", **options) as b,
    ):
        inboxes = [inbox_on(each) for each in (a, b)]
        for inbox in inboxes:
            inbox.watch(**remote.settings, quiet_time="10ms", polling_period=20, leave_in_place=leave)
        for name in names:
            remote.drop(name)
        servers.wait_until(lambda: sum(len(each.sent) for each in inboxes) >= len(names))
        # The last file comes in behind any repeat.
        remote.drop("last.csv")
        servers.wait_until(lambda: any(name == "last.csv" for each in inboxes for name, _ in each.received))
        assert sorted(name for each in inboxes for name, _ in each.received) == [*names, "last.csv"]


@pytest.mark.parametrize("is_remote", [False, True])
def test_the_files_of_an_unfinished_claim_keep_their_order(inbox, remote, monkeypatch, is_remote):
    names = [f"{number}.csv" for number in random.Random(1).sample(range(100), 8)]
    for age, name in enumerate(names, 1):
        remote.drop(name, modified=age)
    inbox.watch(**remote.settings if is_remote else {"folder": remote.path})
    with monkeypatch.context() as patch:
        patch.setattr(Offers, "accept", lambda *_, **__: 1 / 0)
        inbox.wait()
    assert all(name.startswith(".sidings-claim.") for name in remote.names)
    inbox.wait()
    assert [each.message.environment["File/Name"] for each in inbox.sent] == names
