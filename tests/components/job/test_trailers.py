import pytest

from sidings.api import DescriptorError
from sidings_kit.records.rules import ReadingRules

ROWS = "sku,price\nA,1.50\nB,2.25\n"
COUNT, BOTH = "TRAILER,{rows}", "END;{any};{rows};{sum:price}"


@pytest.fixture
def items(sqlite_table):
    return sqlite_table("sku VARCHAR(10) NOT NULL, price DECIMAL(10, 2)")


@pytest.mark.parametrize(
    "end", ["TRAILER,2", "TRAILER,2\r\n\r\n", "TRAILER,000002\n\x1a", '"TRAILER","2"\n', "TRAILER,2,,,\n,,,,\n"]
)
def test_a_trailer_is_no_row(items, end):
    outcome = items.load(ROWS + end, trailer=COUNT)
    assert (outcome.loaded, outcome.lines) == (2, len((ROWS + end).splitlines()))


def test_a_file_cut_anywhere_is_refused_even_with_rejects(items, tmp_path):
    whole = "sku,price\n" + "A,1.50\n" * 12 + "TRAILER,12"
    for size in range(len(whole)):
        items.refusal(whole[:size], trailer=COUNT, rejects=tmp_path / "r.csv", allow_empty=True)
    assert 'does not end with its trailer, "TRAILER,{rows}"' in items.refusal(ROWS, trailer=COUNT)
    assert not list(tmp_path.iterdir())


def test_a_large_file_is_counted_and_added_up_on_both_paths(items, small_blocks):
    rows = "sku;price\n" + "A;0,10\n" * 3000
    assert "line 3002: the trailer says 2,999 rows, and the file has 3,000" in items.refusal(
        rows + "END;x;2999;300,00\n", trailer=BOTH
    )
    assert "price adds up to 300,01, and the rows give 300.00" in items.refusal(
        rows + "END;x;3000;300,01\n", trailer=BOTH
    )
    assert items.load(rows + "END;2026-12-31;3000;300,00\n", trailer=BOTH).loaded == 3000


def test_a_day_without_rows(items):
    assert items.load("sku,price\nTRAILER,0\n", trailer=COUNT).loaded == 0
    assert items.load("TRAILER,0\n", trailer=COUNT, header=False, name="other.csv").loaded == 0


def test_rejected_rows_count_and_get_a_trailer_of_their_own(items, tmp_path):
    rejects = tmp_path / "r.csv"
    assert items.load("sku;price\nA;1,50\n;2,25\nEND;Mon;2;3,75", trailer=BOTH, rejects=rejects).rejected == 1
    assert rejects.read_text() == "sku;price\n;2,25\nEND;Mon;1;2,25\n"
    assert items.load(rejects.read_text().replace("\n;", "\nB;"), trailer=BOTH).loaded == 1


def test_a_wrong_setting_is_named(items):
    with pytest.raises(DescriptorError, match=r"\{count\} is not a part of a trailer"):
        ReadingRules(trailer="T,{count}")
    assert "must be a column of numbers" in items.refusal(ROWS + "T,1\n", trailer="T,{sum:sku}")
