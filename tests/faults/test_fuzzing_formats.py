"""Damages a file of each format at random. It loads or is refused whole, and never raises any other exception."""

import gzip
import io
import json
import random
import re
import zipfile
from datetime import date

import pyarrow as pa
import pytest
from pyarrow import parquet

import archives
from components.job.conftest import small_blocks, sqlite_table  # noqa: F401
from components.job.test_workbooks import ods, shown, xlsx
from faults.damage import PYTHONS_WORDS, SEED, TIMES, damaged_bytes, damaged_xml
from faults.test_limits_of_files import edited
from sidings.api import Rejected

COLUMNS = "sku VARCHAR(20) NOT NULL, sold DATE, price DECIMAL(10, 2)"
HEADER, DAY = ["sku", "sold", "price"], "2026-12-14"
ROWS = [(f"é{number}", DAY, number + 0.25) for number in range(6)]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
CSV = "".join(f"{sku},{sold},{price}\n" for sku, sold, price in [HEADER, *ROWS]).encode()
ODD_JSON = ["null", "true", "[]", "{}", "[[1]]", "1e999", "-0", "1E-999999999", "NaN", "-Infinity"]
ODD_JSON += ['"\\ud800"', '"\\u0000"', '{"":{}}']
ODD_JSON += ["9" * 5000, "1e" + "9" * 30, '""', '{"a":1,"a":2}', "[" * 200 + "]" * 200]


def as_parquet():
    table = pa.Table.from_pylist([each | {"sold": date.fromisoformat(DAY)} for each in RECORDS])
    parquet.write_table(table, stream := io.BytesIO(), row_group_size=3, compression="none")
    return stream.getvalue()


def damaged_json(content, chance):
    if chance.random() < 0.4:
        return damaged_bytes(content, chance)
    token = chance.choice(list(re.finditer(rb'"[^"]*"|[0-9.]+|\{[^{}]*\}', content)))
    return content[: token.start()] + chance.choice(ODD_JSON).encode() + content[token.end() :]


def damaged_elements(content, chance):
    return damaged_xml(content, chance, {None: ["sku", "row"]})


def flipped(content, chance):
    """Keeps the length, so that the offsets inside a binary file still lead somewhere."""
    changed = bytearray(content)
    for _ in range(chance.choice([1, 1, 3])):
        changed[chance.randrange(len(changed))] = chance.choice([0, 1, 127, 128, 255, chance.randrange(256)])
    return bytes(changed)


def damaged_part(content, chance):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    read = [name for name in parts if re.search("sheet1|content.xml|workbook|Strings|xl/styles|rels", name)]
    name = chance.choice(read + [each for each in read if re.search("sheet1|content.xml", each)] * 4)
    return archives.zipped(parts | {name: damaged_xml(parts[name], chance, {})})


def as_xml():
    rows = (f'<row sku="{sku}"><sold>{sold}</sold><price>{price}</price></row>\n' for sku, sold, price in ROWS)
    return f"<rows>\n{''.join(rows)}</rows>".encode()


def as_ods():
    repeated = {"valuetype": "float", "value": 1, "numbercolumnsrepeated": 1, "numberrowsspanned": 1}
    return ods(HEADER, *([sku, sold, (repeated | {"value": price}, str(price))] for sku, sold, price in ROWS))


def as_xlsx():
    return xlsx(HEADER, *([sku, date.fromisoformat(DAY), price] for sku, _, price in ROWS), change=shown("A2", "000"))


def as_lines():
    return "".join(f"{json.dumps(each)}\n" for each in RECORDS).encode()


# The file's name, its content, the settings, and the ways to damage it.
FILES = {
    "a.json": (lambda: json.dumps({"n": [1], "d": RECORDS}, indent=1).encode(), {"record": "d"}, [damaged_json]),
    "a.jsonl": (as_lines, {}, [damaged_json]),
    "a.xml": (as_xml, {}, [damaged_elements, damaged_bytes]),
    "fixed.txt": (
        lambda: "".join(f"{sku:4}{sold:11}{price:>6}\n" for sku, sold, price in [HEADER, *ROWS]).encode(),
        {"width": (4, 11, 6)},
        [damaged_bytes],
    ),
    "trailer.csv": (lambda: CSV + b"END,x,6,16.50\n", {"trailer": "END,{any},{rows},{sum:price}"}, [damaged_bytes]),
    "a.xlsx": (as_xlsx, {}, [damaged_part, damaged_part, flipped]),
    "a.ods": (as_ods, {}, [damaged_part, damaged_part, flipped]),
    "a.parquet": (as_parquet, {}, [flipped]),
    "a.csv.gz": (lambda: gzip.compress(CSV, mtime=0), {}, [flipped, damaged_bytes]),
    "a.zip": (lambda: archives.zipped({"a.csv": CSV}), {}, [flipped, damaged_bytes]),
}
WITH_A_CHECKSUM = ("a.csv.gz", "a.zip")


def rows_from(table, content, name, settings):
    """None if the file is refused."""
    try:
        table.load(content, name=name, again=True, **settings)
    except Rejected as refusal:
        assert name in str(refusal) and len(str(refusal)) < 10_000
        assert not PYTHONS_WORDS.search(str(refusal)), refusal
        assert table.rows() == []
        return None
    rows = table.rows()
    table.server.run(f"DELETE FROM {table.name}")
    return rows


@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file(name, sqlite_table, request):  # noqa: F811
    make, settings, ways = FILES[name]
    chance, table, good, outcomes = random.Random(f"{SEED} {name}"), sqlite_table(COLUMNS), make(), []
    assert rows_from(table, good, name, settings) == ROWS
    for _ in range(2):
        for _ in range(30 * TIMES):
            outcomes.append(rows_from(table, chance.choice(ways)(good, chance), name, settings))
        request.getfixturevalue("small_blocks")
    assert None in outcomes
    if name in WITH_A_CHECKSUM:
        assert all(each in (None, ROWS) for each in outcomes)


def test_damage_that_longer_runs_found(sqlite_table):  # noqa: F811
    table = sqlite_table(COLUMNS)
    nameless = archives.zipped({"Z.csv": CSV[:15]}).replace(b"Z.csv", b"\0.csv")
    assert rows_from(table, nameless, "a.zip", {}) in (None, [])
    uncounted = edited(as_ods(), "content.xml", 'columns-repeated="1"', 'columns-repeated="["')
    assert rows_from(table, uncounted, "a.ods", {}) is None


@pytest.mark.parametrize("name", sorted(FILES.keys() - {"a.jsonl", "fixed.txt"}))
def test_a_file_that_is_cut_short_never_loads_in_part(name, sqlite_table):  # noqa: F811
    make, settings, _ = FILES[name]
    chance, table, good = random.Random(f"{SEED} {name}"), sqlite_table(COLUMNS), make()
    for end in chance.sample(range(1, len(good)), min(20 * TIMES, len(good) - 1)):
        assert rows_from(table, good[:end], name, settings) in (None, ROWS), end
