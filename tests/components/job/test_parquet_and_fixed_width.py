import gzip
import io
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest


def parquet(columns, **options):
    pq.write_table(pa.table(columns), stream := io.BytesIO(), **options)
    return stream.getvalue()


@pytest.fixture(params=[0, 2**30], ids=["fast", "standard"])
def either_path(request, monkeypatch):
    monkeypatch.setattr("sidings_kit.records.file.ARROW_FROM_BYTES", request.param)


def test_parquet_values_keep_their_types(sqlite_table, either_path):
    target = sqlite_table("n BIGINT, d DECIMAL(12, 3), f DOUBLE, day DATE, at TIMESTAMP, ok BOOLEAN, t TEXT, l TEXT")
    columns = {
        "n": [2**62 + 1, None],
        "d": pa.array([Decimal("1.234"), Decimal(0)], pa.decimal128(38, 18)),
        "f": [1e20, 1e-7],
        "day": [date(2026, 3, 4), None],
        "at": [datetime(2026, 1, 1, 10, 0, 0, 500_000, UTC), datetime(2026, 7, 1, 10, tzinfo=UTC)],
        "ok": [True, False],
        "t": pa.array(["\\N", ""]).dictionary_encode(),
        "l": [10, None],
    }
    target.load(parquet(columns), time_zone="Europe/Paris", decimal_mark="comma")
    assert target.rows() == [
        (2**62 + 1, 1.234, 1e20, "2026-03-04", "2026-01-01 11:00:00.5", 1, "\\N", "10"),
        (None, 0, 1e-7, None, "2026-07-01 12:00:00", 0, "", None),
    ]


@pytest.mark.parametrize(
    ("value", "reason"),
    [(0.1 + 0.2, "has 17 decimals"), (float("nan"), "is not a number"), (b"\xff", "is binary"), ("1\0", "NUL")],
)
def test_a_parquet_value_that_does_not_fit_is_named_by_its_row(sqlite_table, either_path, value, reason):
    refusal = sqlite_table("d DECIMAL(10, 2)").refusal(parquet({"d": [None, value]}))
    assert "row 2, column d: " in refusal
    assert reason in refusal


def test_rejected_parquet_rows_keep_their_types(sqlite_table, either_path, tmp_path):
    content = parquet({"n": [1, None, 3], "tags": [[1], [2, 3], None]}, row_group_size=2)
    target = sqlite_table("n INTEGER NOT NULL, tags TEXT")
    target.load(gzip.compress(content), rejects=tmp_path / "r")
    assert target.rows() == [(1, "[1]"), (3, None)]
    rejected = pq.read_table(io.BytesIO(gzip.decompress((tmp_path / "r").read_bytes())))
    assert rejected.to_pylist() == [{"n": None, "tags": [2, 3]}]


def test_a_cut_or_explosive_parquet_file_is_refused(sqlite_table):
    target = sqlite_table("t TEXT")
    assert "not valid Parquet" in target.refusal(parquet({"t": ["a"]})[:-5])
    repeated = pa.DictionaryArray.from_arrays(pa.repeat(0, 100_000), ["x" * 100_000])
    for keeps_type in (True, False):
        assert "unpacks to more than" in target.refusal(parquet({"t": repeated}, store_schema=keeps_type))


@pytest.fixture
def items(sqlite_table):
    return sqlite_table("sku VARCHAR(6) NOT NULL, price DECIMAL(10, 2), note TEXT")


def test_fixed_width_with_and_without_a_header(items):
    items.load('sku    pricenote\n0042    1,50"é", a\nB         20\nT000002\n', width=(6, 6, 8), trailer="T{rows}")
    items.load("C     003.25x\r\n", width=(6, 6, 8), header=False)
    assert items.rows() == [("0042", 1.5, '"é", a'), ("B", 20, None), ("C", 3.25, "x")]


@pytest.mark.parametrize(
    ("line", "widths", "reason"),
    [
        ("A       1.", (6, 6, 2), "line 1, column note: the row has 2 fields"),
        ("A       1.50abc", (6, 6, 2), "Check the setting width"),
        ("A       1.50", (6, 6), "the setting width gives 2 fields, and 3 are named"),
    ],
)
def test_a_line_that_does_not_fit_the_widths_is_refused(items, line, widths, reason):
    assert reason in items.refusal(f"{line}\n", width=widths, header=False)
