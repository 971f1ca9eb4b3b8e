"""pyarrow, the standard library, and any size of block all make the same of a file, broken or not."""

import io
import random
from collections import Counter

from sidings_kit.records import file as file_reading
from sidings_kit.records.delimited import text as text_reading
from sidings_kit.records.delimited.layout import LayoutFinder
from sidings_kit.records.faults import Unreadable
from sidings_kit.records.file import FileReader, InputFile
from sidings_kit.records.matching import Matcher
from sidings_kit.records.rules import Empty, ReadingRules, Rename
from sidings_kit.records.values.columns import Column, Undecided
from sidings_kit.records.values.dates import Day
from sidings_kit.records.values.kinds import Text, Truth
from sidings_kit.records.values.numbers import SqliteExact, Whole

WORDS = [
    "a",
    "00123",
    "NULL",
    "é😀",
    '="007"',
    "'=1",
    "a\\\\b",
    " x ",
    '"a,b;c"',
    '"two\nlines"',
    '"cr\r\nlf"',
    '"27"" matt"',
    "",
    '""',
]
ODD = [
    "+5",
    " 5",
    "0x10",
    "1_000",
    "1E3",
    "20240229",
    "0000-01-01",
    "1.234",
    '"1,234"',
    "03/04/2026",
    "-0",
    " ",
    "x" * 13,
    *("\\N", "5.1E+12", ' "spaced"', "N/A", "#x", "x\\,y", '"a,,,,,\n,,,,,b"', "Total"),
]
DAMAGE = ['"', '""', "\n", "\r", "\r\n", "\0", ",", ";", "\ufeff", "\\", "\n,,,,,\n", "\n \n", "\x1a", "\n\ufeff"]


SETTINGS = [
    {"quote": '"'},
    {"quote": "'"},
    {"escape": "\\", "null": ("\\N",)},
    {"null": ("NULL", "N/A", "7", "")},
    {"empty": (Empty(column="a"), Empty(column="c", value="0"), Empty(column="f", value="none"))},
    {"skip": ("^#", "^NULL.*NON")},
    {"short_rows": True},
    {"ignore": ("#1", "a")},
    {"rename": (Rename(from_="#1", to="f"), Rename(from_="#6", to="a"))},
    {"date_format": ("%d/%m/%Y",)},
    {"as_written": ("*",)},
]


def make_file(chance):
    separator, end = chance.choice([*",;\t,;\t", "@@@", "¦"]), chance.choice(["\n", "\r\n", "\r"])
    settings = {name: value for each in chance.sample(SETTINGS, chance.randrange(3)) for name, value in each.items()}
    prices = chance.choice([["4.99", "1249.00", '"1,249.5"', "7", ""], ['"4,99"', '"1 249,00"', "7", '"-0,5"']])
    days = chance.choice([["2026-12-14", "2024-02-29", ""], ["14/12/2026", "03/04/2026"]])
    cells = [WORDS, days, ["1", "-12", "007"], prices, ["true", "NON", ""], WORDS]
    oddness, trailing = chance.choice([0, 0, 0.01]), chance.choice([[], [], [""]])
    rows = [[chance.choice(ODD if chance.random() < oddness else each) for each in cells] for _ in range(40)]
    body = "".join(separator.join(row + trailing) + end for row in rows)
    for _ in range(chance.choice([0, 1, 1, 3])):
        at = chance.randrange(len(body))
        body = body[:at] + chance.choice([*DAMAGE, ""]) + body[at + chance.randrange(2) :]
    nullable = chance.random() < 0.5
    kinds = [Text(12), Day(None), Whole([], 16), SqliteExact([], 10, 2), Truth(), Text()]
    columns = [Column(name, kind, nullable or name != "c") for name, kind in zip("abcdef", kinds, strict=True)]
    text = (separator.join("abcdef") + end + body).replace('"', settings.get("quote", '"'))
    if len(separator) > 1 and chance.random() < 0.5:
        text, settings = text.replace('"', ""), settings | {"quote": "none"}
    return text.encode(chance.choice(["utf-8", "utf-16"])), columns, ReadingRules(separator=separator, **settings)


def read(content, columns, rules, *, fast, used, with_lines=False):
    file = InputFile("f", len(content), "", lambda: io.BytesIO(content))
    try:
        reader = FileReader(file, LayoutFinder(Matcher("t", columns, rules)), "")
    except Unreadable as unreadable:
        return "unreadable", unreadable.flaws
    while True:
        bad, text, compared, rows = [], b"", b"", []
        try:
            for batch in reader.batches(bad.append, fast=fast, with_lines=with_lines):
                used[type(batch).__name__] += 1
                text += batch.tab_separated()
                compared += batch.comparable([2, 0, 3], {2, 3})
                values = (batch.values(index, each.kind) for index, each in enumerate(reader.cells.columns))
                rows += zip(*values, strict=True)
            return "read", text, rows, bad, compared, reader.skipped, reader.has_line_end
        except Undecided as doubt:
            try:
                reader.settle(doubt)
            except Unreadable as unreadable:
                return "unreadable", unreadable.flaws
        except Unreadable as unreadable:
            return "unreadable", unreadable.flaws, bad


def test_the_two_paths_agree(monkeypatch):
    monkeypatch.setattr(file_reading, "ARROW_FROM_BYTES", 0)
    used = Counter()
    for seed in range(700):
        chance = random.Random(seed)
        content, columns, rules = make_file(chance)
        monkeypatch.setattr(text_reading, "BLOCK_BYTES", chance.choice([101, 256, 700]))
        with_lines = seed % 3 == 0
        standard = read(content, columns, rules, fast=False, used=Counter(), with_lines=with_lines)
        assert read(content, columns, rules, fast=True, used=used, with_lines=with_lines) == standard, f"seed {seed}"
        used[standard[0]] += 1
        used["with bad rows"] += standard[0] == "read" and bool(standard[3])
    assert used["ArrowBatch"] > 1000
    assert min(used["read"], used["unreadable"], used["with bad rows"]) > 20


def test_the_size_of_a_block_changes_no_row(monkeypatch):
    compared = 0
    for seed in range(150):
        content, columns, rules = make_file(random.Random(seed))
        results = []
        for size in (7, 2**19):
            monkeypatch.setattr(text_reading, "BLOCK_BYTES", size)
            results.append(read(content, columns, rules, fast=False, used=Counter()))
        if results[1][0] == "read" and not results[1][3]:
            compared += 1
            assert results[0] == results[1], f"seed {seed}"
    assert compared > 30


def test_short_lines_do_not_make_large_batches():
    content = b"a\n" + b"1\n" * 100_000
    file = InputFile("f", len(content), "", lambda: io.BytesIO(content))
    reader = FileReader(file, LayoutFinder(Matcher("t", [Column("a", Text())], ReadingRules())), "")
    sizes = [len(each) for each in reader.batches(print)]
    assert (sum(sizes), max(sizes) < 40_000) == (100_000, True)
