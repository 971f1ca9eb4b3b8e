"""Files as shops really save them give the same rows as a clean one, on each database."""

import codecs
import csv
import io
from datetime import date
from decimal import Decimal

import pytest

HEADER = ["shop", "order_id", "sold_on", "sku", "product", "quantity", "unit_price", "note"]
ROWS = [
    ["lyon", "000451", "2026-12-03", "00123", "Toaster", "1", "4.99", ""],
    ["lyon", "000452", "2026-12-14", "04410", "Tap; 3|4, d'or", "2", "36.99", "NA"],
    ["lyon", "000452", "2026-12-14", "00087", "Crème brûlée torch, small", "1", "18.50", "C:\\new\\N\ttab"],
    ["lyon", "000453", "2026-12-14", "09001", 'Screen 27" matt', "1", "1249.00", "after 18:00\nring €"],
    ["lyon", "000454", "2026-12-14", "00123", " Toaster ", "-1", "4.99", "\\N/A"],
    ["lyon", "000455", "2026-12-14", "00310", "\\.", "12", "7.10", "NULL"],
]


def written(rows=ROWS, header=HEADER, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\r\n"} | dialect).writerows([header, *rows])
    return text.getvalue()


def respelled(column, change):
    index = HEADER.index(column)
    return [[*row[:index], change(row[index]), *row[index + 1 :]] for row in ROWS]


def dated(form):
    return written(respelled("sold_on", lambda each: date.fromisoformat(each).strftime(form)))


def priced(grouping, decimal, **dialect):
    marks = str.maketrans({",": grouping, ".": decimal})
    return written(respelled("unit_price", lambda each: f"{Decimal(each):,}".translate(marks)), **dialect)


FORMS = {
    "clean": written(),
    "semicolon": written(delimiter=";"),
    "tab": written(delimiter="\t"),
    "bar": written(delimiter="|"),
    "sep line": "sep=;\r\n" + written(delimiter=";"),
    "unusual sep line": "sep=^\r\n" + written(delimiter="^"),
    "all quoted": written(quoting=csv.QUOTE_ALL),
    "LF": written(lineterminator="\n"),
    "CR": written(lineterminator="\r", quoting=csv.QUOTE_ALL),
    "CR CR LF": written(lineterminator="\r\r\n"),
    "no last line end": written().rstrip(),
    "DOS end of file": written() + "\x1a",
    "UTF-8 with mark": written().encode("utf-8-sig"),
    "UTF-16 LE with mark": codecs.BOM_UTF16_LE + written(delimiter="\t").encode("utf-16-le"),
    "UTF-16 BE with mark": codecs.BOM_UTF16_BE + written().encode("utf-16-be"),
    "UTF-16 LE": written().encode("utf-16-le"),
    "UTF-16 BE": written().encode("utf-16-be"),
    "Windows-1252": written().encode("cp1252"),
    "titles": 'Sales of the "Lyon shop\r\nShop;lyon;;\r\nshop,lyon\r\n,,,,,,,\r\n\r\n' + written(),
    "empty rows": written([ROWS[0], [], [""] * 8, [" "], *ROWS[1:], [""] * 11, []]),
    "trailing separators": written([[*row, "", ""] for row in ROWS], [*HEADER, "", ""]),
    "trailing separators on rows": written([[*row, ""] for row in ROWS]),
    "trailing separators on the header": written(header=[*HEADER, ""]),
    "trailing separators here and there": written([[*row, *[""] * (n % 3)] for n, row in enumerate(ROWS)]),
    "empty first column": written([["", *row] for row in ROWS], ["", *HEADER]),
    "another order": written([row[::-1] for row in ROWS], HEADER[::-1]),
    "header in words": written(
        header=["SHOP", "OrderId", " Sold on ", "Sku", "Product", "Quantity", "Unit\nPrice", "Note"]
    ),
    "decimal comma": priced("", ",", delimiter=";"),
    "quoted decimal comma": priced("", ","),
    "English grouping": priced(",", "."),
    "German grouping": priced(".", ",", delimiter=";"),
    "French grouping": priced("\u202f", ",", delimiter=";"),
    "Swiss grouping": priced("'", "."),
    "French Excel": priced("\u00a0", ",", delimiter=";").encode("cp1252"),
    "padded numbers": written(respelled("quantity", lambda each: f" {int(each):+04}.0 ")),
    "day first": dated("%d/%m/%Y"),
    "month first": dated("%m/%d/%Y"),
    "dotted dates": dated("%d.%m.%y"),
    "compact dates": dated("%Y%m%d"),
    "named months": dated("%d-%b-%y"),
    "long dates": dated("%A, %B %d, %Y"),
    "dates at midnight": dated("%Y-%m-%d 00:00:00"),
}


def stored(target):
    return [
        [*row[:2], str(row[2]), *row[3:5], str(row[5]), f"{Decimal(str(row[6])):.2f}", row[7]] for row in target.rows()
    ]


EXPECTED = [[each or None for each in row] for row in ROWS]


@pytest.mark.parametrize("form", FORMS)
def test_a_form_gives_the_rows_of_a_clean_file(table, form):
    target = table()
    assert target.load(FORMS[form]).loaded == len(ROWS)
    assert stored(target) == EXPECTED


def test_each_form_reads_the_same_when_it_is_large(table, small_blocks):
    target = table()
    for form, content in FORMS.items():
        target.load(content, origin=form)
    assert stored(target) == EXPECTED * len(FORMS)


def test_the_file_of_the_lyon_shop_arrives_intact(table, shared):
    target = table()
    content = (shared / "shops" / "lyon-2026-12-14.csv").read_bytes()
    target.load(content)
    assert stored(target) == [[each or None for each in row] for row in csv.reader(io.StringIO(content.decode()))][1:]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("word", ["é", "€", "1\u00a0249", "ß", "£5", "½ pint"])
def test_the_first_accent_may_come_late(sqlite_table, encoding, word):
    target = sqlite_table("word TEXT")
    target.load(("word\n" + ("x" * 999 + "\n") * 600 + word).encode(encoding))
    assert target.column("word")[-1] == word


def test_a_setting_names_any_other_encoding(table):
    target = table("word VARCHAR(6)")
    target.load("word\nŁódź\n".encode("cp1250"), encoding="windows-1250")
    target.load("word\n日本語日本語\n".encode("shift_jis"), encoding="shift_jis")
    assert target.column("word") == ["Łódź", "日本語日本語"]


def test_the_header_gives_the_separator_whatever_the_text_holds(sqlite_table):
    target = sqlite_table("a TEXT, b TEXT")
    target.load("a,b\n" + "l'un;l'autre;x;y,'z';|;\n" * 50)
    assert set(target.rows()) == {("l'un;l'autre;x;y", "'z';|;")}


def test_a_quote_inside_a_bare_field_is_text(sqlite_table):
    target = sqlite_table("a TEXT, b TEXT")
    target.load('a,b\n27" matt,x\n24" gloss,y\n')
    assert target.rows() == [('27" matt', "x"), ('24" gloss', "y")]


def test_a_space_after_each_separator_is_no_part_of_the_cell(sqlite_table):
    target = sqlite_table("a TEXT, b TEXT")
    target.load('a, b\nx, "y, z"\n')
    assert target.rows() == [("x", "y, z")]


def test_a_header_alone_loads_every_night(table):
    target = table()
    assert [target.load(",".join(HEADER)).loaded for _ in range(2)] == [0, 0]


def test_a_lone_column_of_numbers_may_have_decimal_commas(sqlite_table):
    target = sqlite_table("price DECIMAL(6, 2)")
    target.load("Price\n12,50\n")
    assert target.column("price") == [12.5]


def test_times_and_booleans(table):
    target = table("sold TIMESTAMP NULL, opened TIME, paid BOOLEAN")
    target.load(
        "sold;opened;paid\n14/12/2026 18:05;9h30;VRAI\n2026-12-14T18:05:07;6:05:07 PM;no\n"
        "Dec 14, 2026 12:05 am;00:00;1\n;;\n14/12/2026;;\n"
    )
    sold, opened, paid = zip(*target.rows(), strict=True)
    assert [str(each)[8:] for each in sold] == ["14 18:05:00", "14 18:05:07", "14 00:05:00", "14 00:00:00"]
    assert [each if each is None else str(each).zfill(8) for each in opened] == [
        "09:30:00",
        "18:05:07",
        "00:00:00",
        None,
    ]
    assert paid == (True, False, True, None)
