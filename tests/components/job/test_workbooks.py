import io
from datetime import date, datetime, time

import openpyxl
import pytest
import xlsxwriter
import xlwt
from odf import opendocument
from odf import table as odf_table
from odf.text import P
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from sidings_kit.records.delimited.layout import LayoutFinder
from sidings_kit.records.file import FileReader, InputFile
from sidings_kit.records.matching import Matcher
from sidings_kit.records.rules import ReadingRules
from sidings_kit.records.values.columns import Column
from sidings_kit.records.values.kinds import Text

ITEMS = "sku VARCHAR(20) NOT NULL, sold DATE, price DECIMAL(10, 3)"
HEADER, DAY = ["SKU", "Sold", "Price"], date(2026, 12, 14)


@pytest.fixture
def items(sqlite_table):
    return sqlite_table(ITEMS)


def xlsx(*rows, change=lambda sheet: None, **others):
    book = openpyxl.Workbook()
    book.active.title = "Sales"
    for sheet, each in [(book.active, rows), *((book.create_sheet(name), more) for name, more in others.items())]:
        for row in each:
            sheet.append(row)
    change(book["Sales"])
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def ods(*rows):
    """A cell is text, or its attributes with the text that is shown."""
    document, sheet = opendocument.OpenDocumentSpreadsheet(), odf_table.Table(name="Sales")
    for cells in rows:
        sheet.addElement(row := odf_table.TableRow())
        for each in cells:
            attributes, shown = ({"valuetype": "string"}, each) if isinstance(each, str) else each
            row.addElement(cell := odf_table.TableCell(**attributes))
            if shown:
                cell.addElement(P(text=shown))
    document.spreadsheet.addElement(sheet)
    document.write(stream := io.BytesIO())
    return stream.getvalue()


def shown(cell, number_format):
    return lambda sheet: setattr(sheet[cell], "number_format", number_format)


def test_numbers_and_dates_are_what_excel_shows(table):
    items = table(ITEMS)
    outcome = items.load(xlsx(["Sales, December"], [], HEADER, [10000, DAY, 0.1 + 0.2], [], ["B", "14/12/2026", 1.234]))
    assert (outcome.loaded, outcome.lines) == (2, 6)
    rows = [(sku, str(sold), float(price)) for sku, sold, price in items.rows()]
    assert rows == [("10000", "2026-12-14", 0.3), ("B", "2026-12-14", 1.234)]


def test_the_settings_for_text_leave_typed_cells_alone(items):
    content = xlsx(HEADER, ["A", date(2026, 3, 4), 1.234], ["B", "2026-04-03", "1.234"])
    items.load(content, decimal_mark="comma", date_format=("%Y-%d-%m",))
    assert items.rows() == [("A", "2026-03-04", 1.234), ("B", "2026-03-04", 1234)]


def test_the_epoch_of_1904(items):
    items.load(xlsx(HEADER, ["A", DAY, 1], change=lambda sheet: setattr(sheet.parent, "epoch", CALENDAR_MAC_1904)))
    assert items.column("sold") == ["2026-12-14"]


def test_times_and_truths(sqlite_table):
    events = sqlite_table("at TIMESTAMP, opens TIME, ok BOOLEAN")
    events.load(xlsx(["at", "opens", "ok"], [datetime(2026, 1, 2, 3, 4, 5), time(9, 30), True]))
    assert events.rows() == [("2026-01-02 03:04:05", "09:30:00", 1)]


@pytest.mark.parametrize(
    ("number_format", "text"),
    [("00000", "00042"), (r"000\-000", "000-042"), ('"A"0000', "A0042"), ("0.00", "42"), ("#,##0", "42")],
)
def test_a_code_keeps_the_zeros_that_it_is_shown_with(items, number_format, text):
    def change(sheet):
        sheet["A2"].number_format = sheet["C2"].number_format = number_format

    items.load(xlsx(HEADER, [42, None, 42], change=change))
    assert items.rows() == [(text, None, 42)]


@pytest.mark.parametrize(
    ("row", "change", "reason"),
    [
        (["#N/A", DAY, 1], None, 'sheet "Sales", cell A3, column sku: "#N/A" is an error'),
        (["B", DAY, "=1+1"], None, 'cell C3, column price: "=1+1" is a formula with no saved value'),
        (["=A2"], None, "cell A3, column sku: "),
        ([1234567890123456789, DAY, 1], None, "has an exponent"),
        (["B", 46000, 1], None, "cell B3, column sold: "),
        (["B", DAY, 1, None, "stray"], None, 'cell E3: "stray" is in a column that has no name'),
        (["B", DAY], lambda sheet: sheet.merge_cells("C2:C3"), "cell C3, column price: the cell is merged with C2"),
        (["Total", None, 2.5], None, 'cell A3, column SKU: the last row is called "Total"'),
        (HEADER, None, "row 3: the header comes again"),
        ([], lambda sheet: sheet.cell(90_000, 900, 1), "the sheet reaches AHP90000"),
    ],
)
def test_what_is_not_certain_is_refused(items, row, change, reason):
    assert reason in items.refusal(xlsx(HEADER, ["A", DAY, 2.5], row, change=change or (lambda sheet: None)))


def test_a_formula_loads_only_with_a_value_that_was_computed(items):
    def book(*value):
        with xlsxwriter.Workbook(stream := io.BytesIO()) as made:
            sheet = made.add_worksheet()
            sheet.write_row("B2", HEADER)
            sheet.write("B3", "A")
            sheet.write_formula("D3", "=1+1", None, *value)
        return stream.getvalue()

    assert "cell D3, column price: " in items.refusal(book())
    items.load(book(2))
    assert items.rows() == [("A", None, 2)]


def test_an_error_may_stand_for_no_value_or_be_in_an_ignored_column(items):
    items.load(xlsx([*HEADER, "x"], ["A", "#N/A", 1, "#REF!"]), null=("#N/A",), ignore=("x",))
    assert items.rows() == [("A", None, 1)]


def test_the_sheet_that_fits_is_read_and_two_need_a_choice(items):
    outcome = items.load(xlsx(["Read me"], Data=[HEADER, ["A", DAY, 1]], Empty=[]))
    assert outcome.notices == ['Only the sheet "Data" was read, not "Sales", "Empty".']
    for header in (HEADER, ["SKU", "Sold", "Prize"]):
        both = xlsx(header, ["B", DAY, 2], Other=[HEADER, ["C", DAY, 3]])
        assert 'the sheets "Sales" and "Other" both fit' in items.refusal(both)
    assert 'no sheet "Othre"' in items.refusal(both, sheet="Othre")
    items.load(both, sheet="other")
    assert items.column("sku") == ["A", "C"]


def test_rejected_rows_are_a_workbook_that_is_refused_until_it_is_fixed(items, tmp_path):
    rejects, rules = tmp_path / "r.xlsx", {"trailer": "END,{rows}", "skip": ("^Page",), "sheet": "Sales"}
    rows = [["Title"], HEADER, [42, DAY, "=1+1"], ["Page 1"], ["B", DAY, 1], ["END", 2]]
    assert items.load(xlsx(*rows, change=shown("A3", "0000")), rejects=rejects, **rules).rejected == 1
    assert "cell C3" in items.refusal(rejects.read_bytes(), **rules)
    fixed = openpyxl.load_workbook(rejects)
    fixed["Sales"]["C3"] = 2
    fixed.save(rejects)
    items.load(rejects.read_bytes(), **rules)
    assert items.rows()[1] == ("0042", "2026-12-14", 2)


def test_ods(items):
    def number(value, text):
        return {"valuetype": "float", "value": value}, text

    day = {"valuetype": "date", "datevalue": "2026-12-14"}, "14/12/26"
    items.load(ods(HEADER, [number(42, "00042"), day, number(0.1 + 0.2, "0,30")]))
    assert items.rows() == [("00042", "2026-12-14", 0.3)]
    for cell, reason in [
        (({"formula": "of:=1/0", "valuetype": "string", "stringvalue": ""}, "#DIV/0!"), "is an error"),
        (({"formula": "of:=1+1"}, ""), "no saved value"),
        (({"valuetype": "string", "numbercolumnsspanned": 2}, "A"), "is merged with A2"),
        (({"valuetype": "string", "numbercolumnsrepeated": 10**9}, "A"), "more than 20,000,000 cells"),
    ]:
        assert reason in items.refusal(ods(HEADER, [cell]))


def test_xls_says_what_is_not_checked(items):
    book = xlwt.Workbook()
    book.dates_1904 = True
    sheet = book.add_sheet("Sales")
    for column, (name, value) in enumerate(zip(HEADER, [10000, DAY, 0.1 + 0.2], strict=True)):
        sheet.write(0, column, name)
        sheet.write(1, column, value, xlwt.easyxf(num_format_str="yyyy-mm-dd" if value is DAY else "General"))
    book.save(stream := io.BytesIO())
    assert "cannot be noticed" in items.load(stream.getvalue()).notices[0]
    assert items.rows() == [("10000", "2026-12-14", 0.3)]
    sheet.row(2).set_cell_error(0, "#N/A!")
    book.save(stream := io.BytesIO())
    assert "is an error" in items.refusal(stream.getvalue())
    assert "is damaged" in items.refusal(stream.getvalue()[:2000])


def test_a_text_file_named_like_a_workbook_is_text(items):
    assert items.load("sku\tsold\tprice\nA\t\t1\n", name="export.xls").loaded == 1


def test_a_workbook_has_a_limit_on_its_unpacked_size(items):
    assert "unpacks to more than 9,000 bytes" in items.refusal(xlsx(HEADER), unpacked_limit=9000)


def test_a_text_that_is_stored_once_counts_for_each_cell(items):
    with xlsxwriter.Workbook(stream := io.BytesIO()) as book:
        book.add_worksheet().write_column("A1", ["x" * 30_000] * 3000)
    repeated = ods([({"valuetype": "string", "numbercolumnsrepeated": 3000}, "x" * 30_000)])
    for content in (stream.getvalue(), repeated):
        assert "unpacks to more than" in items.refusal(content)


def test_rows_that_a_rule_rejects_keep_their_trailer():
    content = xlsx(HEADER, ["A", DAY, 1], [], ["B", DAY, 2], ["END", 2])
    finder = LayoutFinder(Matcher("t", [Column(each, Text()) for each in HEADER], ReadingRules(trailer="END,{rows}")))
    reader = FileReader(InputFile("f", len(content), "", lambda: io.BytesIO(content)), finder, "")
    assert sum(map(len, reader.batches(print))) == 2
    writer = reader.rejects_writer(stream := io.BytesIO())
    writer.write(*reader.sources([2]))
    writer.close()
    assert (reader.skipped, list(openpyxl.load_workbook(stream).active.values)[-1]) == (2, ("END", "1", None))
