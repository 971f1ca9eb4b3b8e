"""A target that is restored from a backup: what is missing shows, and loads again once."""

import subprocess

import pytest
import sqlalchemy as sa

from kept_files import DAY, INSERT, REPLACE, UPSERT, Shops, csv
from processes import EXAMPLES
from servers import wait_until


def dump(database):
    """With the database's own programs. Returns what restores it."""
    url = sa.make_url(database.url)

    def run(*command, given=None):
        return subprocess.run(command, input=given, check=True, stdout=subprocess.PIPE).stdout

    if database.kind == "sqlite":
        run("sqlite3", url.database, f".backup {url.database}.backup")
        return lambda: run("sqlite3", url.database, f".restore {url.database}.backup")
    if database.kind == "postgresql":
        dumped = run("pg_dump", "--format=custom", f"--dbname={database.url}")
        return lambda: run("pg_restore", "--clean", f"--dbname={database.url}", given=dumped)
    where = [f"--host={url.host}", f"--port={url.port or 3306}", f"--user={url.username}"]
    where += [f"--password={url.password or ''}", url.database]
    dumped = run("mariadb-dump", "--single-transaction", *where)
    return lambda: run("mariadb", *where, given=dumped)


@pytest.fixture
def shops(node, sqlite, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Shops(node, sqlite, tmp_path)


def test_exactly_what_a_restore_took_away_shows_and_is_loaded(node, database, tmp_path):
    shops = Shops(node, database, tmp_path).deploy()
    shops.drop("lyon/before.csv", "A,1")
    restore = dump(database)
    shops.drop("lyon/lost.csv", "B,2", "C,3")
    node.ask("send", service="shops", message={"attachments": [node.admin.lend(node.attach("sent.csv", csv("D,4")))]})
    node.drain()
    node.node.do_chores()
    assert node.ask("status")["missing"] == 0
    restore()
    shops.drop("lyon/after.csv", "E,5")
    status = node.ask("status")
    assert (status["missing"], "sidings replay --missing" in status["problems"][0]) == (2, True)
    states = {"before.csv": "loaded", "lost.csv": "missing", "sent.csv": "missing", "after.csv": "loaded"}
    assert (shops.states(), node.ask("files_page")["counts"]) == (states, {"loaded": 2, "missing": 2})
    assert shops.replay(missing=True) == ["lost.csv", "sent.csv"]
    assert (shops.rows(), set(shops.states().values())) == (["A,1", "B,2", "C,3", "D,4", "E,5"], {"loaded"})
    assert (node.ask("status")["problems"], shops.replay(missing=True)) == ([], [])


@pytest.mark.parametrize(("job", "table"), [(UPSERT, "stock"), (REPLACE, "sales")])
def test_a_version_that_came_after_the_restore_still_wins(shops, job, table):
    shops.deploy(job).drop("a.csv", "A,1")
    restore = dump(shops.database)
    shops.drop("a.csv", "A,2")
    restore()
    shops.drop("a.csv", "A,3")
    assert (shops.replay(missing=True), shops.rows(table), shops.node.held()) == (["a.csv"] * 2, ["A,3"], [])
    assert shops.node.ask("status")["missing"] == 0


@pytest.mark.parametrize("job", [INSERT, REPLACE])
def test_a_file_that_was_sent_again_after_the_restore_is_not_doubled(shops, job):
    shops.deploy(job).drop("a.csv", "A,1", "B,2")
    shops.lose_all()
    shops.drop("again.csv", "B,2", "A,1")
    shops.replay(missing=True)
    assert (shops.rows(), shops.node.held(), shops.node.ask("status")["missing"]) == (["A,1", "B,2"], [], 0)
    shops.lose_all()
    assert (shops.replay(missing=True), shops.rows()) == (["again.csv"], ["A,1", "B,2"])


def test_two_replays_at_once_add_the_rows_once(shops, node):
    shops.deploy(f"{INSERT}, allow-repeats: true").drop("a.csv", "A,1")
    shops.lose_all()
    node.ask("pause", endpoint="shops:job")
    assert shops.replay(missing=True) == shops.replay(missing=True) == ["a.csv"]
    node.ask("pause", endpoint="shops:job", paused=False)
    assert (node.held(), shops.rows()) == ([], ["A,1"])


def test_what_an_operator_let_through_loads_as_it_did(shops, node):
    shops.deploy().drop("a.csv", "A,1")
    for name, rows, only_new in (("twin.csv", ["A,1"], False), ("grown.csv", ["A,1", "B,2"], True)):
        shops.drop(name, *rows)
        node.ask("retry", ids=[node.held()[0]["id"]], only_new=only_new)
        node.drain()
    shops.lose_all()
    shops.replay(missing=True, file="grown.csv")
    assert ("had only its new rows loaded" in node.held()[0]["reason"], shops.rows()) == (True, [])
    node.ask("discard", all=True)
    shops.replay(missing=True)
    assert (shops.rows(), node.held()) == (["A,1", "A,1", "B,2"], [])


@pytest.mark.parametrize(
    ("first", "row", "today"),
    [
        ("reject: {where: quantity > 5, because: too many}, ", "B,7", ""),
        ("", "B,7 kg", "currency: kg, "),
    ],
)
def test_rejected_rows_that_were_sent_again_are_not_doubled_when_they_would_pass_now(shops, first, row, today):
    shops.deploy(f"{first}{INSERT}, rejects: rejects").drop("a.csv", "A,1", row)
    shops.deploy(f"{today}{INSERT}, rejects: rejects").drop("fixed.csv", row)
    for _ in range(2):
        shops.lose_all()
        shops.replay(missing=True)
        assert (shops.rows(), shops.node.held()) == (["A,1", "B,7"], [])


def test_rows_that_can_be_found_are_not_doubled_when_only_their_receipt_is_gone(shops):
    shops.deploy(REPLACE).drop("a.csv", "A,1")
    shops.database.run("DELETE FROM sidings_receipts")
    assert (shops.replay(missing=True), shops.rows()) == (["a.csv"], ["A,1"])


def test_files_says_when_it_cannot_check_and_remembers_what_it_knew(shops, node, tmp_path):
    shops.deploy().drop("a.csv", "A,1")
    shops.lose_all()
    assert node.ask("status")["missing"] == 1
    next(tmp_path.glob("sidings_*.db")).write_bytes(b"not a database" * 100)
    assert (shops.states(), len(node.ask("files")["unchecked"])) == ({"a.csv": "missing"}, 1)


def test_the_procedure_with_the_real_commands(site, postgresql):
    def drop(order):
        header = "shop,order_id,sold_on,sku,product,quantity,unit_price,note"
        (site.folder / f"drop/{order}.csv").write_text(f"{header}\nlyon,{order},{DAY},1,Toaster,1,4.99,\n")
        wait_until(lambda: postgresql.count("sidings_receipts") and order in orders())

    def orders():
        return sorted(each for (each,) in postgresql.run("SELECT order_id FROM commands"))

    (site.folder / "drop").mkdir()
    site.environment |= {"DropInDirectory": "drop", "DatabaseUrl": postgresql.url}
    site.start(EXAMPLES / "shop", EXAMPLES / "central")
    drop("A-1")
    restore = dump(postgresql)
    drop("B-2")
    [found] = wait_until(lambda: site.json("find", "b-2"))
    assert (found["file"], found["line"]) == ("B-2.csv", 2)
    restore()
    assert "sidings replay --missing" in site.run("status").stdout
    assert "1 missing" in site.run("files", status=1).stdout
    assert "1 file would be replayed" in site.run("replay", "--missing", "--dry-run").stdout
    assert (orders(), "Replayed 1 file." in site.run("replay", "--missing").stdout) == (["A-1"], True)
    assert "Nothing was replayed." in site.run("replay", "--file", "B-2.csv", status=1).stderr
    assert orders() == ["A-1", "B-2"]
