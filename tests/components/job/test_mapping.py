"""Rules and statements on `incoming`, in each kind of database."""

import io
import json
import os
import zipfile

import pytest
from click.testing import CliRunner

from sidings_components.job.commands import load as load_command

COLUMNS = ("order_no=VARCHAR(10)", "sku=VARCHAR(20)", "quantity=INTEGER", "price=DECIMAL(10, 2)")
HEADER = "order_no,sku,quantity,price\n"
GOOD = HEADER + "01,A,2,1.25\n01,B,1,3.50\n02,A,1,1.25\n"
UNKNOWN = "NOT EXISTS (SELECT 1 FROM {products} WHERE {products}.sku = incoming.sku)=unknown SKU"
STATEMENTS = (
    "INSERT INTO {orders} SELECT :shop, order_no, :day FROM incoming GROUP BY order_no",
    "INSERT INTO {lines} SELECT order_no, id, quantity * price FROM incoming JOIN {products} USING (sku)",
)


def options(**lists):
    return [word for name, values in lists.items() for each in values for word in (f"--{name.replace('_', '-')}", each)]


class Shop:
    """Products, orders and their lines, and `sidings load` aimed at them."""

    def __init__(self, table, folder, sku="VARCHAR(20)"):
        self.products = table(f"id INTEGER, sku {sku}")
        self.orders = table("shop VARCHAR(10), order_no VARCHAR(10), day DATE")
        self.lines = table("order_no VARCHAR(10), product INTEGER, amount DECIMAL(10, 2) CHECK (amount < 1000)")
        self.names = {each: getattr(self, each).name for each in ("products", "orders", "lines")}
        self.server, self.folder = self.lines.server, folder
        self.run("INSERT INTO {products} VALUES (1, 'A'), (2, 'B')")

    def run(self, sql):
        return self.server.run(sql.format(**self.names))

    def load(self, content, *more, name="day.csv", column=COLUMNS, statement=STATEMENTS, reject=(UNKNOWN,), **lists):
        (self.folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        lists = {
            "column": column,
            "statement": statement,
            "reject": reject,
            "part": ("shop=S1", "day=2026-12-22"),
        } | lists
        words = [self.folder / name, "--database", self.server.url, "--name", self.lines.name, *options(**lists), *more]
        return CliRunner().invoke(load_command, [str(each).format(**self.names) for each in words])

    def rejects(self):
        self.bad = self.folder / f"{os.urandom(4).hex()}.csv"
        return "--rejects", self.bad

    def counts(self):
        return len(self.orders.rows()), len(self.lines.rows())


@pytest.fixture
def shop(table, tmp_path):
    return Shop(table, tmp_path)


@pytest.fixture
def sqlite_shop(sqlite_table, tmp_path):
    return Shop(sqlite_table, tmp_path)


def test_header_and_detail_change_together_or_not_at_all(shop):
    refused = shop.load(GOOD + "03,A,1,5000\n")
    assert ("the database refused statement 2" in refused.stderr, shop.counts()) == (True, (0, 0))
    dry = shop.load(GOOD, "--dry-run", "--json")
    assert (json.loads(dry.stdout)["statements"], shop.counts()) == ([2, 3], (0, 0))
    assert shop.load(GOOD).stdout.endswith("; statement 1 changed 2 rows; statement 2 changed 3 rows.\n")
    assert sorted(map(str, shop.orders.column("day"))) == ["2026-12-22"] * 2
    assert sorted(map(float, shop.lines.column("amount"))) == [1.25, 2.5, 3.5]


def test_rejected_rows_go_back_as_they_came_with_their_lines(shop, small_blocks):
    rows = [f"{number},A,1,1.00\n" for number in range(60)]
    bad = {5: '5,"Z\nZ",1,1.00\n', 20: "20,A,x,1.00\n", 40: "40,A,,1.0\n", 59: "59,Z,-1,1\n"}
    content = HEADER + "".join(bad.get(at, each) for at, each in enumerate(rows))
    rules = (UNKNOWN, "quantity <= 0=nothing was sold")
    assert shop.load(content, *shop.rejects(), reject=rules).exit_code == 1
    assert (shop.bad.read_text(), shop.counts()) == (HEADER + "".join(bad.values()), (56, 56))
    assert shop.bad.with_name(f"{shop.bad.name}.faults.txt").read_text().splitlines() == [
        "day.csv, line 7: unknown SKU.",
        'day.csv, line 23, column quantity: "x" is not a number.',
        "day.csv, line 43: nothing was sold.",
        "day.csv, line 62: unknown SKU.",
        "day.csv, line 62: nothing was sold.",
    ]


def zipped(**members):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(f"{name}.csv", content)
    return stream.getvalue()


ROWS = [("1", "Z", "1"), ("2", "A", "x"), ("3", "A", "1"), ("4", "Z", "1")]
RECORDS = [{"order_no": order, "sku": sku, "quantity": quantity, "price": 1} for order, sku, quantity in ROWS]
LINES = [",".join(each) + ",1\n" for each in ROWS]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("day.json", json.dumps(RECORDS)),
        ("day.zip", zipped(a=HEADER + "".join(LINES[:1]), b=HEADER + "".join(LINES[1:]))),
    ],
    ids=["json", "zip"],
)
def test_rules_reject_the_records_of_other_formats(sqlite_shop, name, content):
    shop = sqlite_shop
    assert "1 row loaded" in shop.load(content, *shop.rejects(), name=name).stdout
    shop.run("INSERT INTO {products} VALUES (3, 'Z')")
    shop.load(shop.bad.read_bytes(), *shop.rejects(), name=name)
    assert shop.lines.column("order_no") == ["3", "1", "4"]


def test_without_rejects_one_rejected_row_refuses_the_file(shop):
    refused = shop.load(GOOD + "03,Z,1,1\n")
    assert ("day.csv, line 5: unknown SKU. Nothing was loaded." in refused.stderr, shop.counts()) == (True, (0, 0))


def test_a_repeat_is_known_by_its_rows_and_the_parts_that_are_used(shop):
    shop.load(GOOD, part=("shop=S1", "day=2026-12-22", "time=10"))
    again = shop.load(GOOD.replace("\n", "\r\n"), part=("shop=S1", "day=2026-12-22", "time=11"))
    assert "is a duplicate" in again.stderr
    assert (shop.load(GOOD, part=("shop=S1", "day=2026-12-23")).exit_code, shop.counts()) == (0, (4, 6))


def test_rows_that_a_rule_rejected_load_once_and_the_others_never_again(sqlite_shop, small_blocks):
    shop, unknown = sqlite_shop, "".join(f"{number},Z,1,1\n" for number in range(10, 30))
    shop.load(GOOD + unknown, *shop.rejects())
    shop.run("INSERT INTO {products} VALUES (3, 'Z')")
    assert "is a duplicate" in shop.load(GOOD + unknown).stderr
    assert "is a duplicate" in shop.load(GOOD, name="other.csv").stderr
    assert (shop.load(shop.bad.read_text()).exit_code, shop.counts()[1]) == (0, 23)
    assert "begins with all 23 rows" in shop.load(GOOD + unknown + "99,A,1,1\n").stderr
    assert (shop.load(GOOD + unknown + "99,A,1,1\n", "--only-new").exit_code, shop.counts()[1]) == (0, 24)


def test_a_file_whose_rows_were_all_rejected_may_come_again(sqlite_shop):
    sqlite_shop.load(HEADER + "1,Z,1,1\n", *sqlite_shop.rejects(), statement=STATEMENTS[1:])
    sqlite_shop.run("INSERT INTO {products} VALUES (3, 'Z')")
    assert sqlite_shop.load(HEADER + "1,Z,1,1\n", statement=STATEMENTS[1:]).exit_code == 0


@pytest.mark.parametrize(
    "statement",
    [
        "COMMIT",
        "TRUNCATE TABLE {lines}",
        "/* first */ CREATE INDEX i ON incoming (sku)",
        "CALL anything()",
        "DELETE FROM {lines}; COMMIT",
        "DELETE FROM {lines} WHERE order_no = ';' ; -- \n COMMIT",
        "/*! TRUNCATE {lines} */ SELECT 1",
    ],
)
def test_a_statement_that_would_commit_by_itself_is_refused(sqlite_shop, statement):
    refused = sqlite_shop.load(GOOD, statement=(*STATEMENTS, statement))
    assert (refused.exit_code, "statement 3" in refused.stderr, "commit" in refused.stderr) == (2, True, True)


def test_text_in_a_statement_or_a_part_stays_text(shop):
    statement = "INSERT INTO {orders} SELECT :shop, '5%;:day', NULL FROM incoming WHERE sku LIKE 'B%' -- it's :x\n;"
    assert shop.load(GOOD, statement=(statement,), part=("shop=');--%s",)).exit_code == 0
    assert shop.orders.rows() == [("');--%s", "5%;:day", None)]


def test_a_part_that_is_missing_is_named(sqlite_shop):
    assert 'needs the part "day"' in sqlite_shop.load(GOOD, part=("shop=S1",)).stderr


@pytest.mark.parametrize(("kind", "collation"), [("sqlite", "NOCASE"), ("mariadb", "utf8mb4_unicode_ci")])
def test_a_rule_and_a_join_compare_as_the_targets_do(request, tmp_path, kind, collation):
    shop = Shop(request.getfixturevalue(f"{kind}_table"), tmp_path, f"VARCHAR(20) COLLATE {collation}")
    assert (shop.load(HEADER + "1,a,1,1\n").exit_code, shop.counts()) == (0, (1, 1))


@pytest.mark.parametrize(("kind", "change"), [("mariadb", "ENGINE=MyISAM"), ("postgresql", "SET UNLOGGED")])
def test_a_target_that_could_lose_rows_is_refused(request, tmp_path, kind, change):
    shop = Shop(request.getfixturevalue(f"{kind}_table"), tmp_path)
    shop.run(f"ALTER TABLE {{lines}} {change}")
    assert ("Run: ALTER TABLE" in shop.load(GOOD).stderr, shop.counts()) == (True, (0, 0))


def test_each_type_reaches_incoming_unchanged(table, tmp_path):
    shop, target = Shop(table, tmp_path), table("a TEXT, b BOOLEAN, c DATE, d TIME(3), e DOUBLE PRECISION, f BIGINT")
    columns = ("a=TEXT", "b=BOOLEAN", "c=DATE", "d=TIME", "e=DOUBLE", "f=BIGINT")
    content = "a,b,c,d,e,f\nŁódź 😀,yes,14/12/2026,18:05:07.25,0.1,9007199254740993\n"
    statement = f"INSERT INTO {target.name} SELECT a, b, c, d, e, f FROM incoming WHERE sidings_line = 2"
    assert shop.load(content, column=columns, statement=(statement,), reject=()).exit_code == 0
    target.load(content)
    mapped, loaded = target.rows()
    assert mapped == loaded


def test_with_a_table_the_rows_that_pass_go_into_it(table, tmp_path):
    shop, target = Shop(table, tmp_path), table("sku VARCHAR(20) PRIMARY KEY, price INTEGER")
    target.load("sku,price\nA,1\n")
    more = ("--table", target.name, "--mode", "upsert", *shop.rejects())
    log = "INSERT INTO {orders} VALUES (:origin, :file_name, NULL)"
    shop.load("sku,price\nA,2\nZ,3\nB,4\nA,5\n", *more, column=(), statement=(log,))
    assert (sorted(target.rows()), shop.orders.rows()) == ([("A", 5), ("B", 4)], [("local", "day.csv", None)])


def test_a_statement_that_fills_the_table_does_so_alone(sqlite_shop):
    statement = "INSERT INTO {products} SELECT id + 1, sku FROM incoming"
    sqlite_shop.load("id,sku\n2,C\n", "--table", "{products}", column=(), statement=(statement,), reject=())
    assert sqlite_shop.products.rows()[2:] == [(3, "C")]


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_deferred_key_is_checked_after_the_last_statement(request, tmp_path, kind):
    table = request.getfixturevalue(f"{kind}_table")
    shop, parent = Shop(table, tmp_path), table("id INTEGER PRIMARY KEY")
    child = table(f"id INTEGER REFERENCES {parent.name} DEFERRABLE INITIALLY DEFERRED")
    both = [f"INSERT INTO {each.name} VALUES (1)" for each in (child, parent)]
    for more in (["--dry-run"], []):
        assert "foreign key" in shop.load(GOOD, *more, statement=both[:1]).stderr.lower()
        assert shop.load(GOOD, *more, statement=both).exit_code == 0


class TestReplaceBy:
    DELETE = "DELETE FROM {lines} WHERE :day = :day"

    def load(self, shop, content, name="day.csv"):
        more = ("--mode", "replace", "--replace-by", "day", *shop.rejects())
        return shop.load(content, *more, name=name, statement=(self.DELETE, STATEMENTS[1]))

    def test_earlier_rows_may_come_back_but_the_latest_are_a_duplicate(self, shop):
        files = [(GOOD, "v1.csv"), (HEADER + "9,A,1,1\n", "v2.csv"), (GOOD, "v3.csv")]
        assert [self.load(shop, *each).exit_code for each in files] == [0, 0, 0]
        assert ("is a duplicate" in self.load(shop, GOOD, "v4.csv").stderr, shop.counts()[1]) == (True, 3)

    def test_the_same_file_loads_again_once_more_of_it_passes(self, sqlite_shop):
        self.load(sqlite_shop, GOOD + "03,Z,1,1\n")
        sqlite_shop.run("INSERT INTO {products} VALUES (3, 'Z')")
        assert (self.load(sqlite_shop, GOOD + "03,Z,1,1\n").exit_code, sqlite_shop.counts()[1]) == (0, 4)

    def test_corrected_rejects_never_replace_the_day(self, sqlite_shop):
        self.load(sqlite_shop, GOOD + "03,Z,1,1\n")
        corrected = sqlite_shop.bad.read_text().replace("Z", "B")
        assert "is a report of rejected rows" in self.load(sqlite_shop, corrected, "day-rejected.csv").stderr
        assert "may be only the corrected rejects" in self.load(sqlite_shop, corrected).stderr
        assert sqlite_shop.counts()[1] == 3
        assert (self.load(sqlite_shop, HEADER + "07,A,5,2\n").exit_code, sqlite_shop.counts()[1]) == (0, 1)

    def test_a_few_other_rows_do_not_replace_a_full_day_that_had_rejects(self, sqlite_shop):
        self.load(sqlite_shop, GOOD + "".join(f"{number},A,1,1\n" for number in range(10)) + "03,Z,1,1\n")
        assert "may be only the corrected rejects" in self.load(sqlite_shop, HEADER + "07,A,5,2\n").stderr

    def test_a_file_with_no_good_row_replaces_nothing_but_a_header_alone_does(self, sqlite_shop):
        self.load(sqlite_shop, GOOD)
        refused = self.load(sqlite_shop, HEADER + "1,Z,1,1\n")
        assert ("line 2: unknown SKU" in refused.stderr, sqlite_shop.counts()[1]) == (True, 3)
        assert (self.load(sqlite_shop, HEADER).exit_code, sqlite_shop.counts()[1]) == (0, 0)

    def test_a_table_loses_the_rows_of_a_file_of_another_name(self, table, tmp_path):
        shop, target = Shop(table, tmp_path), table("a INTEGER, file VARCHAR(20), origin VARCHAR(20)")
        more = ("--table", target.name, "--mode", "replace", "--replace-by", "day")
        plain = {"column": (), "statement": (), "reject": (), "fill": ("file=file-name", "origin=origin")}
        for number, day in enumerate(["mon", "tue", "mon"]):
            shop.load(f"a\n{number}\n", *more, name=f"v{number}.csv", part=(f"day={day}",), **plain)
        assert sorted(target.column("a")) == [1, 2]


@pytest.mark.parametrize(("repeat", "block_bytes"), [("", 2**19), ("7,last\n", 2**19), ("7,last\n", 2**11)])
def test_in_a_large_upsert_the_last_row_of_a_key_wins(postgresql_table, monkeypatch, repeat, block_bytes):
    monkeypatch.setattr("sidings_kit.records.delimited.text.BLOCK_BYTES", block_bytes)
    target = postgresql_table('id INTEGER UNIQUE, "50%" VARCHAR(5), other INTEGER DEFAULT 3')
    upsert = {"mode": "upsert", "key": ("id",)}
    target.load("id,50%\n1,old\n", **upsert)
    content = "id,50%\n,none\n,none\n" + "".join(f"{number},new\n" for number in range(5000)) + repeat
    assert target.load(content, **upsert).loaded == content.count("\n") - 1
    rows = target.rows()
    assert (len(rows), {(1, "new", 3), (7, "last" if repeat else "new", 3)} <= set(rows)) == (5002, True)
