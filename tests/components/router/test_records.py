import json
from datetime import date, datetime
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidings.api import Message, Rejected, UnitFile
from sidings_components.smila.config_file import ConfigFile
from sidings_components.smila.filters import read_filters
from sidings_components.smila.records.messages import read_records, write_records
from sidings_components.smila.records.record import Form, Record


def read(content):
    return read_records(Message(content if isinstance(content, bytes) else content.encode()))


def version_2(values):
    return f'<Record xmlns="http://www.eclipse.org/smila/record">\n<Val key="_recordid">a</Val>\n{values}</Record>'


def version_1(identity, rest=""):
    return f'<Record version="1.0"><Id>{identity}</Id>{rest}</Record>'


@pytest.fixture
def old(shared):
    [record] = read((shared / "router/smila/records-v1/record-list-test.xml").read_bytes())
    return record


@pytest.fixture
def old_filters(shared):
    return read_filters(ConfigFile(UnitFile(shared / "router/smila/v0.7-stock/RecordFilters.xml", "filters"), []))


def annotations(record):
    return [each.get("n") for each in write_records([record]).xml.iter("{*}An")]


def test_version_2(shared):
    first, second = read((shared / "router/smila/records-v2/record-list-test.xml").read_bytes())
    assert (first.id, first["filesize"], first["created"]) == ("id://record1", 1234, date(2010, 12, 2))
    assert first["lastModified"] == datetime.fromisoformat("2010-12-02T15:20:54Z")
    assert first["author"][1]["lastname"] == "Müller"
    assert (first["emptylist"], first["emptymap"], list(first.attachments)) == ([], {}, ["content", "fulltext"])
    assert (second["to-be-or-not-to-be"], second["pi"]) == (True, Decimal("3.14"))
    assert second["SeqOfSeq"][2] == ["3", "c", {"name": "3c"}]
    assert read_records(write_records([first, second])) == [first, second]


def test_version_1_keeps_what_its_values_do_not_show(old):
    assert (old.id, old.source, old["filesize"]) == ("share:some.pdf", "share", 1234)
    assert old["trustee"] == ["group1", "group2"]
    assert [author["lastName"] for author in old["author"]] == ["Novakovic", "Schmidt"]
    before = annotations(old)
    old["filesize"], old["new"] = 5, [{"when": date(2026, 1, 2)}, True]
    written = write_records([old])
    assert len(before) == 8
    assert annotations(old) == before
    assert b'st="appl:Author"' in written.content
    assert read_records(written) == [old]


def test_filters_take_annotations_off(old, old_filters):
    assert annotations(old_filters["no-filter"].apply(old)) == annotations(old)
    assert old_filters["no-filter"].apply(old).attachments == {}
    plain = old_filters["only-attributes"].apply(old)
    assert (plain == old, annotations(plain)) == (True, [])
    assert annotations(plain.merged_over(old)) == annotations(old)
    bare = read_records(write_records([old_filters["nothing"].apply(old)]))
    assert bare == [{"_recordid": "share:some.pdf", "_source": "share"}]


def test_different_version_1_ids_stay_different():
    identities = [
        "<Source>a:b</Source><Key>c</Key>",
        "<Source>a</Source><Key>b:c</Key>",
        '<Source>a</Source><Key name="x">b</Key><Key name="y">c</Key>',
        "<Source>a</Source><Key>b</Key><Element><Key>c</Key></Element>",
        "<Source>a</Source><Key>b</Key><Fragment>c</Fragment>",
    ]
    assert len({read(version_1(each))[0].id for each in identities}) == len(identities)


def test_message_properties_are_strings():
    annotated = version_1("<Source>s</Source><Key>k</Key>", '<An n="MessageProperties"><V n="n">7</V></An>')
    assert read(annotated)[0].message_properties() == {"n": "7"}
    [record] = read('{"_recordid": 1, "_messageProperties": {"n": 7, "flag": true}}')
    assert (record.id, record.message_properties()) == ("1", {"n": "7", "flag": "true"})


def test_values_keep_every_digit():
    values = '<Val key="n" type="double">0.10000000000000000001</Val><Val key="t" type="datetime">{}</Val>'
    moment = "2009-03-13T10:42:00.123456789+0100"
    written = write_records([each.copy() for each in read(version_2(values.format(moment)))]).content.decode()
    assert values.format(moment) in written
    content = b'{"_recordid":"a","n":1.10,"big":123456789012345678901234567890,"none":null}'
    assert write_records(read(content)).content == content


def test_an_id_that_an_editor_laid_out():
    assert read('<Record><Val key="_recordid">\n  a b\n</Val></Record>')[0].id == "a b"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_as_editors_save_it(encoding):
    assert read('\r\n {"_recordid": "é"}\r\n'.encode(encoding))[0].id == "é"


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (version_2('<Val key="n" type="long">1,5</Val>'), 'line 3: "1,5" is not of the type long'),
        (version_2('<Val key="n" type="double">1_0</Val>'), "not of the type double"),
        (version_2('<Val key="n" type="date">03/04/2026</Val>'), "Write it like 2026-01-31"),
        (version_2('<Val key="n" type="money">1</Val>'), '"money" is not a type'),
        (version_2('<Val key="n" typ="long">1</Val>'), 'no attribute "typ"'),
        (version_2('<Val key="_recordid">b</Val>'), "given twice"),
        (version_2("<Val>b</Val>"), "needs key"),
        (version_2('<Val key="t">a <b>bold</b> one</Val>'), "CDATA"),
        (version_2('<Seq key="t">a, b</Seq>'), "text outside any value"),
        (version_2("<Title>a</Title>"), "and not <Title>"),
        (version_1("<Source>s</Source>"), "needs one <Source> and a <Key>"),
        ('<Record version="3.0"/>', 'version "3.0" is not known'),
        ("<JobFile/>", "the root is JobFile"),
        ("<Record/>", "needs an id"),
        ('[{"_recordid": "a"}, {"id": "b"}]', "Record 2 of 2: A record needs an id"),
        ('{"_recordid": ["a"]}', "must be a string"),
        ("[1]", "is an object"),
        ('{"_recordid": "a", "deep": ' + "[" * 200 + "]" * 200 + "}", "nest 100 deep at most"),
        ("", "The content is no record"),
        ("<Record>", "Not usable as XML, line 1"),
    ],
    ids=lambda value: value[-30:],
)
def test_bad_records(content, reason):
    with pytest.raises(Rejected) as raised:
        read(content)
    assert reason in str(raised.value)


_text = st.text(st.characters(exclude_categories=["Cc", "Cs", "Cn"]) | st.sampled_from("\r\n\t"), max_size=8)
_values = st.recursive(
    _text | st.booleans() | st.integers() | st.decimals(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_text, inner, max_size=3),
    max_leaves=6,
)


@given(_values, st.sampled_from([Form.XML_2, Form.JSON]))
def test_what_is_written_reads_the_same(value, form):
    record = Record({"_recordid": "a", "value": value}, form)
    written = write_records([record])
    assert read_records(written) == [record]
    assert form is Form.XML_2 or json.loads(written.content)["_recordid"] == "a"
