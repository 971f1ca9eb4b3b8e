"""Files that come again, have grown, are cut short, or come out of order."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from sidings_components.job.history import Unconfirmed
from sidings_components.job.loader import Loader
from sidings_kit.records.rules import Fill

SALES = "id INTEGER, item VARCHAR(20), price DECIMAL(8, 2)"
PRICES = "sku VARCHAR(10) PRIMARY KEY, price INTEGER"


def sales(count, start=0):
    return "id,item,price\n" + "".join(f"{each},item {each},{each}.50\n" for each in range(start, start + count))


def doubt(target, content, **options):
    """The kind of concern, and the file that it names."""
    before = target.rows()
    with pytest.raises(Unconfirmed) as held:
        target.load(content, **options)
    assert target.rows() == before
    return held.value.details["repeat"]["kind"], held.value.details["repeat"]["earlier"]


def test_the_same_rows_are_a_duplicate_however_they_are_saved(table, small_blocks):
    target = table(SALES)
    target.load(day := sales(30) + '30,"two\nlines",1\n', name="day.csv")
    rows = [each.split(",") for each in sales(30).splitlines()]
    resaved = "".join(f"{price.replace('.50', ',5')};{id};{item}\n" for id, item, price in [rows[0], *rows[:0:-1]])
    for again in (day.replace("\n", "\r\n"), day + "\n", day.encode("utf-16"), resaved + '1,00;30;"two\nlines"\n'):
        assert doubt(target, again, name="copy.csv", now=datetime.now(UTC) + timedelta(400)) == ("same", "day.csv")
    assert target.load(day + "\n", origin="nice").loaded == target.load(day + "\n", allow_repeats=True).loaded == 31


def test_a_repeat_is_called_one_where_a_key_refuses_its_rows(table):
    target = table(PRICES)
    target.load("sku,price\nA,1\n", name="day.csv")
    assert doubt(target, "sku,price\r\nA,1\r\n") == ("same", "day.csv")
    assert doubt(target, "sku,price\nA,1\nB,2\n") == ("grown", "day.csv")
    assert target.load("sku,price\nA,1\nB,2\n", only_new=True).loaded == 1


@pytest.mark.parametrize("first", [1, 200])
def test_of_a_file_that_has_grown_only_the_new_rows_can_be_loaded(table, first, small_blocks):
    target = table(SALES)
    target.load(sales(first), name="monday.csv")
    assert doubt(target, sales(first + 3), name="tuesday.csv") == ("grown", "monday.csv")
    outcome = target.load(sales(first + 3), name="tuesday.csv", only_new=True)
    assert (outcome.loaded, outcome.skipped) == (3, first)
    assert doubt(target, sales(first + 9)) == ("grown", "tuesday.csv")
    target.load(sales(first + 9), only_new=True)
    assert doubt(target, sales(first + 5), name="late.csv", only_new=True) == ("similar", "shop.csv")
    assert sorted(target.column("id")) == list(range(first + 9))


def test_a_file_that_begins_as_one_of_long_ago_loads(sqlite_table):
    target = sqlite_table(SALES)
    target.load(sales(1), now=datetime.now(UTC) - timedelta(40))
    assert target.load(sales(2)).loaded == 2


@pytest.mark.parametrize("count", [11, 5000])
def test_a_namesake_of_the_last_day_that_shares_most_rows_is_held(table, count):
    target = table(SALES)
    target.load(sales(count))
    corrected = sales(count).replace("item 0,", "item zero,")
    assert doubt(target, corrected) == ("similar", "shop.csv")
    assert doubt(target, sales(count - 1)) == ("similar", "shop.csv")
    target.load(corrected, name="stock-2.csv")
    target.load(sales(count, start=count))
    target.load(sales(count, start=count * 5 // 3))
    target.load(corrected.replace("item 1,", "one,"), now=datetime.now(UTC) + timedelta(days=1, minutes=5))


def test_a_namesake_that_shares_fewer_than_ten_rows_loads(sqlite_table):
    target = sqlite_table(SALES)
    target.load(sales(10))
    assert target.load(sales(10).replace("item 0,", "zero,")).loaded == 10


def test_parts_of_the_name_count_as_part_of_the_row(table):
    target = table("a INTEGER, shop VARCHAR(9), file VARCHAR(30)")
    fill = (Fill(column="shop", from_="file-name", pattern="(S[0-9]+)"), Fill(column="file", from_="file-name"))
    target.load("a\n1\n", name="S007.csv", fill=fill)
    target.load("a\n1\n", name="S008.csv", fill=fill)
    assert doubt(target, "a\n1\n", name="S007 (2).csv", fill=fill) == ("same", "S007.csv")


def test_for_upsert_only_a_repeat_of_the_latest_is_a_duplicate(table):
    target = table(PRICES)
    for price in (1, 2, 1):
        target.load(f"sku,price\nA,{price}\n", mode="upsert")
    assert doubt(target, "sku,price\r\nA,1\r\n", mode="upsert", name="b.csv") == ("same", "shop.csv")
    assert target.column("price") == [1]


def test_for_replace_earlier_rows_may_come_back_under_their_name(table):
    target = table("a INTEGER, receipt VARCHAR(64)")
    rules = {"mode": "replace", "fill": (Fill(column="receipt", from_="receipt"),)}
    for value in (1, 2, 1):
        target.load(f"a\n{value}\n", **rules)
    assert doubt(target, "a\n1\n", **rules) == doubt(target, "a\n1\n", name="b.csv", **rules) == ("same", "shop.csv")
    assert doubt(target, "a\n3\n", taken=1, **rules) == ("older", "shop.csv")
    target.load("a\n4\n", name="b.csv", taken=1, **rules)
    assert sorted(target.column("a")) == [1, 4]


def test_an_older_file_after_a_newer_one_is_held_until_it_is_let_through(table):
    target = table(PRICES)
    target.load("sku,price\nA,2\n", mode="upsert", name="new.csv", taken=20)
    assert doubt(target, "sku,price\nA,1\n", mode="upsert", taken=10) == ("older", "new.csv")
    target.load("sku,price\nB,1\n", mode="upsert", taken=10, origin="nice")
    target.load("sku,price\nA,1\n", mode="upsert", taken=10, again=True)
    target.load("sku,price\nA,2\n", mode="upsert", taken=30)
    assert sorted(target.rows()) == [("A", 2), ("B", 1)]


def test_other_content_under_an_id_that_was_loaded_is_held(table):
    target = table("a INTEGER")
    target.load("a\n1\n", id=target.name)
    assert doubt(target, "a\n2\n", id=target.name) == ("similar", "shop.csv")
    assert [target.load("a\n2\n", id=target.name, again=True).loaded for _ in range(2)] == [1, 1]
    assert target.column("a") == [1, 2]


def test_files_with_the_same_start_that_race_never_double_a_row(table):
    target, start = table(SALES), threading.Barrier(4)

    def race(number):
        content = sales(20 + number // 2).replace("\n", "\r\n" if number % 2 else "\n")
        order = target.order(content, name=f"{number}.csv", taken=number + 1)
        start.wait()
        try:
            return Loader(target.database).load(order).loaded
        except Unconfirmed:
            return 0

    with ThreadPoolExecutor(4) as threads:
        assert sum(threads.map(race, range(4))) == len(target.rows()) == len(set(target.rows()))


@pytest.mark.parametrize("last", ["129", "1299.5", "1299.", ""])
def test_a_last_value_that_lacks_the_decimals_of_all_others_is_held(sqlite_table, last, small_blocks):
    target, cut = sqlite_table(SALES), f"{sales(40)}99,tv,{last}"
    assert doubt(target, cut) == ("cut", None)
    assert target.load(cut, allow_no_line_end=True).loaded == 41


@pytest.mark.parametrize(
    "content",
    [
        sales(10).rstrip(),
        sales(9) + "9,tv,129",
        sales(10) + "8,x,1.5\n9,tv,129",
        sales(10) + "9,tv,129\nEND",
        sales(0).rstrip(),
    ],
)
def test_a_whole_file_without_a_last_line_end_loads(sqlite_table, content):
    assert sqlite_table(SALES).load(content, skip=("^END",)).rejected == 0


def test_a_missing_line_end_is_held_where_all_recent_files_had_one(table):
    target = table(SALES)
    target.load(sales(2))
    assert doubt(target, sales(2, 10).rstrip()) == ("cut", None)
    target.load(sales(2, 10).rstrip(), origin="nice")
    target.load(sales(2, 10).replace("id,", "ID,").rstrip())
    target.load(sales(2, 20).rstrip(), again=True)
    target.load(sales(2, 30).rstrip())


def test_a_tail_names_the_file_that_was_loaded_before_it(sqlite_table):
    target = sqlite_table(SALES)
    target.load(sales(2))
    assert "It may be the rest of the shop.csv that was loaded on" in target.refusal("2,item 2,2.50\n")
    assert "the rest of" not in target.refusal("2,item 2,2.50\n", name="other.csv")


def test_the_new_rows_of_a_file_that_is_cut_are_held(sqlite_table):
    target = sqlite_table(SALES)
    target.load(sales(12))
    assert doubt(target, sales(14) + "14,TV,129", only_new=True) == ("cut", None)


def from_one_folder(target, content, node, **options):
    return target.loader.load(replace(target.order(content, origin=node, **options), folder="inbox"))


def test_a_file_replaces_the_one_that_another_node_took_from_its_folder(table):
    target = table("a INTEGER, file VARCHAR(20), origin VARCHAR(20)")
    fill = (Fill(column="file", from_="file-name"), Fill(column="origin", from_="origin"))
    for number, node in enumerate(["first", "second"]):
        from_one_folder(target, f"a\n{number}\n", node, mode="replace", fill=fill)
    assert target.column("a") == [1]


def test_an_upsert_is_held_behind_a_newer_one_that_another_node_took(sqlite_table):
    target = sqlite_table(PRICES)
    from_one_folder(target, "sku,price\nA,2\n", "first", mode="upsert", taken=2)
    with pytest.raises(Unconfirmed, match="was taken before"):
        from_one_folder(target, "sku,price\nA,1\n", "second", mode="upsert", taken=1)


def test_first_versions_of_a_file_that_race_leave_only_one(table):
    target, start = table("a INTEGER, receipt VARCHAR(64)"), threading.Barrier(4)
    target.load("a\n", name="other.csv", ignore=("receipt",))

    def race(number):
        order = target.order(f"a\n{number}\n", mode="replace", fill=(Fill(column="receipt", from_="receipt"),))
        start.wait()
        Loader(target.database).load(order)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(race, range(4)))
    assert len(target.rows()) == 1


def test_rejects_of_a_try_that_never_committed_go_when_the_rows_load(sqlite_table, tmp_path):
    target = sqlite_table("a INTEGER")
    (stale := tmp_path / "bad.csv").write_text("a\n1\n")
    target.load("a\n1\n", rejects=stale)
    assert not stale.exists()
