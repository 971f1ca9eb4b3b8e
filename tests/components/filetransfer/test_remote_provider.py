import random

import pytest

from file_servers import PASSWORD, USER, on
from sidings.api import DescriptorError, Fault, Message, local_name
from sidings_components.filetransfer.remote.writing import RemoteWriter
from sidings_kit.folders import RemoteFolder

PETALS = {
    "ftp": "http://petals.ow2.org/components/ftp/version-3",
    "sftp": "http://petals.ow2.org/components/sftp/version-1",
}


def write(node, content, **properties):
    node.call("Files", Message(properties=properties, attachments=(node.attach("a.csv", content),)))


def names(reply):
    return [element.text for element in reply.xml.iterfind(".//{*}filename")]


@on()
def test_files_are_written_to_names_made_of_properties(node, provide, remote):
    provide(**remote.settings, filename="{shop}/2026/prices.csv", if_exists="replace")
    large = random.Random(1).randbytes(9_000_000 if remote.url.startswith("s3") else 600_000)
    for shop, content in (("Zürich", b"old"), ("Zürich", large), ("S 2", b"")):
        write(node, content, shop=shop)
    with pytest.raises(Fault):
        write(node, b"1", shop="..")
    assert remote.files == {"Zürich/2026/prices.csv": large, "S 2/2026/prices.csv": b""}


@on("plain sftp", "ftp", "smb", "s3")
@pytest.mark.parametrize(("if_exists", "left"), [("keep-both", [b"1", b"2"]), ("replace", [b"2"]), ("fail", [b"1"])])
def test_a_name_that_is_taken(node, provide, remote, if_exists, left):
    provide(**remote.settings, if_exists=if_exists)
    remote.drop("a.csv", b"1")
    node.send("Files", Message(attachments=(node.attach("a.csv", b"2"),)))
    node.drain()
    assert (sorted(remote.files.values()), remote.files["a.csv"]) == (left, left[0])
    assert len(node.held()) == (if_exists == "fail")


@on()
def test_an_upload_that_is_cut_is_never_seen_and_spares_the_old_file(node, provide, remote, monkeypatch):
    def cut_in_the_middle(self, file, source, progress, **options):
        real(self, file, source, lambda: source.tell() > 300_000 and remote.line.down(), **options)

    provide(**remote.settings, if_exists="replace")
    remote.drop("a.csv", b"old")
    real, new = RemoteFolder.write, bytes(600_000)
    with monkeypatch.context() as patch:
        patch.setattr(RemoteFolder, "write", cut_in_the_middle)
        node.send("Files", Message(attachments=(node.attach("a.csv", new),)))
        node.drain()
    assert {name: data for name, data in remote.files.items() if not name.startswith(".")} == {"a.csv": b"old"}
    remote.line.restore()
    node.clock.advance(60)
    assert (remote.files, node.held()) == ({"a.csv": new}, [])


@on()
@pytest.mark.parametrize("before", [[], [b"another's"]])
def test_a_rerun_writes_no_second_file(node, provide, remote, monkeypatch, before):
    provide(**remote.settings, filename="out.xml")
    for content in before:
        remote.drop("out.xml", content)
    real = RemoteWriter.write
    with monkeypatch.context() as patch:
        patch.setattr(RemoteWriter, "write", lambda *given, **options: (real(*given, **options), 1 / 0))
        node.send("Files", "<a/>")
        node.drain()
    node.clock.advance(5)
    assert (sorted(remote.files.values()), node.held(), node.ask("status")["waiting"]) == ([b"<a/>", *before], [], 0)


@on("sftp", "ftp")
def test_a_link_on_the_server_is_not_followed(node, provide, remote):
    outside = remote.server.place(remote.server, None)
    (remote.path / "S1").symlink_to(outside.path)
    provide(**remote.settings, filename="{shop}/a.csv")
    with pytest.raises(Fault, match="a file or a link"):
        write(node, b"1", shop="S1")
    assert outside.files == {}


@on("smb")
def test_a_value_names_no_hidden_stream_on_a_share(node, provide, remote):
    provide(**remote.settings, filename="{shop}.csv")
    with pytest.raises(Fault, match="cannot have"):
        write(node, b"1", shop="a.csv:b")


@on()
def test_files_are_listed_fetched_and_deleted(node, provide, remote):
    provide(**remote.settings)
    for name in ("a.csv", "b.csv", "c.xml"):
        remote.drop(name, b"<c/>")
    assert names(node.call("Files", "<dir/>", operation="dir")) == ["a.csv", "b.csv", "c.xml"]
    reply = node.call("Files", "<mget><filename>*.csv</filename></mget>", operation="mget")
    assert sorted((each.name, each.inline) for each in reply.attachments) == [("a.csv", b"<c/>"), ("b.csv", b"<c/>")]
    assert len(list(node.node.home.path.glob("archive/*/*/*.csv"))) == 2
    assert names(node.call("Files", "<del><filename>*</filename></del>", operation="del")) == ["c.xml"]
    assert remote.files == {}


class PetalsUnit:
    def __init__(self, node, provide, remote):
        self.node, self._provide = node, provide
        self.scheme = remote.url.partition(":")[0]
        self.server = {"server": "127.0.0.1", "port": remote.line.port, "folder": remote.path}
        self.login = {"user": "anonymous", "password": PASSWORD}
        if self.scheme == "sftp":
            keys = {"privatekey": remote.settings["private_key"], "known_hosts": remote.settings["known_hosts"]}
            self.login = {"user": USER} | keys

    def deploy(self, **settings):
        self._provide(PETALS[self.scheme], on=(), **settings)

    def ask(self, operation, connection=None, **children):
        if connection:
            children["connection"] = "".join(f"<{name}>{value}</{name}>" for name, value in connection.items())
        markup = "".join(f"<{name}>{value}</{name}>" for name, value in children.items())
        request = f'<{operation} xmlns="{PETALS[self.scheme]}">{markup}</{operation}>'
        return self.node.call("Files", request, operation=operation)


@pytest.fixture
def petals(node, provide, remote):
    return PetalsUnit(node, provide, remote)


@on("ftp", "sftp")
def test_a_petals_unit_runs(petals, remote):
    petals.deploy(**petals.server, **petals.login)
    petals.ask("put", body="&lt;a>é&lt;/a>", filename="a.xml")
    with pytest.raises(Fault, match="a file of that name exists") as fault:
        petals.ask("put", body="other", filename="a.xml")
    assert local_name(fault.value.message.xml) == "ioFault"
    assert petals.ask("get", filename="a.xml").xml[0].text == "é"
    assert names(petals.ask("dir")) == ["a.xml"]
    petals.deploy(**petals.server, **petals.login, overwrite=True, delete_processed_files=True)
    petals.ask("put", body="other", filename="a.xml")
    assert petals.ask("getAsAttachment", filename="a.xml").attachments[0].inline == b"other"
    assert remote.files == {}


@on("ftp")
def test_a_petals_folder_may_start_where_the_login_does(petals, remote):
    petals.deploy(**petals.server | {"folder": remote.name}, **petals.login)
    for name in ("a", "b"):
        petals.ask("put", body="1", filename=name)
        assert names(petals.ask("dir"))[-1] == name


@on("ftp")
def test_a_request_names_its_own_server_only_if_the_unit_allows_it(petals, remote):
    connection = petals.server | petals.login
    with pytest.raises(DescriptorError, match="allow-server"):
        petals.deploy(user="anonymous")
    for allowed in ([], "127.0.0.1"):
        petals.deploy(**connection, allow_server=allowed)
        with pytest.raises(Fault, match="does not allow"):
            petals.ask("put", connection, body="1", filename="a")
    assert remote.line.connections == 0
    petals.deploy(**connection, allow_server=f"127.0.0.1:{remote.line.port}")
    with pytest.raises(Fault, match="refuses the login"):
        petals.ask("dir", petals.server)
    petals.ask("put", connection, body="1", filename="a")
    assert remote.files == {"a": b"1"}
