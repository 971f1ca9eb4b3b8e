"""Shops drop files, and every row lands in the central table once: with real processes and databases."""

import random
from datetime import date
from decimal import Decimal

import pytest

import archives
from brokers import Proxy
from processes import EXAMPLES
from servers import wait_until

HEADER = "shop,order_id,sold_on,sku,product,quantity,unit_price,note\n"


def sales(shop, rows=3, price="4.99"):
    return HEADER + "".join(f"{shop},{number},2026-12-14,00123,Toaster,1,{price},\n" for number in range(rows))


@pytest.fixture
def drop(site):
    (site.folder / "drop").mkdir()
    return site.folder / "drop"


def both(url, shop=EXAMPLES / "shop"):
    return shop, EXAMPLES / "central", "--set", "DropInDirectory=drop", "--set", f"DatabaseUrl={url}"


def test_the_petals_shop_unit_feeds_central_with_every_value_intact(site, drop, database, shared):
    unit = ("petals-bc-filetransfer", (shared / "shops/petals-shop-jbi.xml").read_bytes())
    shop = archives.write(site.folder / "sa-shop.zip", archives.assembly("sa-shop", {"su-shop": unit}))
    (drop / "lyon-2026-12-14.csv").write_bytes((shared / "shops/lyon-2026-12-14.csv").read_bytes())
    assert "1 taken in, 1 done, 0 held" in site.run("run", "--once", *both(database.url, shop)).stdout
    rows = database.run("SELECT * FROM commands ORDER BY order_id, sku")
    assert {(row[0], str(row[2])) for row in rows} == {("lyon", str(date(2026, 12, 14)))}
    assert [(row[1], *row[3:6], Decimal(str(row[6])), row[7]) for row in rows] == [
        ("000451", "00123", "Toaster", 1, Decimal("4.99"), None),
        ("000452", "00087", "Crème brûlée torch, small", 1, Decimal("18.50"), None),
        ("000452", "04410", "Food Processor", 2, Decimal("36.99"), "gift wrap"),
        ("000453", "09001", 'Screen 27" matt', 1, Decimal("1249.00"), "deliver after 18:00\nring twice"),
        ("000454", "00123", "Toaster", -1, Decimal("4.99"), "returned"),
        ("000455", "00310", "Chef's knife", 12, Decimal("7.10"), "NULL"),
    ]
    assert list(drop.iterdir()) == []


def wait_for_progress(node, drop, left, loaded):
    wait_until(lambda: len(list(drop.glob("[0-9]*.csv"))) <= left and node.log.count(" loaded ") >= loaded, pause=0.001)


def test_every_row_is_there_once_after_seeded_kills(site, drop, database):
    site.run("new", "shop", "shop")
    [unit] = (site.folder / "shop").glob("*/jbi.xml")
    unit.write_text(unit.read_text().replace("quiet-time>2<", "quiet-time>10ms<"))
    site.run("deploy", *both(database.url, "shop"))
    chance, expected, files = random.Random(database.kind), 0, 0
    for _ in range(8):
        node = site.start()
        for _ in range(40):
            rows, files = chance.choice([1, 20, 20, 2500]), files + 1
            (site.folder / "draft").write_text(sales(f"shop{files}", rows))
            (site.folder / "draft").rename(drop / f"{files}.csv")
            expected += rows
        wait_for_progress(node, drop, left=chance.randrange(40), loaded=chance.choice([0, chance.randrange(30)]))
        node.kill()
    site.run("run", "--once")
    assert database.count("commands") == expected
    assert database.run("SELECT shop FROM commands GROUP BY shop, order_id HAVING count(*) > 1") == []
    assert list(drop.iterdir()) == []


def test_a_bad_file_is_held_corrected_and_loaded_with_the_node_stopped(site, drop, sqlite):
    (drop / "bad.csv").write_text(sales("lyon") + "lyon,9,2026-12-14,1,Kettle,1,4.9.9,\n")
    (drop / "good.csv").write_text(sales("nice"))
    site.run("run", "--once", *both(sqlite.url), status=1)
    assert sqlite.run("SELECT DISTINCT shop FROM commands") == [("nice",)]
    [held] = site.json("failed")
    assert 'bad.csv, line 5, column unit_price: "4.9.9"' in held["reason"]
    assert site.json("failed", "--where", "file = 'good.csv'") == []
    site.run("show", held["id"][:6], "--save", "fix")
    fixed = site.folder / "fix/bad.csv"
    fixed.write_text(fixed.read_text().replace("4.9.9", "4.99"))
    site.run("retry", held["id"], "--attach", fixed)
    site.run("run", "--once")
    assert sqlite.count("commands") == 7
    [flow] = site.json("trace", "bad.csv")
    assert [step["outcome"] for step in flow["steps"]] == ["accepted", "held", "retried", "done"]
    assert flow["steps"][-1]["summary"].startswith("4 rows")


def test_commands_work_beside_a_running_node_and_a_second_node_is_refused(site, drop, sqlite):
    node = site.start(*both(sqlite.url))
    assert "sidings deploy" in site.run("run", status=1).stderr
    assert "already running" in site.run("run", "--once", status=1).stderr
    for name in ("first.csv", "again.csv", "once-more.csv"):
        (drop / name).write_text(sales("lyon", 3000))
    first, second = wait_until(lambda: len(held := site.json("failed")) == 2 and held)
    assert "Skipped" in site.run("retry", "--all").stdout
    site.run("show", first["id"], "--save", "copy")
    assert (site.folder / "copy" / first["file"]).read_text() == sales("lyon", 3000)
    site.run("discard", first["id"])
    site.run("retry", second["id"])
    wait_until(lambda: sqlite.count("commands") == 6000)
    status = site.json("status")
    assert [(each["name"], each["state"]) for each in status["assemblies"]] == [
        ("central", "Started"),
        ("shop", "Started"),
    ]
    assert "Nothing is down or held." in site.run("status").stdout
    assert node.stop() == 0


def test_files_wait_while_the_database_is_down_and_load_when_it_is_back(site, drop, postgresql):
    (drop / "a.csv").write_text(sales("lyon"))
    with Proxy(postgresql.url) as proxy:
        proxy.down()
        assert "is down" in site.run("run", "--once", *both(proxy.url), status=1).stderr
        site.start()
        wait_until(lambda: any(each["down"] and each["waiting"] for each in site.json("endpoints")))
        proxy.restore()
        wait_until(lambda: postgresql.count("commands") == 3)
        assert site.json("failed") == []


def test_relative_paths_keep_their_meaning_when_the_node_starts_elsewhere(site, drop):
    site.run("deploy", *both("sqlite:///shops.db"))
    (drop / "a.csv").write_text(sales("lyon"))
    site.folder = site.folder / "elsewhere"
    site.folder.mkdir()
    assert "1 done" in site.run("--home", site.home, "run", "--once").stdout
    assert list(site.folder.iterdir()) == []
