"""Goes past each limit of docs/flows.md and docs/formats.md, with the real command under caps on memory and time."""

import gzip
import io
import json
import zipfile

import pyarrow as pa
import pytest
from pyarrow import parquet

import archives
from components.job.test_workbooks import ods, xlsx
from faults.test_limits import MIB, nested, refusal


def aliases(levels, first):
    return f"a0: &a0 {first}\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(levels))


FLOWS = {
    "size": (lambda: "#" * (MIB + 1), "1 MiB"),
    "lines": (lambda: "\n" * 65_001, "65,000"),
    "depth": (lambda: nested("[", "]", 400_000), "nest"),
    "depth by aliases": (lambda: "a: &a0 x\n" + "".join(f"a{n}: &a{n + 1} [*a{n}]\n" for n in range(99)), "64 levels"),
    "values": (lambda: f"[{'a,' * 400_000}]", "50,000"),
    "values by aliases": (lambda: aliases(12, "x"), "50,000"),
    "size by aliases": (lambda: aliases(2, "x" * 500_000), "4 MiB"),
    "merges": (
        lambda: "a: &a0 {x: 1}\n" + "".join(f"a{n}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(30)),
        "50,",
    ),
}


@pytest.mark.parametrize(("text", "says"), FLOWS.values(), ids=FLOWS)
def test_a_flow(text, says, victim):
    (victim.folder / "large.yaml").write_text(text())
    assert says in refusal(victim, "check", "large.yaml")


def edited(workbook, part, old, new):
    with zipfile.ZipFile(io.BytesIO(workbook)) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    assert old in parts[part]
    return archives.zipped(parts | {part: parts[part].replace(old, new)})


def sheet_with(cells):
    return edited(xlsx(["a", "b"], [1, 2]), "xl/worksheets/sheet1.xml", "</sheetData>", f"{cells}</sheetData>")


def ods_with(cell, down=1):
    row = f'<table:table-row table:number-rows-repeated="{down}">{cell}</table:table-row>'
    return edited(ods(["a", "b"]), "content.xml", "</table:table>", f"{row}</table:table>")


def ods_cell(text, across=1):
    attributes = f'office:value-type="string" table:number-columns-repeated="{across}"'
    return f"<table:table-cell {attributes}><text:p>{text}</text:p></table:table-cell>"


def repeated_in_parquet(text, rows):
    column = pa.DictionaryArray.from_arrays(pa.repeat(0, rows), [text])
    parquet.write_table(pa.table({"a": column, "b": column}), stream := io.BytesIO(), store_schema=False)
    return stream.getvalue()


def entities():
    levels = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    return f'<!DOCTYPE r [<!ENTITY e0 "xxxxxxxxxx">{levels}]><r><row><a>&e9;</a><b/></row></r>'


LONG = "x" * 16 * MIB
FILES = {
    "what gzip unpacks to": (
        "csv.gz",
        lambda: gzip.compress(b"a,b\n") + gzip.compress(b"\n" * MIB) * 4096,
        "unpacked-",
    ),
    "what a zip unpacks to": ("zip", lambda: archives.zipped({"a.csv": "\n" * 65 * MIB}), "unpacked-limit"),
    "the files of a zip": ("zip", lambda: archives.zipped({f"{n}.csv": "a,b\n" for n in range(1001)}), "1,000"),
    "a zip in a zip": ("zip", lambda: archives.zipped({"a.zip": archives.zipped({"a.csv": "a,b\n"})}), "only once"),
    "a record of JSON": ("json", lambda: json.dumps([{"a": LONG}]), "row-limit"),
    "a line of JSON": ("jsonl", lambda: json.dumps({"a": LONG}) + "\n", "row-limit"),
    "JSON's levels": ("json", lambda: f'[{{"b": 1, "a": {nested("[", "]", 101)}}}]', "100"),
    "JSON's levels, by far": ("jsonl", lambda: f'{{"b": 1, "a": {nested("[", "]", 500_000)}}}\n', "100"),
    "a record of XML": ("xml", lambda: f"<r><row>{'<a/>' * 4 * MIB}</row></r>", "row-limit"),
    "XML's levels": ("xml", lambda: nested("<a>", "</a>", 100_000), "256"),
    "XML's entities": ("xml", entities, "not valid XML"),
    "what a workbook unpacks to": ("xlsx", lambda: sheet_with(" " * 65 * MIB), "unpacked-limit"),
    "a far cell": ("xlsx", lambda: sheet_with('<row r="900000"><c r="CV900000"><v>1</v></c></row>'), "20,000,000"),
    "a far cell, on a new line": ("xlsx", lambda: sheet_with('<row><c\nr="CV900000"><v>1</v></c></row>'), "20,000,000"),
    "a far cell, in lower case": (
        "xlsx",
        lambda: sheet_with('<row><c r = "cv900000"><v>1</v></c></row>'),
        "20,000,000",
    ),
    "a far cell with no name": (
        "xlsx",
        lambda: sheet_with(f'<row r="900000">{"<c/>" * 99}<c><v>1</v></c></row>'),
        "20,000,000",
    ),
    "repeated cells": ("ods", lambda: ods_with(ods_cell("x", 16_000), 900_000), "20,000,000"),
    "repeated text": ("ods", lambda: ods_with(ods_cell("x" * 10_000), 900_000), "unpacked-limit"),
    "repeated spaces": ("ods", lambda: ods_with(ods_cell('x<text:s text:c="2000000000"/>')), "unpacked-limit"),
    "repeated text in Parquet": ("parquet", lambda: repeated_in_parquet("x" * 500_000, 100_000), "unpacked-limit"),
}


@pytest.mark.parametrize(("suffix", "make", "says"), FILES.values(), ids=FILES)
def test_a_file(suffix, make, says, victim, sqlite):
    sqlite.run("CREATE TABLE t (a TEXT, b TEXT)")
    content = make()
    (file := victim.folder / f"large.{suffix}").write_bytes(content.encode() if isinstance(content, str) else content)
    assert says in refusal(victim, "load", file.name, "--database", sqlite.url, "--table", "t")
    assert sqlite.count("t") == 0
