"""What the writers write, the loader reads back to the same values."""

import csv
import io
import random
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow.parquet as pq
import pytest

from sidings.api import Rejected
from sidings_kit.records.formats import find_format
from sidings_kit.records.writing import WritingRules

TEXTS = [
    "007",
    "=1+1",
    "'=1",
    "-20.50",
    "'-20.50",
    "+33 1",
    "@a",
    '="0"',
    ' a,"b";\r\nc ',
    "<r>x</r>",
    "_x0041_",
    "é€",
    "\tx",
]
COLUMNS = "n BIGINT, d DECIMAL(30, 4), f DOUBLE PRECISION, day DATE, at TIMESTAMP, ok BOOLEAN, t TEXT"
MOMENT = datetime(2026, 3, 14, 1, 2, 3, 4)
ROWS = [
    (2**62 + 1, Decimal("12345678901234567890.1234"), 0.1 + 0.2, date(1850, 3, 4), MOMENT, True, None),
    (1, None, None, None, None, None, "x"),
    *((-5, Decimal("-1.2500"), 1e-7, date(2026, 3, 14), datetime(2026, 3, 4, 1, 2, 3), False, each) for each in TEXTS),
]


def write(name, names, *batches, **rules):
    with find_format(name).writer(stream := io.BytesIO(), names, WritingRules(**rules)) as writer:
        for each in batches:
            writer.write(each)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "rules"),
    [
        *((each, {}) for each in ("csv", "jsonl", "json", "xml", "xlsx", "parquet")),
        ("csv", {"decimal_mark": "comma", "date_format": "%d.%m.%Y", "encoding": "utf-16", "line_end": "crlf"}),
    ],
)
def test_values_come_back(postgresql_table, name, rules):
    target = postgresql_table(COLUMNS)
    names = ["n", "d", "f", "day", "at", "ok", "t"]
    target.load(write(name, names, ROWS[1:2], ROWS[:1], ROWS[2:], **rules), name="export")
    assert target.rows() == [ROWS[1], ROWS[0], *ROWS[2:]]


@pytest.mark.parametrize("name", ["csv", "jsonl", "json", "xml", "xlsx", "parquet"])
def test_no_rows_come_back_as_none(sqlite_table, name):
    assert sqlite_table("a TEXT, b TEXT").load(write(name, ["a", "b"]), allow_empty=name == "jsonl").loaded == 0


def test_ready_made_csv_is_guarded_as_values_are():
    chance = random.Random(1)
    for _ in range(2000):
        rows = [["".join(chance.choices("=-+'\",1.a\n@", k=chance.randint(1, 4))) for _ in range(2)]]
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
        with find_format("csv").writer(stream := io.BytesIO(), "ab", WritingRules()) as writer:
            writer.write_csv(text.getvalue().encode(), 1)
        assert stream.getvalue() == write("csv", "ab", rows)


def test_a_program_gets_no_guards():
    assert write("csv", ["=a"], [["=1"]]) == b"'=a\n'=1\n"
    assert write("csv", ["=a"], [["=1"]], read_by="program") == b"=a\n=1\n"


def test_a_parquet_column_gets_a_type_that_suits_all_its_batches():
    moment = datetime(2026, 1, 1, tzinfo=UTC)
    content = write("parquet", "abcd", [(1, 2**60, 1, None)], [(0.5, 0.5, Decimal("0.25"), moment)])
    assert pq.read_table(io.BytesIO(content)).to_pydict() == {
        "a": [1, 0.5],
        "b": [str(2**60), "0.5"],
        "c": [1, Decimal("0.25")],
        "d": [None, moment],
    }


@pytest.mark.parametrize(("name", "value"), [("xlsx", "x" * 40_000), ("xml", "\1")], ids=["xlsx", "xml"])
def test_a_value_that_the_format_cannot_hold_is_refused(name, value):
    with pytest.raises(Rejected, match="Row 2, column a: the value"):
        write(name, "a", [["x"]], [[value]])
