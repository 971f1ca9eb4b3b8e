import errno
import os

import pytest

from sidings.api import Fault, Message, Rejected, local_name, namespace_of
from sidings_components.filetransfer import provider, writing
from sidings_components.filetransfer.archive import Archive

OURS = "urn:sidings:filetransfer"
V2 = "http://petals.ow2.org/components/filetransfer/version-2"
V3 = "http://petals.ow2.org/components/filetransfer/version-3"


def files(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def fill(folder, **contents):
    """`a_xml=…` makes a.xml. The first is the oldest."""
    for age, (name, content) in enumerate(contents.items()):
        file = folder / name.replace("_", ".")
        file.write_bytes(content)
        os.utime(file, (age, age))


def ask(node, operation, *names, namespace=V3, child="filename"):
    children = "".join(f"<{child}>{name}</{child}>" for name in names)
    return node.call("Files", f'<{operation} xmlns="{namespace}">{children}</{operation}>', operation=operation)


def names(reply):
    return [element.text for element in reply.xml.iterfind(".//{*}filename")]


def attached(reply):
    return {attachment.name: attachment.inline for attachment in reply.attachments}


def with_files(node, *pairs, content=b""):
    return Message(content, attachments=tuple(node.attach(name, data) for name, data in pairs))


def send(node, message, operation=""):
    node.send("Files", message, operation=operation)
    node.drain()


def test_each_message_gets_a_file_of_its_own(node, provide):
    folder = provide()
    send(node, "<a/>")
    send(node, "<a/>")
    assert list(files(folder).values()) == [b"<a/>", b"<a/>"]
    assert {file.suffix for file in folder.iterdir()} == {".xml"}


@pytest.mark.parametrize("mode", ["attachment", "bytes"])
def test_folder_to_folder_copies_the_file_alone_under_its_name(node, provide, tmp_path, mode):
    folder = provide()
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "sales.csv").write_bytes(b"1,2")
    node.deploy_services(
        f"""<consumes interface-name="my:Files" service-name="my:Files">
          <filetransfer:folder>{tmp_path}/in</filetransfer:folder>
          <filetransfer:transfer-mode>{mode}</filetransfer:transfer-mode>
        </consumes>"""
    )
    node.drain()
    node.clock.advance(2)
    assert files(folder) == {"sales.csv": b"1,2"}


@pytest.mark.parametrize(
    ("mode", "written"),
    [("content-and-attachments", [b"1", b"<a/>"]), ("content-only", [b"<a/>"]), ("attachments-only", [b"1"])],
)
def test_version_2_writes_what_the_copy_mode_says(node, provide, mode, written):
    folder = provide(V2, on=["write_directory"], copy_mode=mode, file_pattern="order.xml")
    send(node, with_files(node, ("a.csv", b"1"), content=b"<a/>"), "write")
    assert sorted(files(folder).values()) == written
    assert all(file.name == "a.csv" or file.match("order-*.xml") for file in folder.iterdir())


@pytest.mark.parametrize(
    ("request_", "written"),
    [
        (f'<f:put xmlns:f="{V3}"> <order>1</order> </f:put>', b">1</order>"),
        ("<put>a,b &amp; c</put>", b"a,b & c"),
        ("<order>1</order>", b"<order>1</order>"),
    ],
)
def test_put_writes_what_it_wraps(node, provide, request_, written):
    folder = provide(V3)
    [name] = names(node.call("Files", request_, operation="put"))
    assert name.startswith("content-")
    assert files(folder)[name].endswith(written)


def test_mput_writes_every_attachment_even_of_one_name(node, provide):
    folder = provide(V3)
    send(node, with_files(node, ("a.csv", b"1"), ("a.csv", b"2"), ("big", bytes(100_000)), content=b"<mput/>"), "mput")
    assert sorted(files(folder).values()) == [bytes(100_000), b"1", b"2"]


@pytest.mark.parametrize(
    ("rule", "kept", "held"), [("keep-both", [b"<a/>", b"<b/>"], 0), ("replace", [b"<b/>"], 0), ("fail", [b"<a/>"], 1)]
)
def test_a_name_that_is_taken(node, provide, rule, kept, held):
    folder = provide(filename="out.xml", if_exists=rule)
    send(node, "<a/>")
    send(node, "<b/>")
    assert sorted(files(folder).values()) == kept
    assert len(node.held()) == held


def test_two_exchanges_with_one_name_and_the_same_bytes_are_two_files(node, provide):
    folder = provide(filename="out.xml")
    send(node, "<a/>")
    send(node, "<a/>")
    assert len(files(folder)) == 2


@pytest.mark.parametrize(
    ("settings", "before"),
    [
        ({}, {}),
        ({"filename": "order-{id}.xml"}, {}),
        ({"filename": "out.xml"}, {}),
        ({"filename": "out.xml", "if_exists": "fail"}, {}),
        ({"filename": "out.xml"}, {"out_xml": b"someone else's"}),
    ],
)
def test_a_rerun_writes_no_second_file(node, provide, monkeypatch, settings, before):
    folder = provide(**settings)
    fill(folder, **before)
    with monkeypatch.context() as patch:
        patch.setattr(writing, "sync_folder", lambda _: 1 / 0)
        send(node, "<a/>")
    written = files(folder)
    assert len(written) == len(before) + 1
    node.restart()
    node.clock.advance(600)
    assert files(folder) == written
    assert node.held() == []


def test_a_full_disk_shows_no_half_file_and_the_message_waits(node, provide, monkeypatch):
    visible = []

    def fill_up(path, source):
        path.write_bytes(source.read(2))
        visible.extend(path.parent.glob("[!.]*"))
        raise OSError(errno.ENOSPC, "No space left on device")

    folder = provide(filename="out.xml")
    with monkeypatch.context() as patch:
        patch.setattr(writing, "write_synced", fill_up)
        send(node, "<a/>")
        node.clock.advance(600)
    assert (visible, files(folder), node.held()) == ([], {}, [])
    node.clock.advance(10)
    assert files(folder) == {"out.xml": b"<a/>"}


def test_a_missing_folder_is_waited_for(node, provide):
    folder = provide(filename="out.xml")
    folder.rmdir()
    send(node, "<a/>")
    node.clock.advance(600)
    assert not folder.exists()
    folder.mkdir()
    node.clock.advance(10)
    assert files(folder) == {"out.xml": b"<a/>"}


@pytest.mark.parametrize("name", ["../out", "{tmp}/out", "sub/out", "..\\out", "..", ".profile", "a\nb", "x" * 256])
def test_names_from_messages_stay_inside_the_folder(node, provide, tmp_path, name):
    name = name.format(tmp=tmp_path)
    folder = provide()
    (tmp_path / "out").write_text("<private/>")
    send(node, with_files(node, ("fine.csv", b"1"), (name, b"2")))
    send(node, Message(b"<a/>", environment={"File/Name": name}))
    assert ["not a plain file name" in held["reason"] for held in node.held()] == [True, True]
    for operation in ("get", "getAsAttachment", "mget", "checkFile", "del"):
        with pytest.raises(Fault, match="not a plain file name"):
            ask(node, operation, name)
    assert files(folder) == {}
    assert (tmp_path / "out").read_text() == "<private/>"


@pytest.mark.parametrize("rule", ["keep-both", "replace"])
def test_links_are_not_followed(node, provide, tmp_path, rule):
    folder = provide(filename="link.xml", if_exists=rule)
    (tmp_path / "private").write_text("<private/>")
    (folder / "link.xml").symlink_to(tmp_path / "private")
    with pytest.raises(Fault, match="No finished file"):
        ask(node, "get", "link.xml")
    send(node, "<a/>")
    assert (tmp_path / "private").read_text() == "<private/>"
    assert b"<a/>" in files(folder).values()


def test_get_returns_the_oldest_match_and_archives_it(node, provide, tmp_path):
    folder = provide(V3, backup_directory=tmp_path / "kept")
    fill(folder, b_xml=b"<b/>", a_xml=b"<a/>")
    reply = ask(node, "get", "*.xml")
    assert (reply.xml.tag, [child.tag for child in reply.xml]) == (f"{{{V3}}}getResponse", ["b"])
    assert (list(files(folder)), files(tmp_path / "kept")) == (["a.xml"], {"b.xml": b"<b/>"})


def test_get_leaves_a_file_that_is_not_xml(node, provide):
    folder = provide(V3)
    fill(folder, a_csv=b"1,2")
    with pytest.raises(Fault, match=r"a\.csv: Not usable as XML") as fault:
        ask(node, "get", "a.csv")
    assert fault.value.message.xml.tag == f"{{{V3}}}ioFault"
    reply = ask(node, "getAsAttachment", "a.csv")
    assert reply.xml.find("{*}attachment/{*}filename/{*}Include").get("href") == "cid:a.csv"
    assert (attached(reply), files(folder)) == ({"a.csv": b"1,2"}, {})


def test_mget_takes_each_finished_match_once_up_to_its_limit(node, provide, monkeypatch):
    monkeypatch.setattr(provider, "MOST_FETCHED", 2)
    folder = provide(V3)
    fill(folder, open_csv=b"0", a_csv=b"1", b_txt=b"2", c_csv=b"3", d_xml=b"4")
    with (folder / "open.csv").open("ab"):
        replies = [ask(node, "mget", "*.csv", "a.*", "b.txt") for _ in range(3)]
    assert [attached(reply) for reply in replies] == [{"a.csv": b"1", "b.txt": b"2"}, {"c.csv": b"3"}, {}]
    assert len(replies[0].xml.findall("{*}attachments/{*}filename/{*}Include")) == 2
    assert sorted(files(folder)) == ["d.xml", "open.csv"]


def test_version_2_gets_files_in_the_namespace_of_the_request(node, provide):
    folder = provide(V2, on=["read_directory"])
    fill(folder, a_xml=b"<a/>", b_csv=b"1")
    assert ask(node, "getFile", "*.xml", namespace="urn:own", child="filepattern").content == b"<a/>"
    reply = ask(node, "getFiles", "*", namespace="urn:own", child="filepattern")
    assert (namespace_of(reply.xml), names(reply), attached(reply)) == ("urn:own", ["b.csv"], {"b.csv": b"1"})
    with pytest.raises(Rejected, match='no operation "write"'):
        node.call("Files", "<a/>", operation="write")


def test_a_file_that_cannot_be_archived_is_not_fetched(node, provide, tmp_path):
    (tmp_path / "kept").touch()
    folder = provide(backup_directory=tmp_path / "kept")
    fill(folder, a_xml=b"<a/>")
    with pytest.raises(Fault, match="cannot be read and archived"):
        ask(node, "get", "a.xml")
    assert files(folder) == {"a.xml": b"<a/>"}


def test_a_fetch_that_was_cut_short_gives_its_files_back(node, provide, monkeypatch):
    folder = provide()
    fill(folder, a_xml=b"<a/>")
    with monkeypatch.context() as patch:
        patch.setattr(Archive, "store", lambda *_: {}.pop("killed"))
        patch.setattr(provider.LocalFetcher, "_give_up", lambda *_: None)
        with pytest.raises(Exception, match="killed"):
            ask(node, "get", "a.xml")
    assert not (folder / "a.xml").exists()
    node.restart()
    assert names(ask(node, "dir")) == ["a.xml"]


def test_a_one_way_fetch_is_refused(node, provide):
    folder = provide()
    fill(folder, a_xml=b"<a/>")
    send(node, "<get><filename>a.xml</filename></get>", "get")
    assert "needs InOut" in node.held()[0]["reason"]
    assert list(files(folder)) == ["a.xml"]


def test_dir_check_and_del(node, provide):
    folder = provide(V3)
    fill(folder, b_csv=b"", a_csv=b"", A_CSV=b"", _hidden=b"", **{"R&D": b"", os.fsdecode(b"\xe9"): b""})
    (folder / "sub").mkdir()
    assert names(ask(node, "dir")) == ["A.CSV", "R&D", "a.csv", "b.csv", "%E9"]
    assert ask(node, "checkFile", "a.csv").xml.findtext("{*}exist") == "true"
    assert names(ask(node, "del", "a.csv", "b.*", "missing", "%E9")) == ["b.csv", "a.csv", "%E9"]
    assert ask(node, "checkFile", "a.csv").xml.findtext("{*}exist") == "false"
    assert sorted(file.name for file in folder.iterdir()) == [".hidden", "A.CSV", "R&D", "sub"]


@pytest.mark.parametrize("operation", ["get", "getAsAttachment", "mget", "checkFile", "del", "put", "mput"])
def test_an_empty_request_is_a_missing_element(node, provide, operation):
    provide(V3)
    with pytest.raises(Fault) as fault:
        ask(node, operation)
    assert local_name(fault.value.message.xml) == "missingElementFault"


def test_without_an_operation_only_our_own_elements_are_requests(node, provide):
    folder = provide()
    fill(folder, a_csv=b"1")
    send(node, "<del><filename>a.csv</filename></del>")
    assert len(files(folder)) == 2
    send(node, f'<del xmlns="{OURS}"><filename>*</filename></del>')
    assert files(folder) == {}


def test_an_unknown_operation_gets_a_suggestion(node, provide):
    provide()
    with pytest.raises(Rejected, match='Did you mean "checkFile"'):
        ask(node, "checkfile", "a")


@pytest.mark.parametrize(
    ("mode", "content"), [("content-and-attachments", b"<a/>"), ("content-only", b"<a/>"), ("attachments-only", b"")]
)
def test_a_name_with_a_folder_is_a_fault_beside_attachments_too(node, provide, mode, content):
    folder = provide(copy_mode=mode)
    send(node, with_files(node, ("a.csv", b"1"), content=content).with_environment({"File/Name": "S001/prices.csv"}))
    assert ["not a plain file name" in held["reason"] for held in node.held()] == [True]
    assert files(folder) == {}


def test_content_takes_the_files_name_unless_an_attachment_has_it(node, provide):
    folder = provide(copy_mode="content-only")
    for name in ("a.csv", "b.xml"):
        send(node, with_files(node, ("a.csv", b"1"), content=b"<a/>").with_environment({"File/Name": name}))
    assert (len(files(folder)), files(folder).keys() & {"a.csv", "b.xml"}) == (2, {"b.xml"})
