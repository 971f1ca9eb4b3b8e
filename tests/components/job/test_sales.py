"""The example `sales` on a real node: order, held files, and rejected rows on their way back."""

import os
from itertools import count

import pytest

import servers
from sidings.api import DescriptorError

SALES = servers.ROOT / "descriptors" / "sales"
_ages = count(1_700_000_000)


class Sales:
    def __init__(self, node, database, folder):
        self.node, self.database, self.folder = node, database, folder
        (folder / "inbox").mkdir()
        for statement in (SALES / "tables.sql").read_text().split(";")[:-1]:
            database.run(statement)

    def deploy(self, old="", new="", more=""):
        (flow := self.folder / "sales.yaml").write_text((SALES / "sales.yaml").read_text().replace(old, new) + more)
        self.node.deploy(flow, Inbox=str(self.folder / "inbox"), DatabaseUrl=self.database.url)
        return self

    def drop(self, name, *rows, trailer=True):
        lines = ["order_no,sku,quantity,price", *rows, *([f"TRAILER,{len(rows)}"] if trailer else [])]
        (path := self.folder / "inbox" / name).write_text("\n".join(lines) + "\n")
        os.utime(path, (age := next(_ages), age))
        servers.wait_until(lambda: self.node.clock.advance(3) or not path.exists())

    def orders(self):
        return [number for (number,) in self.database.run("SELECT order_no FROM order_lines ORDER BY 1")]


@pytest.fixture(autouse=True)
def _deployed_from(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def sales(node, sqlite, tmp_path):
    return Sales(node, sqlite, tmp_path)


def test_a_day_is_mapped_and_replaced_in_each_database(node, database, tmp_path):
    sales = Sales(node, database, tmp_path).deploy()
    sales.drop("sales_S1_2026-12-22.csv", "01,TOASTER,1,1.00")
    sales.drop("sales_S2_2026-12-22.csv", "01,TOASTER,1,1.00")
    sales.drop("sales_S1_2026-12-22.csv", "02,KETTLE,3,2.50", "03,TEAPOT,1,1.00")
    rows = database.run("SELECT * FROM order_lines ORDER BY shop")
    assert [(shop, str(day), *rest) for shop, day, *rest in rows] == [
        ("S1", "2026-12-22", "02", 2, 7.5),
        ("S2", "2026-12-22", "01", 1, 1),
    ]
    assert "statement 1 changed 1 row; statement 2 changed 1 row." in str(
        node.ask("trace", name="sales_S1_2026-12-22.csv")
    )
    [report] = (tmp_path / "rejects").glob("*/*.csv")
    assert "03,TEAPOT,1,1.00\n" in report.read_text()
    sales.drop(report.name, "03,KETTLE,1,1.00")
    assert ("is a report of rejected rows" in node.held()[0]["reason"], sales.orders()) == (True, ["01", "02"])


def test_a_good_later_file_supersedes_only_the_held_files_of_its_day(sales, node):
    sales.deploy("{day}.csv", "{day}_{version}.csv")
    for name in ("S1_2026-12-22_a", "S1_2026-12-22_b", "S1_2026-12-23_a", "S2_2026-12-22_a"):
        sales.drop(f"sales_{name}.csv", "01,KETTLE,1,1", trailer=False)
    sales.drop("sales_S1_2026-12-22_b.csv", "02,KETTLE,1,1")
    held = sorted(each["reason"][:21] for each in node.held())
    assert (held, sales.orders()) == (["sales_S1_2026-12-23_a", "sales_S2_2026-12-22_a"], ["02"])
    assert "was loaded in its place" in str(node.ask("trace", name="sales_S1_2026-12-22_a.csv"))


def test_an_earlier_file_that_is_mended_leaves_a_later_held_one(sales, node):
    sales.deploy()
    sales.drop("sales_S1_2026-12-22.csv", "01,KETTLE,1,1", trailer=False)
    sales.drop("sales_S1_2026-12-22.csv", "02,KETTLE,1,1", trailer=False)
    earlier, later = node.held()
    fixed = node.attach("fixed.csv", b"order_no,sku,quantity,price\n01,KETTLE,1,1\nTRAILER,1\n")
    node.ask("retry", ids=[earlier["id"]], attachment=node.admin.lend(fixed))
    node.drain()
    assert ([each["id"] for each in node.held()], sales.orders()) == ([later["id"]], ["01"])


def test_rejected_rows_go_to_an_output_with_their_reasons(sales, node):
    sales.deploy(more="        outputs:\n          rejects: {to: Shops}\n")
    sent = node.record("Shops")
    sales.drop("sales_S1_2026-12-22.csv", "01,KETTLE,1,1")
    sales.drop("sales_S1_2026-12-23.csv", "02,KETTLE,1,1", "03,TEAPOT,1,1")
    [message] = [each.message for each in sent]
    facts = {"origin": "S1", "shop": "S1", "day": "2026-12-23", "file_name": "sales_S1_2026-12-23.csv"}
    assert message.properties == facts | {"rows_loaded": 1, "rows_rejected": 1}
    rows, reasons = message.attachments
    assert (rows.name, b"03,TEAPOT,1,1\n" in rows.open().read()) == ("sales_S1_2026-12-23-rejected.csv", True)
    assert reasons.open().read() == b"sales_S1_2026-12-23.csv, line 3: unknown SKU.\n"
    assert b"line 3: unknown SKU." in message.content


def test_a_statement_that_would_commit_refuses_the_deployment(sales):
    with pytest.raises(DescriptorError, match=r"sales.yaml.*statement 1: .*could commit"):
        sales.deploy("DELETE FROM", "TRUNCATE")
