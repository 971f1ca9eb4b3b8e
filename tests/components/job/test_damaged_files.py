"""Whatever happens to a file's bytes, it is read or it is refused with a reason."""

import gzip
import io
import random
import zipfile
from datetime import date
from decimal import Decimal

import pytest

from sidings_kit.records.delimited.layout import LayoutFinder
from sidings_kit.records.faults import Unreadable
from sidings_kit.records.file import FileReader, InputFile
from sidings_kit.records.formats import find_format
from sidings_kit.records.matching import OpenMatcher
from sidings_kit.records.rules import ReadingRules
from sidings_kit.records.writing import WritingRules

TURNS = 100


def sample(name):
    with find_format(name).writer(stream := io.BytesIO(), "abc", WritingRules()) as writer:
        writer.write([("é", Decimal("1.5"), date(2026, 1, 2)), ("x", None, None)])
    return stream.getvalue()


def damaged(content, chance):
    at = chance.randrange(len(content))
    return content[:at] + bytes([chance.choice([chance.randrange(256), *b'09"<{'])]) + content[at + 1 :]


def zipped(members):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def is_read(content, folder):
    (file := folder / "f").write_bytes(content)
    try:
        reader = FileReader(
            InputFile("f", len(content), "", lambda: file.open("rb")), LayoutFinder(OpenMatcher(ReadingRules())), ""
        )
        for batch in reader.batches(lambda bad: bad.flaws[0].describe("f").encode()):
            batch.tab_separated()
    except Unreadable as unreadable:
        assert unreadable.flaws[0].describe("f").encode()
        return False
    return True


@pytest.mark.parametrize("name", ["json", "jsonl", "xml", "xlsx", "parquet", "gzip", "zip"])
def test_a_changed_byte(name, tmp_path):
    packers = {"gzip": gzip.compress, "zip": lambda content: zipped({"a.csv": content})}
    whole, chance = packers[name](sample("csv")) if name in packers else sample(name), random.Random(1)
    assert {is_read(damaged(whole, chance), tmp_path) for _ in range(TURNS)} == {True, False}


def test_a_changed_byte_inside_a_workbook(tmp_path):
    with zipfile.ZipFile(io.BytesIO(sample("xlsx"))) as archive:
        parts = {name: archive.read(name) for name in archive.namelist() if "theme" not in name and "Props" not in name}
    chance = random.Random(1)
    changed = (parts | {name: damaged(parts[name], chance)} for name in chance.choices(list(parts), k=TURNS))
    assert {is_read(zipped(each), tmp_path) for each in changed} == {True, False}
