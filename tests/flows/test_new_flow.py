"""`sidings new flow`, and whether what it writes loads the sample."""

import gzip
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest
import xlsxwriter
import yaml
from click.testing import CliRunner

from sidings.cli import main


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SIDINGS_DATABASE", raising=False)


def new_flow(content, *options, name="a.csv", status=0):
    if content is not None:
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    done = CliRunner().invoke(main, ["new", "flow", "sales.yaml", "--from", name, *options], catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.output


def job():
    return yaml.load(Path("sales.yaml").read_text(), yaml.BaseLoader)["flows"]["sales"]["steps"][0]["job"]


def load(node, name, content=None):
    node.deploy("sales.yaml")
    Path("inbox", name).write_bytes(content or Path(name).read_bytes())
    node.clock.advance(5)
    assert node.held() == []


def rows():
    with closing(sqlite3.connect("sales.db")) as connection:
        return connection.execute("SELECT * FROM sales").fetchall()


def test_what_the_sample_shows_holds_for_a_file_that_shows_nothing(node, database):
    header = "Ventes du jour\r\n\r\nN° commande;Date;Libellé;Prix;Qté\r\n"
    sample = f"{header}00103;15/12/2026;Crème brûlée, thé;1 089,90 €;2\r\n".encode("cp1252")
    output = new_flow(sample, "--database", database.url)
    assert "could not settle" not in output
    found = [job()[each] for each in ("encoding", "separator", "date-order", "decimal-mark")]
    assert found == ["windows-1252", "semicolon", "DMY", "comma"]
    node.deploy("sales.yaml", DatabaseUrl=database.url)
    Path("inbox/b.csv").write_bytes(f"{header}00104;03/04/2026;{'é' * 50};1.234;3000000000\r\n".encode("cp1252"))
    node.clock.advance(5)
    [(order, day, text, price, count)] = database.run("SELECT * FROM sales")
    assert (order, str(day), text, price, count) == ("00104", "2026-04-03", "é" * 50, 1234, 3_000_000_000)


@pytest.mark.parametrize(
    ("name", "values", "type_"),
    [
        ("n", ["1", "-20"], "BIGINT"),
        ("n", ["007", "12"], "VARCHAR(50)"),
        ("zip", ["75001"], "VARCHAR(50)"),
        ("n", ["5012345678900"], "VARCHAR(50)"),
        ("n", ["+33612345678"], "VARCHAR(50)"),
        ("n", ["0.5", "12.1234"], "DECIMAL(14, 4)"),
        ("n", ["0.30000000000000004"], "VARCHAR(50)"),
        ("n", ["€5", "$6"], "VARCHAR(50)"),
        ("n", ["20260102"], "BIGINT"),
        ("date", ["20260102"], "DATE"),
        ("n", ["2026-01-02", "2026-01-02 10:30"], "TIMESTAMP"),
        ("n", ["2026-01-02T10:30:00+01:00"], "VARCHAR(50)"),
        ("n", ["10:30"], "TIME"),
        ("n", ["true", "FALSE"], "BOOLEAN"),
        ("n", ["x" * 200], "TEXT"),
    ],
)
def test_a_proposed_type_keeps_its_values(name, values, type_):
    output = new_flow(f"what;{name}\n" + "".join(f"a;{each}\n" for each in values))
    assert job()["column"][1] == {"name": name, "type": type_}
    assert "refused" not in output


@pytest.mark.parametrize(
    ("cells", "said", "left_open"),
    [
        (["03/04/2026"], "Set date-order to DMY or MDY.", "date-order"),
        (["1,234"], "Set decimal-mark to point or comma.", "decimal-mark"),
        (["1", "2", "1O"], 'text only because "1O" is not a number', "decimal-mark"),
        ([""], "empty throughout, which are text: b.", "date-order"),
    ],
)
def test_what_the_sample_cannot_settle_is_said_and_not_guessed(cells, said, left_open):
    assert said in new_flow("a;b\n" + "".join(f"x;{each}\n" for each in cells))
    assert left_open not in job()


def test_one_column_settles_another():
    assert "refused" not in new_flow("a,b\n03/04/2026,04/13/2026\n")
    assert job()["date-order"] == "MDY"


def test_awkward_headers_all_get_a_column(node):
    new_flow(',Total,total,"a: #b",${Home},Цена,select,%\n1,2,3,4,5,6,7,8\n')
    load(node, "a.csv")
    assert rows() == [(1, 2, 3, 4, 5, 6, 7, 8)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", b"007\t1.5\n008\t2.5\n"),
        ("a.csv", "sku,price\r\n007,1.5\r\n008,2.5\r\n".encode("utf-16")),
        ("a.csv.gz", gzip.compress(b"sku|price\n007|1.5\n008|2.5\n")),
        ("a.json", b'[{"sku": "007", "price": 1.5}, {"price": 2.5, "sku": "008"}]'),
        ("a.xml", b"<r><a><sku>007</sku><price>1.5</price></a><a><sku>008</sku><price>2.5</price></a></r>"),
    ],
    ids=["no header", "utf-16", "gzip", "json", "xml"],
)
def test_other_forms_of_sample(node, name, content):
    new_flow(content, name=name)
    load(node, name)
    assert rows() == [("007", 1.5), ("008", 2.5)]


def test_a_workbook_with_a_title_and_a_second_sheet(node):
    with xlsxwriter.Workbook("a.xlsx") as book:
        sheet = book.add_worksheet("Sales")
        sheet.write_row(0, 0, ["Sales of May"])
        sheet.write_row(1, 0, ["Item", "Sold On", "Price"])
        sheet.write(2, 0, 42, book.add_format({"num_format": "00000"}))
        sheet.write(2, 1, datetime(2026, 5, 3), book.add_format({"num_format": "dd/mm/yyyy"}))
        sheet.write(2, 2, 1.234)
        book.add_worksheet("Notes").write_row(0, 0, ["By", "Ada"])
    assert "The first is set, of: Sales, Notes." in new_flow(None, name="a.xlsx")
    load(node, "a.xlsx")
    assert rows() == [("00042", "2026-05-03", 1.234)]


def test_an_existing_table_gives_the_columns_and_a_mismatch_is_said(sqlite):
    sqlite.run("CREATE TABLE t (day DATE, note TEXT, amount DECIMAL(9, 2))")
    output = new_flow("Day,Note,Amont\n13/04/2026,04/13/2026,1\n", "--database", sqlite.url, "--table", "t")
    assert '"Amont" is not a column of t. Did you mean "amount"?' in output
    assert (job()["date-order"], "column" in job(), "ignore" in job()) == ("DMY", False, False)


def test_a_password_stays_out_of_the_flow(postgresql):
    url = postgresql.engine.url
    url = url.set(drivername="postgresql", password=url.password or "not-asked-for")
    assert "--set-file" in new_flow("a,b\nx,1\n", "--database", url.render_as_string(hide_password=False))
    assert job()["database"] == "${DatabaseUrl}"


def test_nothing_is_overwritten_and_an_unreadable_sample_writes_nothing():
    assert "the file is empty" in new_flow("", status=1)
    assert [each.name for each in Path().iterdir()] == ["a.csv"]
    Path("sales.yaml").write_text("mine")
    assert "sales.yaml exists" in new_flow("a,b\nx,1\n", status=2)
    assert Path("sales.yaml").read_text() == "mine"
