"""What could load wrongly is refused, the good files that come nearest to it load, and each setting does its job."""

from datetime import date, timedelta

import pytest

from sidings.api import DescriptorError, Rejected
from sidings_components.job.rules import Rules
from sidings_kit.records.rules import Empty, Fill, Rename

STOCK = "name VARCHAR(40), qty INTEGER"
SALES = "item VARCHAR(40), qty INTEGER, net DECIMAL(10, 2)"
TEXTS = "a TEXT, b TEXT, c TEXT"


@pytest.fixture(params=["small", "large"])
def target(request, sqlite_table):
    """Makes a table, whose files go by either path."""
    if request.param == "large":
        request.getfixturevalue("small_blocks")
    return sqlite_table


def faults(target, content, **rules):
    with pytest.raises(Rejected) as refused:
        target.load(content, **rules)
    return refused.value.details["faults"]


@pytest.mark.parametrize(
    ("columns", "content"),
    [
        (STOCK, "apron,4\nname,qty\nteapot,7\n"),
        (STOCK, "apron,\nname,qty\nteapot,\n"),
        (TEXTS, "apron,red,\na,b,c\nx,y,z\n"),
        (TEXTS, '"two\nlines",red,x\na,b,c\n'),
        ("name TEXT", "apron\nname\nteapot\n"),
        (f"{SALES}, sold DATE", "apron,4,4.9.9,2026-12-14\nitem,qty,net,sold\n"),
    ],
)
def test_a_line_that_would_load_as_a_row_is_no_title(target, columns, content):
    assert "this looks like a row" in target(columns).refusal(content)


@pytest.mark.parametrize("title", ["Stock report", "Stock report,", "Printed,14 Dec 2026", "Shop,12,till,3", ",", '"x'])
def test_a_title_is_skipped_and_counted(target, title):
    outcome = target(STOCK).load(f"{title}\n\nname,qty\nteapot,7\n\n")
    assert (outcome.header, outcome.skipped, outcome.loaded, outcome.lines) == (1, 3, 1, 5)


def test_a_title_that_looks_like_a_row_is_skipped_by_a_setting(target):
    assert target(STOCK).load("Shop,12\nname,qty\nteapot,7\n", skip=("^Shop,",)).loaded == 1


def test_a_quoted_field_that_swallows_rows(target):
    filler = "A0\tx\t1\n" * 40
    content = f'sku\ttitle\tqty\n{filler}A1\t"Big\t3\nA2\tmug\t5\nA3\tclock 12"\t7\n{filler}'
    table = target("sku TEXT, title TEXT, qty INTEGER")
    assert "line 42: a quoted field runs over 3 lines" in table.refusal(content)
    assert (table.load(content, quote="none").loaded, table.load(content, quote='"', again=True).loaded) == (83, 81)


@pytest.mark.parametrize("address", ["12 High St\nLeeds, UK", "a, b\nc, d\ne", "one\n\ntwo"])
def test_an_address_on_several_lines_is_one_field(target, address):
    table = target("id INTEGER, address TEXT")
    outcome = table.load("id,address\n" + f'1,"{address}"\n' * 30)
    assert (set(table.column("address")), outcome.lines) == ({address}, 31)


@pytest.mark.parametrize(
    "last",
    [
        "Total,60,936.00",
        "TOTAL:,,936",
        "Grand total,60,",
        "Gesamtsumme,60,936.01",
        "Total (40 items),60,936",
        "Totaal,1,936",
    ],
)
def test_a_last_row_that_is_a_total(target, last):
    content = "item,qty,net\n" + "Kettle,2,39.80\nLamp,1,7.00\n" * 20 + last + "\n\n"
    table = target(SALES)
    assert "line 42, column item: the last row is called" in table.refusal(content)
    assert table.load(content, as_written=("item",)).loaded == 41


def test_a_total_with_subtotals_and_decimal_commas(target):
    content = "item;qty;net\nKettle;2;1.000,50\nSous-total;2;1.000,50\nLamp;1;7\nTotal général;3;1.007,50\n"
    assert "line 5" in target(TEXTS.replace("a T", "item T").replace("b T", "qty T").replace("c T", "net T")).refusal(
        content
    )


@pytest.mark.parametrize(
    "last", ["Total,1,5.00", "Total 5W-30 oil,3,20.00", "Totally Tea,3,46.80", "Total,,", "Mug,3,46.80"]
)
def test_a_last_row_that_is_no_total(target, last):
    assert target(SALES).load(f"item,qty,net\nKettle,2,39.80\nLamp,1,7.00\n{last}\n").loaded == 3


def recent_days():
    """Some that read day first and year first too, and differently."""
    days = (date.today() - timedelta(each) for each in range(60))
    return [each for each in days if 12 < each.day < each.year % 100 - 1]


@pytest.mark.parametrize("form", ["%y/%m/%d", "%y.%m.%d", "%y/%m/%d 00:00"])
def test_dates_that_are_nearer_to_today_with_the_year_first(target, form):
    table, days = target("day DATE"), recent_days()
    content = "day\n" + "".join(f"{each:{form}}\n" for each in days)
    assert "line 2, column day" in (reason := table.refusal(content)) and "Set date-order to YMD or DMY" in reason
    table.load(content, date_order="YMD")
    assert table.column("day") == list(map(str, days))
    assert table.load(content, date_order="DMY", again=True).loaded == len(days)


def test_dates_that_are_nearer_to_today_with_the_day_first(target):
    table, days = target("day DATE"), recent_days()
    table.load("day\n" + "".join(f"{each:%d/%m/%y}\n" for each in days))
    assert table.column("day") == list(map(str, days))


@pytest.mark.parametrize("cell", ["5.01235E+12", '"5,01235E+12"', "5E+12", "1.2e+15", "\\N"])
def test_what_another_program_left_of_a_value_is_no_text(target, cell):
    table, content = target("a TEXT, b TEXT"), "a,b\n" + "x,y\n" * 60 + f"x,{cell}\n"
    assert "line 62, column b" in table.refusal(content)
    table.load(content, as_written=("b",))
    assert table.column("b")[-1] == cell.strip('"')


def test_text_that_is_near_to_such_a_leftover(target):
    table, cells = target("a TEXT"), ["12E3", "E+12", "5E+12 volts", "C:\\N", "\\\\N", "=A1", "a=b+c", "+33 1 23"] * 10
    table.load("\n".join(["a", *cells, ""]))
    assert table.column("a") == cells


def test_wrappers_and_guards_come_off(target):
    table = target("sku TEXT, shop TEXT, net DECIMAL(6, 2), day DATE")
    rows = ['="000417", "Shop",\'-20.50,2026.11.16.', '"=""000417""", "Shop" ,="-20.5",2026. 11. 16.'] * 10
    table.load("\n".join(["sku,shop,net,day", *rows, ""]))
    assert set(table.rows()) == {("000417", "Shop", -20.5, "2026-11-16")}


def test_a_space_before_a_quoted_field_with_a_separator_in_it(target):
    table = target(TEXTS)
    table.load('a,b,c\n1, "x, ""y""", z\n2, "big" one," ""q"""\n')
    assert table.rows() == [("1", 'x, "y"', " z"), ("2", ' "big" one', ' "q"')]


def test_fields_by_their_place(target):
    table = target(STOCK)
    twice, nameless = "name,qty,qty\napron,1,2\n", "name,,qty,\napron,x,3,y\n"
    assert "#2 or #3" in table.refusal(twice)
    assert "#2 or #3" in table.refusal(twice, ignore=("qty",))
    assert "#4" in table.refusal(nameless)
    table.load(twice, ignore=("#2",))
    table.load(nameless, ignore=("#2", "#4"))
    by_place = (Rename(from_="#2", to="name"), Rename(from_="#1", to="qty"))
    table.load("Report\n数;品名\n4;apron\n", rename=by_place)
    assert "no line names" in table.refusal("5;apron\n6;mug\n", rename=by_place)
    table.load("x,apron,5\n", header=False, ignore=("#1",))
    table.load("till,,qty,name\n1,x,6,apron\n", ignore=("*",))
    assert table.column("qty") == [2, 3, 4, 5, 6]


def test_words_for_no_value(target):
    table = target("name TEXT NOT NULL, qty INTEGER, day DATE, note TEXT")
    content = "name,qty,day,note\n" + 'a,N/A,0000-00-00,"NULL"\nb,-1,2026-12-14,NULLS\n' * 10
    assert {tuple(each["settings"]) for each in faults(table, content)} == {("null",)}
    table.load(content, null=("N/A", "0000-00-00", "NULL", "-1"))
    assert set(table.rows()) == {("a", None, None, None), ("b", None, "2026-12-14", "NULLS")}
    assert "stands for no value" in table.refusal("name,qty,day,note\nNULL,,,\n", null=("NULL",))


def test_what_an_empty_cell_loads_as(table, small_blocks):
    target = table("id INTEGER, a VARCHAR(5) NOT NULL, n DECIMAL(4, 1) NOT NULL, b VARCHAR(5)")
    empty = (Empty(column="a"), Empty(column="n", value="0.5"), Empty(column="B", value="none"))
    target.load("id;a;n;b\n" + "1;;;\n;;;\n2;x;1,5;NULL\n" * 20, empty=empty, null=("NULL",))
    assert {(a, float(n), b) for _, a, n, b in target.rows()} == {("", 0.5, "none"), ("x", 1.5, None)}
    assert "from the setting empty, is not a number" in target.refusal(
        "id;a;n;b\n", empty=(Empty(column="n", value="x"),)
    )


def test_escapes(target):
    table = target("a TEXT, b TEXT")
    rows = 'x\\,y,C:\\\\new\n"say \\"no\\"",two\\\nlines\n\\N,\\\\N\ntab\\t,"a""b"\n'
    table.load("a,b\n" + rows * 10, escape="\\", null=("\\N",))
    assert table.rows() == [("x,y", "C:\\new"), ('say "no"', "two\nlines"), (None, "\\N"), ("tab\t", 'a"b')] * 10
    assert "line 2, column a" in table.refusal("a,b\n\\N,x\n", escape="\\")


def test_other_quotes_and_long_separators(target):
    table = target("a TEXT, b TEXT")
    table.load("a||b\n" + "'x||y'||\"q\n" * 20 + "a|b||'it''s'\n" * 20, separator="||", quote="'")
    assert set(table.rows()) == {("x||y", '"q'), ("a|b", "it's")}


def test_a_line_is_skipped_only_outside_a_quoted_field(target):
    table = target("a TEXT, b TEXT")
    outcome = table.load("# it's \"odd\na,b\n" + '1,"x\n# kept"\n#,"\n' * 20 + "END\r\n", skip=("^#", "^END$"))
    assert (set(table.rows()), outcome.skipped) == ({("1", "x\n# kept")}, 22)


def test_rows_that_end_early_or_trail_white_space(target):
    table = target(TEXTS)
    assert "short-rows" in table.refusal("a,b,c\n1\n")
    table.load("a,b,c\n1\n2,x\n3,x,y, \n4,x,y\n5,x,y,\u00a0\n", short_rows=True)
    assert table.rows() == [("1", None, None), ("2", "x", None), *((each, "x", "y") for each in "345")]


def test_a_format_for_dates(target):
    table = target("day DATE, at TIMESTAMP")
    formats = ("%d%m%Y", "%d.%m.%Y %H.%M")
    assert "date-format" in table.refusal("day,at\n14122026,\n")
    table.load("day,at\n14122026,03.04.2026 18.05\n2026-12-15,\n", date_format=formats)
    assert table.rows() == [("2026-12-14", "2026-04-03 18:05:00"), ("2026-12-15", None)]
    for doubtful in ("1122026", "20261314"):
        assert "is not a date" in table.refusal(f"day,at\n{doubtful},\n", date_format=formats)


def test_the_name_of_a_zone_settles_the_hour_that_comes_twice(postgresql_table):
    table = postgresql_table("at TIMESTAMPTZ")
    table.load("at\n2026-11-01 01:30 PDT\n2026-11-01 01:30 PST\n", time_zone="America/Los_Angeles")
    assert [str(each)[11:] for each in table.column("at AT TIME ZONE 'UTC'")] == ["08:30:00", "09:30:00"]
    assert "which Europe/Paris was not" in table.refusal("at\n2026-11-01 01:30 PST\n", time_zone="Europe/Paris")


@pytest.mark.parametrize("content", ["", "\r\n\r\n", "\ufeff"])
def test_an_empty_file_is_refused_unless_it_is_allowed(target, content):
    table = target(STOCK)
    assert "the file is empty" in table.refusal(content)
    assert table.load(content, allow_empty=True).loaded == 0


def test_a_fault_gives_the_place_of_its_cell(target):
    content = '\ufeffitem,qty,net\r\nHDMI 1.5 m,1.5,1\r\n"é😀\r\nb",1,"x"\r\n"a,b",,y\r\n'
    spans = [(each["field"], each["span"]) for each in faults(target(SALES.replace("GER", "GER NOT NULL")), content)]
    assert spans == [(2, ((2, 11), (2, 14))), (3, ((4, 5), (4, 8))), (2, ((5, 6), (5, 6))), (3, ((5, 7), (5, 8)))]
    assert faults(target(SALES), "item,qty,nett\n")[0]["span"] == ((1, 9), (1, 13))
    assert faults(target(SALES), "item,qty,net\na,1,1\nb,1,4.99\n", decimal_mark="comma")[0]["span"]


def test_a_year_first_in_a_name_is_in_doubt_too(sqlite_table):
    fill = (Fill(column="day", from_="file-name", pattern=r"([\d.]+)\."),)
    assert "date-order" in sqlite_table("a TEXT, day DATE").refusal(
        "a\nx\n", name=f"{recent_days()[0]:%y.%m.%d}.csv", fill=fill
    )


def test_rejects_of_a_file_with_a_long_name(sqlite_table, tmp_path):
    path = tmp_path / ("é" * 125 + ".csv")
    assert sqlite_table(STOCK).load("name,qty\na,1\nb,x\n", rejects=path).rejected == 1
    assert (path.read_text(), len(list(tmp_path.glob("*.faults.txt")))) == ("name,qty\nb,x\n", 1)


def test_a_dry_run_on_sqlite_checks_a_deferred_foreign_key(sqlite_table):
    parent = sqlite_table("id INTEGER PRIMARY KEY")
    parent.load("id\n1\n")
    child = sqlite_table(f"id INTEGER REFERENCES {parent.name} DEFERRABLE INITIALLY DEFERRED")
    assert "FOREIGN KEY" in child.refusal("id\n2\n", dry_run=True)
    assert child.load("id\n1\n", dry_run=True).loaded == 1


@pytest.mark.parametrize(
    "rules", [{"quote": "''"}, {"escape": "ab"}, {"separator": '"'}, {"skip": ("(",)}, {"date_format": ("%d%m",)}]
)
def test_a_setting_that_cannot_work_is_refused(rules):
    with pytest.raises(DescriptorError):
        Rules(**rules)
