"""A whole column decides its spelling, and each kind of value has one grammar."""

import re
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sidings_kit.records.values.dates import Day, TimeOfDay, Timestamp
from sidings_kit.records.values.kinds import Unfit
from sidings_kit.records.values.numbers import Exact, Floating, SqliteExact, Whole


def texts(target, column):
    return [str(each) for each in target.column(column)]


def test_an_ambiguous_date_needs_the_setting(table):
    target = table("sold DATE")
    refusal = target.refusal("sold\n05/05/2026\n03/04/2026\n")
    assert 'line 3, column sold: "03/04/2026" can be read with the day first or the month first' in refusal
    assert "Set date-order to DMY or MDY." in refusal
    assert target.load("sold\n03/04/2026\n", date_order="MDY").notices == []
    assert texts(target, "sold") == ["2026-03-04"]


def test_an_ambiguous_number_needs_the_setting(table):
    target = table("amount DECIMAL(10, 3)")
    assert "Set decimal-mark to point or comma." in target.refusal('amount\n7\n"1,234"\n')
    target.load('amount\n"1,234"\n', decimal_mark="comma")
    target.load('amount\n"1,234"\n', decimal_mark="point", again=True)
    assert [Decimal(each) for each in texts(target, "amount")] == [Decimal("1.234"), 1234]


def test_the_last_row_can_settle_the_first(table, small_blocks):
    target = table("sold DATE, amount DECIMAL(10, 2)")
    outcome = target.load("sold;amount\n" + "2026-01-01;1\n" * 30 + "03/04/2026;1.234\n" * 30 + "04/13/2026;0,5\n")
    assert outcome.loaded == target.server.count(target.name) == 61
    assert (texts(target, "sold")[30], target.column("amount")[30]) == ("2026-03-04", 1234)
    assert outcome.notices == [
        'Column sold was read with the month first only because of "04/13/2026". '
        "A file with no day past the 12th will need date-order set to MDY."
    ]


def test_a_column_that_contradicts_itself_or_the_setting_is_refused(table, tmp_path):
    target = table("sold DATE, amount DECIMAL(10, 2)")
    mixed = target.refusal("sold;amount\n13/04/2026;1\n04/13/2026;1\n", rejects=tmp_path / "bad.csv")
    assert '"04/13/2026" is written with the month first, but "13/04/2026" on line 2 is not.' in mixed
    against = target.refusal("sold;amount\n;12,50\n;1.234,50\n", decimal_mark="point")
    assert '"12,50" is written with a decimal comma, but the setting decimal-mark is point.' in against


def test_amounts_stay_exact_on_sqlite(sqlite_table):
    target = sqlite_table("amount DECIMAL(24, 2)")
    assert "SQLite would round" in target.refusal("amount\n12345678901234567.89\n")
    target.load("amount\n1234567890123.45\n9007199254740993.00\n0.10\n")
    assert texts(target, "amount") == ["1234567890123.45", "9007199254740993", "0.1"]


MONEY = Exact(["€", "EUR"], 12, 2)


def read(kind, text, spelling):
    meaning = kind.parse(text, spelling)
    try:
        return None if meaning is None else kind.fit(meaning)
    except Unfit:
        return Unfit


@pytest.mark.parametrize(
    ("kind", "spelling", "cases"),
    [
        (MONEY, "point", {".5": "0.5", "5.": "5", "+5": "5", "(5.10)": "-5.10", "5-": "-5", "\u22125": "-5"}),
        (MONEY, "point", {"-€5": "-5", "€ -5": "-5", "5 EUR": "5", "1,23,456.7": "123456.7", "4.5000": "4.50"}),
        (
            MONEY,
            "point",
            dict.fromkeys(["NaN", "1_000", "1E3", "0x10", "1,23", "12,34.5", "0,123", "\u0663", "-", "."]),
        ),
        (MONEY, "comma", {"1.234,5": "1234.5", "1 234 567": "1234567", "1.234 567": None, "-0,00": "0.00"}),
        (MONEY, "point", {"1.249E+03": "1249", "5e-2": "0.05", "1.23457E+11": None, "1,234e1": None}),
        (Whole([], 16), "point", {"-32768": "-32768", "32768": Unfit, "007": "7", "2.00": "2"}),
        (Floating([]), "point", {"1.5e-3": "0.0015", "0.30000000000000004": "0.30000000000000004", "1e999": Unfit}),
        (Floating([], single=True), "point", {"0.1": "0.1", "16777217": Unfit}),
        (Day(None), "DMY", {"1er déc. 2026": "2026-12-01", "3. März 2026": "2026-03-03", "2024/2/29": "2024-02-29"}),
        (Day(None), "DMY", {"0000-01-01": None, "2026-02-29": None, "1 jui 2026": None, "14/12/85": Unfit}),
        (Day(None), "YMD", {"26-12-14": "2026-12-14", "26/12/14": None}),
        (Day("YMD"), "YMD", {"26/12/14": "2026-12-14"}),
        (TimeOfDay(0), "", {"12 PM": "12:00:00", "24:00": None, "13:00 pm": None, "1:02:03.5": Unfit, "5": None}),
        (Timestamp(None, None, 3, keeps_zone=False), "DMY", {"2026-12-14 18:00Z": Unfit}),
        (Timestamp(None, None, 3, keeps_zone=True), "DMY", {"2026-12-14 18:00": Unfit}),
        (
            Timestamp(None, "Europe/Paris", 3, keeps_zone=False),
            "DMY",
            {"2026-12-14T18:00:00.250-0230": "2026-12-14 21:30:00.25", "2026-12-14 18:00:00.0001": Unfit},
        ),
        (
            Timestamp(None, "Europe/Paris", 6, keeps_zone=True),
            "DMY",
            {"14.12.2026 18:00": "2026-12-14 17:00:00+00:00", "25.10.2026 02:30": Unfit},
        ),
    ],
)
def test_the_grammar(kind, spelling, cases):
    assert {text: read(kind, text, spelling) for text in cases} == cases


KINDS = [
    MONEY,
    Exact([], 3, 3),
    Exact([], 9, 0, signed=False),
    SqliteExact([], None, None),
    Whole([], 8),
    Whole([], 64),
    Floating([]),
    Floating([], single=True),
    Day(None),
    TimeOfDay(0),
    Timestamp(None, None, 3, keeps_zone=False),
    Timestamp(None, None, 0, keeps_zone=True),
]


@settings(max_examples=400)
@given(st.sampled_from(KINDS), st.data())
def test_a_shortcut_gives_what_the_grammar_gives(kind, data):
    settled = data.draw(st.sampled_from([None, *kind.spellings]))
    if shortcut := kind.shortcut(settled):
        text = quick = data.draw(st.from_regex(re.compile(shortcut.pattern), fullmatch=True))
        for old, new in shortcut.replacements:
            quick = quick.replace(old, new)
        for spelling in [settled] if settled else kind.spellings:
            assert kind.to_python(read(kind, text, spelling)) == kind.to_python(quick)
