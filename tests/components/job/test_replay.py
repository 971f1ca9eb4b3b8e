"""Replay: the last version wins, and no row is doubled."""

import pytest

from kept_files import DAY, INSERT, NEXT_DAY, REPLACE, UPSERT, Shops, csv
from sidings.admin.roles import Forbidden, Role, User
from sidings.api import JSON, Message
from sidings.deployment.refusals import Refused, WrongUsage

MAPPING = "column: [{name: sku, type: TEXT}, {name: quantity, type: INTEGER}], statement: [%s]"
ADD = "'INSERT INTO sales (sku, quantity) SELECT sku, quantity * {} FROM incoming'"
CLEAR = "'DELETE FROM sales WHERE sku IN (SELECT sku FROM incoming)'"


@pytest.fixture
def shops(node, sqlite, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Shops(node, sqlite, tmp_path)


def test_a_day_of_added_rows_is_refused_whole_until_its_receipts_are_gone(shops, node):
    shops.deploy()
    shops.drop("lyon/a.csv", "A,1", "B,2")
    shops.drop("nice/b.csv", "C,3")
    shops.database.run("DELETE FROM sales WHERE sku = 'C'")
    shops.database.run("DELETE FROM sidings_receipts WHERE name = 'b.csv'")
    [reason] = shops.replay(day=DAY)
    assert ("would be there twice" in reason, shops.rows()) == (True, ["A,1", "B,2"])
    assert (shops.replay(day=DAY, origin="nice"), shops.rows()) == (["b.csv"], ["A,1", "B,2", "C,3"])


def test_later_upserts_follow_from_every_origin(node, database, tmp_path):
    shops = Shops(node, database, tmp_path).deploy(UPSERT)
    shops.drop("nice/before.csv", "Z,0")
    shops.next_day()
    shops.drop("lyon/first.csv", "A,1", "B,1")
    shops.next_day()
    shops.drop("nice/second.csv", "A,2", "C,2")
    shops.drop("lyon/third.csv", "C,3")
    database.run("UPDATE stock SET quantity = 99")
    order = ["first.csv", "second.csv", "third.csv"]
    assert (shops.replay(day=NEXT_DAY, dry_run=True), shops.rows("stock")) == (order, ["A,99", "B,99", "C,99", "Z,99"])
    for _ in range(2):
        assert (shops.replay(day=NEXT_DAY), shops.rows("stock")) == (order, ["A,2", "B,1", "C,3", "Z,99"])
    shops.drop("lyon/fourth.csv", "A,4")
    assert (node.held(), shops.rows("stock")[0]) == ([], "A,4")


def test_only_the_later_versions_of_a_replaced_file_follow(node, database, tmp_path):
    shops = Shops(node, database, tmp_path).deploy(REPLACE)
    shops.drop("lyon/a.csv", "A,1")
    shops.next_day()
    shops.drop("lyon/a.csv", "A,2")
    shops.drop("lyon/b.csv", "B,2")
    shops.drop("nice/a.csv", "C,2")
    database.run("UPDATE sales SET quantity = 99")
    assert (shops.replay(day=DAY), shops.rows()) == (["a.csv", "a.csv"], ["A,2", "B,99", "C,99"])


def test_a_replay_is_under_todays_settings_and_of_the_file_as_corrected(shops, node):
    shops.deploy("mode: replace, " + MAPPING % f"{CLEAR}, {ADD.format(1)}")
    shops.drop("a.csv", "A,one")
    upload = node.admin.lend(node.attach("fixed.csv", csv("A,1")))
    node.ask("retry", ids=[node.held()[0]["id"]], attachment=upload)
    shops.drop("b.csv", "B,2")
    node.node.do_chores()
    shops.deploy("mode: replace, " + MAPPING % f"{CLEAR}, {ADD.format(10)}")
    assert (shops.replay(file="a.csv"), shops.rows()) == (["a.csv", "b.csv"], ["A,10", "B,20"])
    assert "Replayed: 1 row loaded from a.csv" in node.ask("files")["sites"][0]["files"][0]["summary"]


@pytest.mark.parametrize(
    ("before", "now", "cause"),
    [
        (INSERT, REPLACE, "lack the filled columns"),
        (REPLACE, REPLACE.replace("sales", "renamed"), "would not replace its rows"),
        (f"{REPLACE}, replace-by: shop", REPLACE, "replace-by has changed"),
        (MAPPING % ADD.format(1), MAPPING % ADD.format(1), "would be there twice"),
        (MAPPING % ADD.format(1), "mode: upsert, " + MAPPING % ADD.format(1), "Statement 1 adds to sales"),
        (INSERT, "files: {pattern: '*.txt', table: sales}", "matches none"),
    ],
)
def test_what_could_double_under_new_settings_is_refused(shops, before, now, cause):
    shops.deploy(before, "filename: '{shop}.csv'").drop("a.csv", "A,1")
    [reason] = shops.deploy(now).replay(day=DAY)
    assert (cause in reason, shops.rows()) == (True, ["A,1"])


def test_an_upsert_that_could_not_match_its_own_rows_is_refused(shops):
    shops.database.run("CREATE TABLE loose (sku TEXT UNIQUE, quantity INTEGER)")
    shops.deploy("table: loose, mode: upsert, key: sku").drop("a.csv", "A,1")
    assert shops.replay(day=DAY) == ["a.csv"]
    shops.drop("b.csv", ",2")
    assert ("key sku is NULL" in shops.replay(day=DAY)[0], shops.rows("loose")) == (True, ["A,1", "None,2"])


def test_a_replay_that_waits_is_judged_again_when_the_settings_change(shops, node):
    shops.deploy(REPLACE).drop("a.csv", "A,1")
    node.ask("pause", endpoint="shops:job")
    shops.replay(day=DAY)
    assert node.ask("replays")["stalls"] == ["shops:job is paused or shut down."]
    shops.deploy(f"{INSERT}, allow-repeats: true")
    node.ask("pause", endpoint="shops:job", paused=False)
    assert ("has changed" in node.held()[0]["reason"], shops.rows()) == (True, ["A,1"])


def test_a_later_version_that_is_not_kept_refuses_the_replay(shops, node):
    shops.deploy(UPSERT).drop("a.csv", "A,1")
    shops.drop("b.csv", "A,2")
    node.node.do_chores()
    next(node.node.home.path.glob("archive/*/*/b.csv")).unlink()
    assert "b.csv cannot be read" in shops.replay(file="a.csv")[0]
    shops.database.run("UPDATE sidings_receipts SET origin = 'local' WHERE name = 'b.csv'")
    assert "could overwrite b.csv from local" in shops.replay(file="a.csv")[0]
    assert shops.rows("stock") == ["A,2"]


@pytest.mark.parametrize(("job", "table"), [(UPSERT, "stock"), (REPLACE, "sales")])
def test_a_file_that_loads_during_a_replay_still_wins(shops, node, job, table):
    shops.deploy(f"{job}, singleton: true").send("a.csv", csv("A,1"))
    node.ask("pause", endpoint="shops:job")
    shops.send("a.csv", csv("A,2"))
    assert shops.replay(day=DAY) == ["a.csv"]
    node.ask("pause", endpoint="shops:job", paused=False)
    assert (node.held(), shops.rows(table)) == ([], ["A,2"])


def test_later_versions_wait_behind_one_that_is_held(shops, node):
    shops.deploy(UPSERT).drop("a.csv", "A,1", "B,1")
    shops.drop("b.csv", "A,2")
    shops.database.run(
        "CREATE TRIGGER no_b BEFORE UPDATE ON stock WHEN new.sku = 'B' BEGIN SELECT RAISE(FAIL, 'no'); END"
    )
    shops.replay(day=DAY)
    assert node.ask("replays") == {"waiting": 0, "blocked": 2, "held": 1, "stalls": []}
    shops.drop("c.csv", "A,3")
    shops.database.run("DROP TRIGGER no_b")
    node.ask("retry", all=True)
    assert (node.held(), shops.rows("stock")) == ([], ["A,3", "B,1"])


def test_a_copy_that_was_changed_is_not_loaded_and_its_file_stays_loaded(shops, node):
    shops.deploy(UPSERT).drop("a.csv", "A,1")
    node.node.do_chores()
    next(node.node.home.path.glob("archive/*/*/a.csv")).write_bytes(csv("A,7"))
    shops.replay(day=DAY)
    assert "has been changed" in node.held()[0]["reason"]
    node.ask("discard", all=True)
    assert (node.held(), shops.rows("stock"), shops.states()) == ([], ["A,1"], {"a.csv": "loaded"})


def test_a_replay_is_an_operators_and_is_audited(shops, node):
    shops.deploy(UPSERT).drop("lyon/a.csv", "A,1")
    viewer, operator = (node.admin.acting_for(User(each.value, each)) for each in (Role.VIEWER, Role.OPERATOR))
    assert viewer.ask("find", text="A,1")["matches"]
    with pytest.raises(Forbidden):
        viewer.ask("replay", day=DAY, dry_run=True)
    for dry_run in (True, False):
        operator.ask("replay", day=DAY, dry_run=dry_run)
    entries = [(each["user"], each["about"]) for each in node.ask("audit") if each["action"] == "replay"]
    assert entries == [("operator", "a.csv from lyon")]


def test_a_message_cannot_ask_for_a_replay(shops, node):
    shops.deploy(UPSERT).drop("a.csv", "A,1")
    [(id,)] = shops.database.run("SELECT id FROM sidings_receipts")
    asking = Message(media_type=JSON).with_json({"file": id, "mode": "upsert", "is_there": True})
    node.send("shops", asking, operation="replay")
    assert (len(node.held()), shops.database.count("sidings_receipts")) == (1, 1)


def test_a_choice_of_nothing_says_what_is_kept(shops):
    shops.deploy().drop("a.csv", "A,1")
    with pytest.raises(WrongUsage, match="Say what to replay"):
        shops.replay()
    with pytest.raises(Refused, match=f"taken in from {DAY}"):
        shops.replay(day=NEXT_DAY)
