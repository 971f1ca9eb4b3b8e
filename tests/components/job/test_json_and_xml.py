import json
import random
from decimal import Decimal

import pytest

from sidings_kit.records.json import scanner as json_scanner
from sidings_kit.records.rules import Rename

ITEMS = "id BIGINT NOT NULL, price DECIMAL(10, 3), note TEXT"
A, B = '{"id": 9007199254740993, "price": 1.234, "note": "=\\"é\\""}', '{"note": null, "id": 2}'
ROWS = [(9007199254740993, Decimal("1.234"), '="é"'), (2, None, None)]
XML_A = '<o id="9007199254740993"><price>1.2340</price><!-- c --><note>="é"</note></o>'


@pytest.fixture
def items(sqlite_table):
    return sqlite_table(ITEMS)


def exact(rows):
    return [(id, None if price is None else Decimal(str(price)), note) for id, price, note in rows]


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        (f"[{A},{B}]", {}),
        (f"\ufeff[\r\n  {A},\r\n  {B}\r\n]\r\n".encode("utf-16-le"), {}),
        (f"{A}\n\n{B}", {"decimal_mark": "comma"}),
        (f"{A}\n{B}\n", {"name": "a.json"}),
        (f'{A}\n{B}\n{{"count":2}}\n', {"trailer": '{"count":{rows}}'}),
        (f'{{"n": 12345, "other": [1, 2], "data": {{"orders": [{A}, {B}]}}, "z": 1}}', {"record": "data/orders"}),
        (f'{{"days": [{{"orders": [{A}]}}, {{"orders": {B}}}]}}', {"record": "$.days[*].orders"}),
        (f'<all xmlns="urn:x">{XML_A}<o id="2"><note/></o></all>', {}),
        (f'<?xml version="1.0" encoding="latin1"?><all>{XML_A}<o id="2"/></all>'.encode("latin1"), {}),
        (f'<x><head><o id="7"/></head><all>{XML_A}<o id="2"/></all></x>', {"record": "all/o"}),
    ],
)
def test_each_form_gives_the_same_rows(items, content, settings, monkeypatch):
    monkeypatch.setattr(json_scanner, "_READ_BYTES", 3)
    items.load(content, **settings)
    assert exact(items.rows()) == ROWS


def test_numbers_are_exact_on_every_database(table, small_blocks):
    items = table(ITEMS)
    items.load(f"{A}\n{B}\n" * 5)
    assert exact(items.rows()) == ROWS * 5


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (f'[\n{B},\n{{"id": 1,\n "price": 0.30000000000000004}}]', "line 3, column price: "),
        (f'[{A},{B},{{"id": 1.5}}]', 'line 1, record 3, column id: "1.5" is not a whole number'),
        (f'{A}\n{{"id": 99999999999999999999}}\n', "line 2, column id: "),
        (f'{A}\n{{"id": 1, "id": 2}}\n', "is a second value of this name"),
        (f'{A}\n{{"id": 1, "price": NaN}}\n', '"NaN" is not a value in JSON'),
        (f'{A}\n{{"id": 1, "note": "\\ud800"}}\n', "half of a surrogate pair"),
        (f'{A}\n{{"id": 1, "note": "\\u0000"}}\n', "holds a NUL"),
        (f'{A}\n{{"id": 1e999999999}}\n', "has an exponent"),
        (f'{A}\n{{"id": 1, "nte": 2}}\n', '"nte" is not a column'),
        (f"{A}\n" * 1000 + '{"id": 1, "late": 2}\n', 'line 1001: "late" is not a column'),
        (f"{A}\n{B[:-3]}", "line 2: the last line is not valid JSON. It may be cut short."),
        (f"[{A},\n{B}", "line 2: the file is not valid JSON at its end"),
        (f"[{A},\n{B},]", 'line 2: the file is not valid JSON at "]"'),
        (f"[{A}, 7]", "must be a JSON object"),
        (f'{{"orders": [{A}]}}', "give their path in the setting record"),
        ('[{"id":' + "[" * 100_000, "more than 100 levels deep"),
        (f"<all>{XML_A}\n<o id='x'/></all>", 'line 2, column id: "x" is not a number'),
        (f"<all>{XML_A}<o id='1'><note>a</note><note>b</note></o></all>", "one of several values"),
        (f"<all>{XML_A}<total>3</total></all>", "all holds both o and total"),
        (f"<all>{XML_A}", "not valid XML, as when it is cut short"),
        ('<!DOCTYPE a [<!ENTITY e SYSTEM "other.txt">]><a><o id="1"><note>&e;</note></o></a>', "not valid XML"),
        ("<?xml version='1.0'?><error>Out of order</error>", "there is no record"),
    ],
    ids=lambda each: each[-30:],
)
def test_what_is_not_certain_is_refused(items, content, reason):
    assert reason in items.refusal(content)


@pytest.mark.parametrize("content", [f'{{"data": [{A}]}}', f"<all>{XML_A}</all>"])
def test_a_path_that_leads_nowhere_is_no_empty_file(items, content):
    assert "Check the setting record" in items.refusal(content, record="orders")


@pytest.mark.parametrize("content", ["[]", "<?xml version='1.0'?>\n<all/>"])
def test_a_list_of_nothing_has_no_rows(items, content):
    assert items.load(content).loaded == 0


def test_a_name_may_come_late(items):
    items.load('{"id": 1, "price": 1}\n' * 1500 + '{"id": 2, "note": ""}\n')
    assert items.rows()[-1] == (2, None, "")


def test_nested_values_fill_columns_by_their_path_or_whole(sqlite_table):
    orders = sqlite_table("customer_id INTEGER, town TEXT, tags TEXT")
    content = '[{"customer": {"id": 7, "at": {"town": "Pau"}}, "tags": {"a": [1.50, "é"]}}, {"customer": null}]'
    orders.load(content, rename=(Rename(from_="customer.at.town", to="town"),))
    orders.load("<a><o><customer><id>8</id></customer><town>Dax</town><tags/><x><y/><y/></x></o></a>", ignore=("x",))
    assert orders.rows() == [(7, "Pau", '{"a":[1.50,"é"]}'), (None, None, None), (8, "Dax", None)]


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        (f'{A}\n{{"id": "x"}}\n{{"id": "x", "price": 1, "note": "n"}}\n', {}),
        (f'{{"d": [{A}, {{"id": "x"}}, {{"id": "x", "price": 1, "note": "n"}}]}}', {"record": "d"}),
        (f'<d xmlns="urn:x"><e>{XML_A}<o id="x"/><o id="x" price="1" note="n"/></e></d>', {"record": "e/o"}),
    ],
)
def test_rejected_records_can_be_fixed_and_sent_again(items, tmp_path, content, settings):
    rejects = tmp_path / "rejects"
    assert items.load(content, rejects=rejects, **settings).rejected == 2
    items.load(rejects.read_text().replace('"x"', '"5"'), **settings)
    assert items.rows()[1:] == [(5, None, None), (5, 1, "n")]


def test_a_header_in_brackets_is_still_a_header(items):
    for number, header in enumerate(["<id>,<price>,<note>", "<id>\t<price>\t<note>", "[id],[price],[note]"]):
        assert items.load(f"{header}\n{header[4].join([str(number), '1', 'a'])}\n", name="a.txt").loaded == 1


def test_both_paths_read_json_lines_alike(sqlite_table, small_blocks, monkeypatch, tmp_path):
    usual = [["1", "-7", "9007199254740993"], ["1.5", "0.001", "3", "null"], ['"a"', '""', "null", '"\\\\N"']]
    odd = ["1e2", "1.0000000000000000001", '"1.234"', "true", "[1]", "1e30", "10000000000000001", "4.90", '"\\u0000"']
    for seed in range(12):
        chance = random.Random(seed)
        rows = [[chance.choice(odd if chance.random() < 0.03 else each) for each in usual] for _ in range(80)]
        content = "".join('{{"id":{},"price":{},"note":{}}}\n'.format(*each) for each in rows)
        results = []
        for size in (0, 2**30):
            monkeypatch.setattr("sidings_kit.records.file.ARROW_FROM_BYTES", size)
            items = sqlite_table(ITEMS)
            outcome = items.load(content, rejects=tmp_path / "r", decimal_mark="point")
            results.append((items.rows(), json.dumps(outcome.flaws)))
        assert results[0] == results[1], f"seed {seed}"


def test_a_first_cell_that_looks_like_json_is_a_cell_where_the_settings_say_so(sqlite_table):
    target = sqlite_table("a TEXT, b TEXT")
    target.load('{"a": 1};{"b": 2}\n', header=False, separator=";")
    assert target.rows() == [('{"a": 1}', '{"b": 2}')]


def test_a_late_line_is_named(items, small_blocks):
    content = "<?xml version='1.0'?><all>\n" + "\n" * 70_000 + f"{XML_A}\n<o>\n<id>x</id></o></all>"
    assert "line 70003, column id" in items.refusal(content)
    assert "line 70004, column id" in items.refusal(content.replace("<o>\n<id>x</id></o>", "\n<o id='x'/>\n"))
    deep = '{"id":1,"x":' + "[" * 100_000 + "]" * 100_000 + "}\n"
    assert "line 2: the record is more than 100 levels deep" in items.refusal(f"{A}\n{deep}", ignore=("*",))
