"""What a job keeps, for how long, and how a value is found in it."""

import gzip
import io
import zipfile

import pyarrow
import pyarrow.parquet
import pytest
import xlsxwriter

import servers
from kept_files import DAY, NEXT_DAY, UPSERT, Shops, csv
from sidings.api import Message
from sidings.testing import Harness

LARGE = csv(*(f"SKU-{number:020},{number * 7919 % 100_003}" for number in range(20_000)))


@pytest.fixture
def shops(node, sqlite, tmp_path):
    return Shops(node, sqlite, tmp_path)


def attached_bytes(node):
    node.node.do_chores()
    node.restart()
    node.drain()
    return sum(each.stat().st_size for each in node.node.home.path.glob("store.attachments/*"))


def test_a_file_is_kept_once_in_the_archive_or_else_compressed(shops, node):
    shops.deploy(UPSERT).drop("a.csv", content=LARGE)
    shops.drop("a.csv", content=LARGE + b"LAST,1\n")
    servers.wait_until(lambda: attached_bytes(node) == 0)
    shops.send("b.csv", LARGE + b"LAST,2\n")
    servers.wait_until(lambda: 0 < attached_bytes(node) < len(LARGE) / 3)
    assert shops.find("last") == [("a.csv", 20_002), ("b.csv", 20_002)]


def test_a_held_file_is_not_kept_and_one_that_a_call_loads_is(shops, node):
    shops.deploy().drop("held.csv", "A,one")
    node.call("shops", Message(attachments=(node.attach("called.csv", csv("A,1")),)))
    assert shops.find("A,") == [("called.csv", 2)]


def test_any_node_of_a_store_replays_what_another_loaded(postgresql, sqlite, tmp_path):
    with Harness(tmp_path / "one", store=postgresql.url) as first:
        shops = Shops(first, sqlite, tmp_path).deploy(UPSERT)
        shops.drop("a.csv", content=LARGE)
        first.node.do_chores()
    (tmp_path / "one").rename(tmp_path / "out of reach")
    values = {"Inbox": str(tmp_path / "inbox"), "DatabaseUrl": sqlite.url}
    with Harness(tmp_path / "two", store=postgresql.url, node="two", placeholders=values) as shops.node:
        shops.lose_all()
        assert (shops.replay(missing=True), sqlite.count("stock")) == (["a.csv"], 20_000)
        assert shops.find("0019999,") == [("a.csv", 20_001)]


def test_a_file_is_kept_for_its_days_or_while_the_archive_has_it(shops, node):
    shops.deploy(f"{UPSERT}, archive-days: 0", "archive-days: 4").drop("archived.csv", "A,1")
    shops.send("sent.csv", LARGE + b"A,1\n")
    shops.deploy(f"{UPSERT}, archive-days: 2", "archive-days: 4")
    kept = []
    for _ in range(6):
        node.node.do_chores()
        kept.append(len(shops.find("A,1")))
        node.clock.jump(86400 - 60)
        node.drain()
    assert kept == [2, 2, 2, 1, 1, 0]
    servers.wait_until(lambda: attached_bytes(node) == 0)


def workbook():
    with xlsxwriter.Workbook(stream := io.BytesIO()) as book:
        sheet = book.add_worksheet("Sales")
        for number, row in enumerate([["Sales of Lyon"], ["sku", "quantity"], ['Crème "A"', 1]]):
            sheet.write_row(number, 0, row)
    return stream.getvalue()


def zipped(**members):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name.replace("_", "."), content)
    return stream.getvalue()


def parquet():
    pyarrow.parquet.write_table(pyarrow.table({"sku": ["B", 'Crème "A"'], "quantity": [1, 2]}), stream := io.BytesIO())
    return stream.getvalue()


TEXT = csv("B,1", '"Crème ""A""",2')
FORMS = {
    "utf-8.csv": (TEXT, [3]),
    "utf-16.csv": (TEXT.decode().replace("\n", "\r\n").encode("utf-16"), [3]),
    "western.csv": (TEXT.decode().replace("\n", "\r").encode("cp1252"), [3]),
    "mac.csv": (TEXT.decode().replace("ème ", "e\u0300me\u00a0").encode(), [3]),
    "a.csv.gz": (gzip.compress(TEXT), [3]),
    "a.xlsx": (workbook(), [3, "sheet Sales"]),
    "a.zip": (zipped(one_csv=csv("B,1"), two_xlsx=workbook()), [3, "two.xlsx, sheet Sales"]),
    "a.json": (rb'[{"sku": "B", "quantity": 1}, {"sku": "Cr\u00e8me \"A\"", "quantity": 2}]', [1]),
    "a.xml": (b"<all>\n<r><sku>Cr&#232;me &quot;A&quot;</sku><quantity>1</quantity></r>\n</all>", [2]),
    "a.parquet": (parquet(), [2]),
}


def test_a_value_is_found_in_every_format(shops, node):
    shops.deploy("table: sales, allow-repeats: true")
    for name, (content, _) in FORMS.items():
        shops.send(name, content)
    expected = [(name, *place) for name, (_, place) in FORMS.items()]
    assert (node.held(), shops.find('CRÈME "a"')) == ([], expected)
    node.node.do_chores()
    assert shops.find('CRÈME "a"') == expected


def test_a_search_goes_by_day_origin_and_file_and_in_pieces(shops, node, monkeypatch):
    shops.deploy().send("a.csv", csv("A,1"), origin="lyon/till")
    shops.send("b.csv", csv("A,2"), origin="lyon2")
    shops.next_day()
    shops.send("c.csv", csv("A,3", "A,4"), origin="lyon")
    assert shops.find("A,", day=NEXT_DAY) == shops.find("A,", file="c.csv") == [("c.csv", 2), ("c.csv", 3)]
    assert shops.find("A,", day=DAY, origin="lyon") == [("a.csv", 2)]
    assert node.ask("find", text="A,", limit=3)["has_more"]
    monkeypatch.setattr("sidings.admin.replaying._SEARCH_SECONDS", -1)
    first = node.ask("find", text="A,")
    second = node.ask("find", text="A,", after=first["after"])
    assert [(each["matches"][0]["text"], each["left"]) for each in (first, second)] == [("A,1", 2), ("A,2", 1)]


def test_a_file_that_cannot_be_searched_is_named(shops, node):
    shops.deploy().drop("a.csv", "A,1")
    node.node.do_chores()
    next(node.node.home.path.glob("archive/*/*/a.csv")).unlink()
    [unsearched] = node.ask("find", text="A")["unsearched"]
    assert (unsearched["file"], "No such file" in unsearched["why"]) == ("a.csv", True)
