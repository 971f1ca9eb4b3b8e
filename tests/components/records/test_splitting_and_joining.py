import gzip
import io
import json

import openpyxl
import pytest

from sidings.api import JSON, XML, DescriptorError, Message


@pytest.fixture
def flow(node, tmp_path):
    """Deploys these steps as the flow `f`, and returns what leaves them."""

    def deploy(*steps):
        named = [{"name": f"step{number}"} | each for number, each in enumerate(steps)]
        (file := tmp_path / "f.yaml").write_text(
            json.dumps({"flows": {"f": {"steps": [*named, {"to": "{urn:t}End"}]}}})
        )
        seen = node.record("{urn:t}End")
        node.deploy(file)
        return seen

    return deploy


def send(node, content, name="in.csv"):
    content = content.encode() if isinstance(content, str) else content
    node.send("f", Message(properties={"shop": "lyon"}, attachments=(node.attach(name, content),)))
    node.drain()


def written(exchange):
    [file] = exchange.message.attachments
    with file.open() as stream:
        return file.name, stream.read()


def test_each_row_becomes_a_message_of_text(node, flow):
    seen = flow({"records": {"rename": {"from": "Prix, TTC", "to": "price"}, "ignore": "x"}})
    send(node, gzip.compress("sku;Prix, TTC;x\n007;1,50;a\nCrème;;b\n".encode("cp1252")), "in.csv.gz")
    assert [each.message.json for each in seen] == [{"sku": "007", "price": "1,50"}, {"sku": "Crème", "price": None}]
    last = seen[-1].message
    about = [last.environment[f"Records/{each}"] for each in ("Name", "Number", "Count", "Last")]
    assert (about, last.properties, last.attachments) == (["in.csv.gz", 2, 2, True], {"shop": "lyon"}, ())


def test_typed_values_keep_their_types_and_digits(node, flow):
    seen = flow({"records": {}})
    records = ['{"n":12345678901234567890.10,"t":"true","o":{"a":[1]}}', '{"n":"1","t":true,"o":""}']
    send(node, f"[{','.join(records)}]")
    assert [each.message.content.decode() for each in seen] == records


def test_batches_of_xml_without_a_header(node, flow):
    seen = flow({"records": {"as": "xml", "batch": 2, "header": False}})
    send(node, "a,<\nb,\nc,3\n")
    assert [each.message.content for each in seen] == [
        b"<records><record><field1>a</field1><field2>&lt;</field2></record>"
        b"<record><field1>b</field1><field2/></record></records>",
        b"<records><record><field1>c</field1><field2>3</field2></record></records>",
    ]


def test_a_fault_at_the_end_holds_the_whole_file(node, flow):
    seen = flow({"records": {"trailer": "END,{sum:n}"}})
    send(node, "n,t\n" + "1,a\n" * 600 + "END,601\n")
    [held] = node.held()
    assert "the rows give 600. Rows may be missing or changed. Nothing was sent." in held["reason"]
    assert not seen


def test_long_files_go_on_in_order_through_a_restart(node, flow, monkeypatch):
    monkeypatch.setattr("sidings_components.records.splitting.SENDS_PER_STEP", 7)
    seen = flow({"records": {}})
    for start, end in ((0, 100), (100, 102), (102, 150)):
        file = node.attach("in.csv", "\n".join(["n", *map(str, range(start, end)), ""]).encode())
        node.send("f", Message(attachments=(file,)), order_key="shop")
    node.restart()
    node.drain()
    assert [int(each.message.json["n"]) for each in seen] == list(range(150))


@pytest.mark.parametrize("splitting", [{}, {"batch": 3}, {"as": "xml"}, {"as": "xml", "batch": 3}])
def test_a_file_that_is_split_and_joined_is_the_same(node, flow, splitting, monkeypatch):
    monkeypatch.setattr("sidings_components.records.joining._DELETES_PER_STEP", 2)
    seen = flow({"records": splitting}, {"records": {"write": {"format": "csv"}}})
    content = "sku,note\n" + '007,"a,\n""b"""\n8,\n9,\'=1+1\n' * 3
    send(node, content)
    [file] = seen
    assert (written(file), file.message.properties) == (("in.csv", content.encode()), {"shop": "lyon"})


def test_a_message_that_was_not_split_is_a_file_of_its_own(node, flow):
    seen = flow({"records": {"write": {"format": "xlsx"}}})
    node.send("f", Message(b'[{"a": "=1"}, {"b": 1.5}]', JSON))
    node.drain()
    name, content = written(seen[0])
    sheet = openpyxl.load_workbook(io.BytesIO(content)).active
    assert (name, list(sheet.values), sheet["A2"].data_type) == (
        "records.xlsx",
        [("a", "b"), ("=1", None), (None, 1.5)],
        "s",
    )


def test_groups_end_by_a_flag_by_time_or_by_an_operator(node, flow):
    seen = flow({"records": {"write": {"group-path": "$Body/r/g", "end-when": "$Body/r/end", "end-idle": "1h"}}})
    for content in ("<g>a</g>", "<g>b</g>", "<g>c</g>", "<g>a</g><end>true</end>"):
        node.send("f", Message(f"<r>{content}</r>".encode(), XML), order_key="all")
    node.drain()
    node.ask("administer", operation="close_group", endpoint="", arguments={"group": "c"})
    node.clock.advance(3601)
    assert [written(each)[1] for each in seen] == [b"g,end\na,\na,true\n", b"g\nc\n", b"g\nb\n"]


def test_a_value_that_cannot_be_written_holds_its_own_message_and_the_file_waits(node, flow):
    seen = flow({"records": {}}, {"records": {"write": {"encoding": "latin1"}}})
    send(node, "a,b\n1,x\n2,Łódź\n3,y\n")
    [held] = node.held()
    assert 'column b: the value "Łódź" has a character that latin1 lacks' in held["reason"]
    assert not seen


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"format": "xslx"}, "Did you mean"),
        ({"write": {"format": "xls"}}, "cannot be written"),
        ({"separator": ";", "write": {"format": "csv"}}, 'goes inside "write"'),
        ({"write": {"group-path": "$Body/a"}}, "say when a group ends"),
    ],
)
def test_wrong_settings_are_refused(flow, settings, problem):
    with pytest.raises(DescriptorError, match=problem):
        flow({"records": settings})
