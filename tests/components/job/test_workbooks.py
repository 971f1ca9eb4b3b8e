import io
from datetime import date, datetime, time
from zipfile import ZipFile

import openpyxl
import pytest
import xlsxwriter
import xlwt
from odf import draw, opendocument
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
    """A cell is text, or its attributes with the text that is shown and any drawings."""
    document, sheet = opendocument.OpenDocumentSpreadsheet(), odf_table.Table(name="Sales")
    for cells in rows:
        sheet.addElement(row := odf_table.TableRow())
        for each in cells:
            attributes, shown, *drawings = ({"valuetype": "string"}, each) if isinstance(each, str) else each
            row.addElement(cell := odf_table.TableCell(**attributes))
            if shown:
                cell.addElement(P(text=shown))
            for drawing in drawings:
                cell.addElement(drawing)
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


def computed(*rows):
    """A formula is a pair, with its saved value."""
    with xlsxwriter.Workbook(stream := io.BytesIO()) as book:
        sheet = book.add_worksheet("Sales")
        for row, cells in enumerate(rows):
            for column, cell in enumerate(cells):
                sheet.write(row, column, *((cell[0], None, cell[1]) if isinstance(cell, tuple) else [cell]))
    return stream.getvalue()


@pytest.mark.parametrize("formula", ["=SUM(C2:C3)", "=SUBTOTAL(9,$C$2:$C$3)", "=ROUND(SUM(C2:C3), 2)"])
@pytest.mark.parametrize("below", [[], [["C", None, 4]]])
def test_a_row_that_adds_up_its_column_is_refused_under_any_label(items, tmp_path, formula, below):
    content = computed(HEADER, ["A", None, 1], ["B", None, 2], ["Mugs", None, (formula, 3)], *below)
    reason = items.refusal(content, rejects=tmp_path / "r.xlsx")
    assert 'sheet "Sales", cell C4, column Price: the row is a total' in reason
    items.load(content, skip=("^Mugs",))
    assert items.column("price") == [1, 2] + [4] * len(below)


def test_the_total_of_a_filtered_table_is_refused_though_it_is_not_the_sum_of_all_rows(items):
    columns = [{"header": each} for each in HEADER]
    columns[0] |= {"total_string": "Total"}
    columns[2] |= {"total_function": "sum", "total_value": 1}
    with xlsxwriter.Workbook(stream := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.add_table("B1:D4", {"data": [["A", None, 1], ["B", None, 2]], "columns": columns, "total_row": True})
        sheet.set_row(2, options={"hidden": True})
    assert "cell D4, column Price: the row is a total" in items.refusal(stream.getvalue())


@pytest.mark.parametrize(
    "formula", ["=SUM(D$2:D3)", "=SUM(C2:D2)", "=SUM(May!C2:C9)", "=3-SUM(C2:C2)", "=SUBTOTAL(3,C$1:C2)"]
)
def test_other_sums_are_values(items, formula):
    items.load(computed(HEADER, ["A", None, 1], ["B", None, (formula, 2)]))
    assert items.column("price") == [1, 2]


def test_a_total_may_be_the_trailer_or_be_in_an_ignored_column(items):
    rows = [*HEADER, "x"], ["A", None, 1, 5], ["B", None, 2, ("=SUM(D2:D2)", 5)], ["END", None, ("=SUM(C2:C3)", 3)]
    items.load(computed(*rows), ignore=("x",), trailer="END,,{sum:price}")
    assert items.column("price") == [1, 2]


def test_a_total_that_was_dragged_across_from_an_ignored_column_is_refused(items):
    with xlsxwriter.Workbook(stream := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["SKU", "Sold", "x", "Price"])
        sheet.write_row("A2", ["A", None, 1, 1])
        sheet.write_formula("C3", "=SUM(C2:C2)", None, 1)
        sheet.write_formula("D3", "=SUM(D2:D2)", None, 1)
    with ZipFile(stream) as written, ZipFile(dragged := io.BytesIO(), "w") as shared:
        for name in written.namelist():
            part = written.read(name).replace(b"<f>SUM(D2:D2)</f>", b'<f t="shared" si="0"/>')
            shared.writestr(name, part.replace(b"<f>", b'<f t="shared" ref="C3:D3" si="0">'))
    assert "cell D3, column Price: the row is a total" in items.refusal(dragged.getvalue(), ignore=("x",))


def test_a_total_in_ods(items):
    total = {"valuetype": "float", "value": 1, "formula": "of:=SUM([.C2:.C2])"}, "1"
    assert "cell C3, column Price: the row is a total" in items.refusal(ods(HEADER, ["A", "", "1"], ["B", "", total]))


@pytest.mark.parametrize(
    ("value", "shown", "text"),
    [
        (42, "A0042", "A0042"),
        (1234, "A1234", "A1234"),
        (123456, "123-456", "123-456"),
        (61234, "06.12.34", "06.12.34"),
        (1, "01.00", "1"),
        (1234, "1 234", "1234"),
        (42, "42 kg", "42"),
    ],
)
def test_a_code_in_ods(items, value, shown, text):
    number = {"valuetype": "float", "value": value}, shown
    items.load(ods(HEADER, [number, "", number]))
    assert items.rows() == [(text, None, value)]


@pytest.mark.parametrize(("kind", "text"), [(draw.TextBox, "Check this"), (lambda: draw.Image(href="a.png"), "")])
def test_a_drawing_adds_nothing_to_the_cell_that_it_is_anchored_to(items, kind, text):
    (frame := draw.Frame()).addElement(inner := kind())
    inner.addElement(P(text=text))
    items.load(ods(HEADER, [({"valuetype": "string"}, "A", frame)]), as_written=("sku",))
    assert items.column("sku") == ["A"]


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


def test_a_telephone_number_keeps_its_first_zero(items):
    items.load(xlsx(HEADER, [612345678], change=shown("A2", '0#" "##" "##" "##" "##')))
    assert items.column("sku") == ["06 12 34 56 78"]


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
