"""What cannot be read for certain refuses the file, with its line, column, value and cause."""

from dataclasses import replace

import pytest

from sidings.api import Rejected

ITEMS = "sku VARCHAR(5) NOT NULL, sold DATE, quantity SMALLINT, price DECIMAL(6, 2), note TEXT"
TOP = "sku,sold,quantity,price,note\nA,2026-12-14,1,4.99,\n"


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("B,,1,4.9.9,", 'line 3, column price: "4.9.9" is not a number.'),
        ("B,,n/a,1,", 'line 3, column quantity: "n/a" is not a number.'),
        ("B,,1.5,1,", 'line 3, column quantity: "1.5" is not a whole number.'),
        (
            "B,,99999999999999999999,1,",
            'line 3, column quantity: "99999999999999999999" is outside the column\'s range',
        ),
        ("B,,1,4.999,", 'line 3, column price: "4.999" has 3 decimals, and the column keeps 2.'),
        ("B,,1,12345,", 'line 3, column price: "12345" is too large'),
        ("B,,1,$5,", 'line 3, column price: "$5" is not a number. If it is an amount, name its sign'),
        ("B,2026-02-30,1,1,", 'line 3, column sold: "2026-02-30" is not a date.'),
        ("B,2026-12-14 18:00,1,1,", 'line 3, column sold: "2026-12-14 18:00" has a time of day'),
        ("ABCDE ,,1,1,", 'line 3, column sku: "ABCDE " has 6 characters, and the column holds 5.'),
        (",,1,1,", "line 3, column sku: the cell is empty, and the column needs a value."),
        ("B,,1,1,a\0b", 'line 3, column note: "a\\u0000b" holds a NUL character.'),
        ('B,,1,1,"open\nC,,1,1,', "line 3: a quote is opened and never closed."),
        ('B,,1,1,"open\nC,,1,1,"x"', "line 3: a quoted field goes on after its closing quote"),
        ("B,,1,1", "line 3, column note: the row has 4 fields, not 5"),
        ("B,,1,1,x,y", "line 3: the row has 6 fields, not 5."),
        ("B,,1,4,99,", "line 3: the row has 6 fields, not 5."),
    ],
)
def test_a_bad_row_refuses_the_file(table, row, reason):
    refusal = table(ITEMS).refusal(f"{TOP}{row}\n")
    assert refusal.startswith(f"shop.csv, {reason}")
    assert refusal.endswith(" Nothing was loaded.")


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("sku,sold,quantity,prize,note\n", '"prize" is not a column of t_'),
        ("sku,sold,quantity,prize,note\n", 'Did you mean "price"?'),
        ("sku,sold,quantity,price\n", "line 1, column note: the file has no such column."),
        ("sku,sold,quantity,price,note,Price\n", '"Price" is a second field for the column price.'),
        ("sku,sold,quantity,price,note,\nA,,1,1,,lost\n", "line 2: the row has 6 fields"),
        ("sku,,sold,quantity,price,note\nA,lost,,1,1,\n", 'line 2, column 2: "lost" is in a column that has no name.'),
        ("A,2026-12-14,1,4.99,\n", "no line names the columns"),
        ("A,2026-12-14,1,4.99,\n" + TOP, "line 1: this looks like a row, but the header is on line 2."),
        ("sku,sold,quantity,price,note\nA,,1,4,99,\nB,,2,5,50,\n", "line 2: the row has 6 fields"),
        (b"PK\x03\x04\x14\x00", "the file cannot be unpacked"),
    ],
)
def test_a_wrong_layout_refuses_the_file(table, content, reason):
    assert reason in table(ITEMS).refusal(content)


def test_the_first_hundred_faults_are_listed_and_what_was_sent_is_undone(table, small_blocks):
    lines = table(ITEMS).refusal(TOP + 'B,,1,1,"two\nlines"\n' * 50 + "C,,x,y,\n" * 300).splitlines()
    assert lines[0] == 'shop.csv, line 103, column quantity: "x" is not a number.'
    assert lines[99] == 'shop.csv, line 152, column price: "y" is not a number.'
    assert lines[100:] == ["These are the first 100 faults.", "Nothing was loaded."]


@pytest.mark.parametrize("between", [0, 9000])
@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [("utf-8", "cp1252", "is not valid UTF-8"), ("cp1252", "utf-8", "begins a UTF-8 letter")],
)
def test_mixed_encodings_are_refused_with_line_and_offset(sqlite_table, first, second, cause, between):
    start = "a\ncafé\n".encode(first) + (b"x" * 99 + b"\n") * between + b"th"
    refusal = sqlite_table("a TEXT").refusal(start + "é\n".encode(second))
    assert f"line {between + 3}: byte 0x{'é'.encode(second)[0]:X}, at offset {len(start)}, {cause}" in refusal
    assert "setting encoding" in refusal


def test_a_large_field_loads_and_the_limits_can_be_set(sqlite_table):
    target = sqlite_table("a TEXT, b TEXT")
    content = f'a,b\n1,2\n3,"{"x" * 200_000}"\n'
    assert "line 3, column b: " in target.refusal(content, field_limit=199_999)
    assert "line 3: the row is longer than 1000 bytes" in target.refusal(content, row_limit=1000)
    assert target.load(content).loaded == 2


@pytest.mark.parametrize("rest", [b'"' + b"x,y\n" * 4_000_000, b"x" * 16_000_000], ids=["open quote", "no line end"])
def test_reading_stops_at_the_row_limit(sqlite_table, rest):
    target = sqlite_table("a TEXT, b TEXT")
    order, offsets = target.order(b"a,b\n1,2\n3," + rest, row_limit=2**20), []
    with pytest.raises(Rejected, match="line 3: the row is longer than"):
        target.loader.load(replace(order, file=replace(order.file, progress=offsets.append)))
    assert max(offsets) <= 5 * 2**20


def test_a_row_that_the_database_refuses_is_found(table, small_blocks):
    target = table("id INTEGER PRIMARY KEY, amount INTEGER CHECK (amount > 0)")
    rows = [f"{each},1" for each in range(60)]
    rows[20], rows[50] = "3,1", "50,-1"
    first, second, _ = target.refusal("\n".join(["id,amount", *rows])).splitlines()
    assert first.startswith("shop.csv, line 22: the database refused the row: ")
    assert second.startswith("shop.csv, line 52: the database refused the row: ")


def test_a_foreign_key_is_checked(table):
    parent = table("id INTEGER PRIMARY KEY")
    parent.load("id\n1\n")
    deferred = "DEFERRABLE INITIALLY DEFERRED" if parent.kind == "postgresql" else ""
    child = table(f"id INTEGER, FOREIGN KEY (id) REFERENCES {parent.name} (id) {deferred}")
    assert "line 3: the database refused the row" in child.refusal("id\n1\n2\n")
    assert "line 3: the database refused the row" in child.refusal("id\n1\n2\n", dry_run=True)


def test_a_terminal_obeys_nothing_in_a_reason(sqlite_table):
    assert '"\\u001b[2J"' in sqlite_table("a INTEGER").refusal("a\n\x1b[2J\n")


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_the_header_of_a_joined_file_is_no_row(table, small_blocks, mark):
    one = f"{mark}shop,sku\r\n" + "lyon,A\r\n" * 100
    assert table("shop TEXT, sku TEXT").refusal(one * 2).startswith("shop.csv, line 102: the header comes again")


def test_a_value_may_be_the_name_of_a_lone_column(sqlite_table):
    assert sqlite_table("word TEXT").load("word\nword\n").loaded == 1


def test_a_header_is_no_row_of_a_file_said_to_have_none(sqlite_table):
    refusal = sqlite_table("shop TEXT, sku TEXT").refusal("SKU,Shop\nA,lyon\n", header=False)
    assert refusal.startswith("shop.csv, line 1: this line names the columns, but the setting header is false.")


def test_a_sign_that_is_named_is_not_blamed(sqlite_table):
    refusal = sqlite_table("price DECIMAL(6, 0)").refusal("price\n€ -\n1.5\n$1\n", currency=("€",))
    assert [line.partition(": ")[2] for line in refusal.splitlines()[:3]] == [
        '"€ -" is not a number.',
        '"1.5" has 1 decimal, and the column keeps 0.',
        '"$1" is not a number. If it is an amount, name its sign in the setting currency.',
    ]
