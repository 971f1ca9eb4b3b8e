"""The job behind a watched folder: order, repeats, cut files, and a target that goes away."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

import servers
from scripted import output, provides
from sidings.testing import Harness

NAMES = 'interface-name="my:{0}" service-name="my:{0}"'
COLUMNS = '<job:column name="sku" type="VARCHAR(10)"/><job:column name="price" type="DECIMAL(8, 2)"/>'
UPSERT = "<job:mode>upsert</job:mode><job:key>sku</job:key>"
_ages = count(1_700_000_000)


@pytest.fixture
def inbox(tmp_path):
    (folder := tmp_path / "inbox").mkdir()
    return folder


def deploy(node, database, inbox, job="", folder="", to="Load"):
    settings = f"<job:database>{database.url}</job:database><job:table>t</job:table>{COLUMNS}{job}"
    node.deploy_services(f'<provides {NAMES.format("Load")} endpoint-name="main">{settings}</provides>', name="job")
    watch = f"<filetransfer:folder>{inbox}</filetransfer:folder>{folder}"
    node.deploy_services(f"<consumes {NAMES.format(to)}>{watch}</consumes>", name="folder")


def drop(node, inbox, **files):
    for name, content in files.items():
        (path := inbox / name.replace("_", ".")).write_text(content)
        os.utime(path, (age := next(_ages), age))
    servers.wait_until(lambda: node.clock.advance(3) or not list(inbox.iterdir()))


def prices(*values):
    return "sku,price\n" + "".join(f"A{number},{value}\n" for number, value in enumerate(values))


def test_a_file_that_has_grown_is_retried_for_its_new_rows(node, sqlite, inbox):
    deploy(node, sqlite, inbox)
    drop(node, inbox, day_csv=prices(1, 2))
    drop(node, inbox, day_csv=prices(1, 2, 3))
    [held] = node.held()
    assert (held["new_rows"], "begins with all 2 rows of day.csv" in held["reason"]) == (1, True)
    node.ask("retry", ids=[held["id"]], only_new=True)
    assert (node.held(), sqlite.count("t")) == ([], 3)
    assert "1 row loaded from day.csv into t; 2 lines skipped." in str(node.ask("trace", name=held["id"]))


def test_a_file_that_is_corrected_twice_does_not_load_twice(node, sqlite, inbox):
    deploy(node, sqlite, inbox)
    for correction in (7, 8):
        drop(node, inbox, day_csv=prices("x", *range(11)))
        upload = node.admin.lend(node.attach("fixed.csv", prices(correction, *range(11)).encode()))
        node.ask("retry", ids=[node.held()[0]["id"]], attachment=upload)
        node.drain()
    assert ("shares most of its rows" in node.held()[0]["reason"], sqlite.count("t")) == (True, 12)


def test_a_cut_file_is_held_and_its_tail_names_it(node, sqlite, inbox):
    deploy(node, sqlite, inbox)
    drop(node, inbox, day_csv=prices(*["1.50"] * 10) + "TV,129")
    drop(node, inbox, day_csv="9.50\n")
    cut, tail = node.held()
    assert "may be cut short" in cut["reason"]
    assert f"the rest of the day.csv that was held as {cut['id']}" in tail["reason"]


def test_a_marker_says_that_a_file_is_whole(node, sqlite, inbox):
    deploy(node, sqlite, inbox, folder="<filetransfer:marker>.done</filetransfer:marker>")
    drop(node, inbox, day_csv=prices(*["1.50"] * 10) + "TV,129", day_csv_done="")
    assert (node.held(), sqlite.count("t")) == ([], 11)


def test_a_file_of_no_bytes_is_held(node, sqlite, inbox):
    deploy(node, sqlite, inbox)
    drop(node, inbox, day_csv="")
    assert "the file is empty" in node.held()[0]["reason"]


def test_a_node_of_another_name_on_the_same_folder_knows_a_repeat(sqlite, inbox, tmp_path):
    for name in ("first", "second"):
        with Harness(tmp_path / name, node=name) as node:
            deploy(node, sqlite, inbox)
            drop(node, inbox, day_csv=prices(1))
            held = node.held()
    assert ("from first were loaded as day.csv" in held[0]["reason"], sqlite.count("t")) == (True, 1)
    with Harness(tmp_path / "third", node="third") as node:
        (elsewhere := tmp_path / "shop" / "inbox").mkdir(parents=True)
        deploy(node, sqlite, elsewhere)
        drop(node, elsewhere, day_csv=prices(1))
    assert sqlite.count("t") == 2


def test_files_that_update_one_table_load_in_the_order_taken(node, postgresql, inbox):
    deploy(node, postgresql, inbox, UPSERT)
    drop(node, inbox, large_csv=prices(*[1] * 20_000), bad_csv=prices("x"), small_csv=prices(2))
    assert [each["file"] for each in node.held()] == ["bad.csv"]
    assert postgresql.run("SELECT price FROM t WHERE sku = 'A0'") == [(2,)]


def test_the_order_outlives_an_outage_and_a_clock_that_is_set_back(node, inbox, tmp_path):
    database = servers.Database("sqlite", f"sqlite:///{tmp_path}/mount/shop.db")
    deploy(node, database, inbox, UPSERT)
    for price in range(4):
        drop(node, inbox, **{f"list{price}_csv": prices(price)})
        node.restart(down_for=-3600)
    node.clock.advance(60)
    (tmp_path / "mount").mkdir()
    node.clock.advance(60)
    assert (node.held(), database.run("SELECT price FROM t")) == ([], [(3,)])


def test_an_older_file_that_a_step_before_the_job_held_names_the_newer(scripted_node, sqlite, inbox):
    node, mended = scripted_node, threading.Event()

    def check(exchange, step):
        assert mended.is_set() or exchange.message.environment["File/Name"] != "old.csv"
        step.call("out", exchange.message).result()

    node.deploy_services(provides("Check", check) + output("Load"), name="check")
    deploy(node, sqlite, inbox, UPSERT, to="Check")
    drop(node, inbox, old_csv=prices(1), new_csv=prices(2))
    node.clock.advance(10)
    mended.set()
    node.ask("retry", all=True)
    [held] = node.held()
    assert ("old.csv was taken before new.csv" in held["reason"], sqlite.run("SELECT price FROM t")) == (True, [(2,)])
    node.ask("retry", ids=[held["id"]])
    assert (node.held(), sqlite.run("SELECT price FROM t")) == ([], [(1,)])


def test_a_target_that_is_gone_is_not_made_anew(node, database, inbox):
    deploy(node, database, inbox)
    drop(node, inbox, a_csv=prices(1))
    database.run("ALTER TABLE t RENAME TO away")
    drop(node, inbox, b_csv=prices(2))
    node.restart()
    node.clock.advance(60)
    assert (node.held(), database.count("t")) == ([], 0)
    assert "sidings start-afresh" in str(node.ask("status"))
    database.run("ALTER TABLE away RENAME TO t")
    node.clock.advance(60)
    assert database.count("t") == 2


def test_a_sqlite_file_that_is_gone_is_made_anew_only_on_request(node, inbox, tmp_path):
    deploy(node, database := servers.Database("sqlite", f"sqlite:///{tmp_path}/shop.db"), inbox)
    drop(node, inbox, a_csv=prices(1))
    (tmp_path / "shop.db").rename(tmp_path / "away.db")
    drop(node, inbox, b_csv=prices(2))
    assert not (tmp_path / "shop.db").exists()
    assert node.ask("administer", operation="start_afresh", arguments={})[0]["result"] == ["t"]
    node.clock.advance(60)
    assert database.run("SELECT price FROM t") == [(2,)]


def test_rows_that_a_trigger_drops_refuse_the_file_unless_that_is_allowed(sqlite_table):
    target = sqlite_table("a INTEGER")
    target.server.run(
        f"CREATE TRIGGER odd BEFORE INSERT ON {target.name} WHEN new.a = 2 BEGIN SELECT RAISE(IGNORE); END"
    )
    assert "kept 2 of 3 rows" in target.refusal("a\n1\n2\n3\n")
    outcome = target.load("a\n1\n2\n3\n", allow_skipped_rows=True)
    assert (outcome.loaded, outcome.skipped) == (2, 1)


def test_a_load_that_waited_for_an_alter_reads_the_columns_again(postgresql_table):
    target = postgresql_table("a NUMERIC(10, 2)")
    target.load("a\n1.5\n")
    with target.server.engine.connect() as altering, ThreadPoolExecutor(1) as thread:
        altering.exec_driver_sql(f"BEGIN; ALTER TABLE {target.name} ALTER a TYPE NUMERIC(10, 1)")
        loading = thread.submit(target.load, "a\n4.94\n")
        servers.wait_until(lambda: target.server.run("SELECT 1 FROM pg_locks WHERE NOT granted"))
        altering.exec_driver_sql("COMMIT")
        assert "has 2 decimals, and the column keeps 1" in str(loading.exception())
