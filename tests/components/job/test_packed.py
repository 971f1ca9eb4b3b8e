import gzip
import io
import zipfile

import pytest

from sidings_kit.records.delimited.layout import LayoutFinder
from sidings_kit.records.file import FileReader, InputFile
from sidings_kit.records.matching import Matcher
from sidings_kit.records.rules import ReadingRules
from sidings_kit.records.values.columns import Column
from sidings_kit.records.values.kinds import Text

ITEMS = "sku VARCHAR(10) NOT NULL, price DECIMAL(10, 3)"
ONE, TWO = "sku,price\nA,1.5\nB,2\n", "price;sku\n3,25;C\n"


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


@pytest.fixture
def items(sqlite_table):
    return sqlite_table(ITEMS)


def test_gzip_is_known_by_its_content_and_repeats_the_plain_file(items):
    assert items.load(gzip.compress(ONE.encode())).loaded == 2
    assert items.rows() == [("A", 1.5), ("B", 2)]
    assert "shop.csv" in items.refusal(ONE, name="plain.csv")


def test_the_files_of_a_zip_load_together_without_the_litter(table, small_blocks):
    litter = {"__MACOSX/day/._1.csv": b"\0\5\x16\7", "day/.DS_Store": b"\0\0\0\1Bud1", "day/": ""}
    items = table(ITEMS)
    outcome = items.load(zipped({"day/1.csv": ONE, **litter, "day/2.csv": TWO}))
    assert (outcome.loaded, outcome.header, outcome.lines) == (3, 2, 5)
    assert [(sku, float(price)) for sku, price in items.rows()] == [("A", 1.5), ("B", 2), ("C", 3.25)]


def test_each_file_of_a_zip_has_its_own_spelling(items, small_blocks):
    late = "sku;price\nC;1,250\n" + "D;1\n" * 100 + "E;0,5\n"
    items.load(zipped({"1.csv": ONE, "2.csv": late}))
    assert items.rows()[2] == ("C", 1.25)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (zipped({"1.csv": ONE, "2.csv": TWO + "x;D\n"}), 'day.zip, 2.csv, line 3, column price: "x" is not a number.'),
        (zipped({"1.csv": ONE, "readme.txt": "Hello\n"}), "day.zip, readme.txt: no line names the columns"),
        (zipped({"1.csv": ONE, "2.csv": ""}), "day.zip, 2.csv: the file is empty"),
        (zipped({"1.zip": zipped({"1.csv": ONE})}), '"1.zip" is itself packed'),
        (zipped({}), "the zip holds 0 files"),
        (zipped({f"{each}.csv": ONE for each in range(1001)}), "the zip holds 1,001 files"),
        (zipped({"1.csv": ONE}, zipfile.ZIP_BZIP2), "unusual compression"),
        (zipped({"1.csv": ONE})[:-30], "cut short or damaged"),
        (zipped({"1.csv": ONE}, zipfile.ZIP_STORED).replace(b"1.5", b"9.5"), "cut short or damaged"),
        (gzip.compress(ONE.encode() * 50)[:-12], "cut short or damaged"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_one_fault_refuses_all(items, content, reason):
    assert reason in items.refusal(content, name="day.zip")


def test_files_with_different_columns_are_refused(sqlite_table):
    items = sqlite_table("sku TEXT NOT NULL, price DECIMAL(10, 2) DEFAULT 1")
    assert "2.csv, column price: only some files" in items.refusal(zipped({"1.csv": ONE, "2.csv": "sku\nC\n"}))


def test_a_bomb_is_refused(items):
    rows = b"A,1\n" * 2**18
    # Joined streams state only the size of the last.
    for bomb in (gzip.compress(b"sku,price\n") + gzip.compress(rows) * 80, zipped({"1.csv": rows * 80})):
        assert "unpacks to more than 67,108,864 bytes" in items.refusal(bomb)
    assert "more than 10 bytes" in items.refusal(gzip.compress(ONE.encode()), unpacked_limit=10)


def test_rejected_rows_are_packed_as_they_came(items, tmp_path):
    rejects = tmp_path / "day.zip"
    content = zipped({"1.csv": ONE + "X,x\n", "2.csv": TWO, "3.csv": "price;sku\ny;Y\n"})
    assert items.load(content, rejects=rejects).rejected == 2
    with zipfile.ZipFile(rejects) as archive:
        kept = {name: archive.read(name) for name in archive.namelist()}
    assert kept == {"1.csv": b"sku,price\nX,x\n", "3.csv": b"price;sku\ny;Y\n"}
    items.load(gzip.compress(b"sku,price\nZ,z\nQ,7\n"), rejects=tmp_path / "day.gz")
    assert gzip.decompress((tmp_path / "day.gz").read_bytes()) == b"sku,price\nZ,z\n"


def test_a_row_is_found_again_by_its_line(small_blocks):
    content = zipped({"1.csv": ONE, "2.csv": "sku,price\n" + 'C,"1\n2"\n' * 100})
    finder = LayoutFinder(Matcher("t", [Column("sku", Text()), Column("price", Text())], ReadingRules()))
    reader = FileReader(InputFile("f", len(content), "", lambda: io.BytesIO(content)), finder, "")
    lines = [int(line) for batch in reader.batches(print, with_lines=True) for line in batch.values(2)]
    assert lines == [2, 3, *range(1_000_000_002, 1_000_000_202, 2)]
    first, last = reader.sources([3, lines[-1]])
    assert (first.text, last.text) == ("B,2\n", 'C,"1\n2"\n')
    assert reader.bad_row(last, "no.").flaws[0].describe("f") == "f, 2.csv, line 200: no."
