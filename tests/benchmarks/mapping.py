"""An upsert, and the example `sales`, against the same statements after each database's own loader.

Whole processes take turns. Exits with 1 if a target of docs/loading.md is missed.
"""

import argparse
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

import pytest
import sqlalchemy as sa
import yaml

import servers

SALES = servers.ROOT / "descriptors" / "sales"
CLIENTS = {"sqlite": "sqlite3", "postgresql": "psql"}
PRODUCTS = 50_000


class Upsert:
    """Half of the keys exist."""

    name, target = "upsert", 1.3
    table = "prices (sku VARCHAR(20) PRIMARY KEY, product VARCHAR(60), stock INTEGER, price DECIMAL(10, 2), since DATE)"
    check = "SELECT count(*), sum(stock), sum(round(price * 100)) FROM prices"

    def __init__(self, folder, rows):
        chance, self.rows, self.expected = random.Random(1), rows, [rows, 0, 0]
        self.file = self.plain_file = folder / "prices.csv"
        with self.file.open("w") as file:
            file.write("sku,product,stock,price,since\n")
            for number in range(10**7, 10**7 + rows):
                stock, cents = chance.randrange(500), chance.randrange(10, 200_000)
                day = f"2026-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}"
                file.write(f"S{number},Kettle {number % 997},{stock},{cents // 100}.{cents % 100:02},{day}\n")
                self.expected[1:] = self.expected[1] + stock, self.expected[2] + cents

    def set_up(self):
        keys = f"WITH RECURSIVE k(n) AS (SELECT 0 UNION ALL SELECT n + 2 FROM k WHERE n + 2 < {self.rows})"
        old = "SELECT 'S' || (n + 10000000), 'Old', 0, 0, '2025-01-01' FROM k"
        return ["DROP TABLE IF EXISTS prices", f"CREATE TABLE {self.table}", f"{keys} INSERT INTO prices {old}"]

    def native(self):
        updates = ", ".join(f"{each} = excluded.{each}" for each in ("product", "stock", "price", "since"))
        statement = f"INSERT INTO prices SELECT * FROM incoming WHERE true ON CONFLICT (sku) DO UPDATE SET {updates}"
        return "AS SELECT * FROM prices LIMIT 0", [statement]

    def options(self):
        return ["--table", "prices", "--mode", "upsert"]


class Sales:
    """One row in 100,000 has an unknown SKU. The native loader gets the file without its trailer."""

    name, target = "sales", 1.4
    check = "SELECT count(*), sum(product_id), sum(round(amount * 100)) FROM order_lines"
    tables = (SALES / "tables.sql").read_text().split(";")[:-1]

    def __init__(self, folder, rows):
        [step] = yaml.safe_load((SALES / "sales.yaml").read_text())["flows"]["sales"]["steps"]
        chance, self.job, self.expected = random.Random(1), step["job"], [0, 0, 0]
        self.file, self.plain_file = folder / "sales_S1_2026-12-22.csv", folder / "sales.csv"
        with self.plain_file.open("w") as file:
            file.write("order_no,sku,quantity,price\n")
            for number in range(rows):
                product = 0 if number % 100_000 == 500 else chance.randint(3, PRODUCTS)
                quantity, cents = chance.randint(1, 20), chance.randrange(10, 200_000)
                file.write(f"{number // 3:09},P{product},{quantity},{cents // 100}.{cents % 100:02}\n")
                if product:
                    self.expected = [*map(sum, zip(self.expected, (1, product, quantity * cents), strict=True))]
        with shutil.copy(self.plain_file, self.file).open("a") as file:
            file.write(f"TRAILER,{rows}\n")

    def set_up(self):
        numbers = f"WITH RECURSIVE k(n) AS (SELECT 3 UNION ALL SELECT n + 1 FROM k WHERE n < {PRODUCTS})"
        return [
            *(f"DROP TABLE IF EXISTS {each}" for each in ("order_lines", "products")),
            *self.tables,
            f"{numbers} INSERT INTO products SELECT n, 'P' || n FROM k",
        ]

    def native(self):
        columns = ", ".join(f"{each['name']} {each['type']}" for each in self.job["column"])
        rules = [f"DELETE FROM incoming WHERE {each['where']}" for each in self.job["reject"]]
        statements = [each.replace(":shop", "'S1'").replace(":day", "'2026-12-22'") for each in self.job["statement"]]
        return f"({columns})", [*rules, *statements]

    def options(self):
        job = self.job
        return [
            *(f"--column={each['name']}={each['type']}" for each in job["column"]),
            *(f"--reject={each['where']}={each['because']}" for each in job["reject"]),
            *(f"--statement={each}" for each in job["statement"]),
            *(f"--replace-by={each}" for each in job["replace-by"]),
            *("--mode", job["mode"], "--trailer", job["trailer"], "--part=shop=S1", "--part=day=2026-12-22"),
            *("--rejects", self.file.with_name(f"{os.urandom(4).hex()}.csv")),
        ]


class BareSales(Sales):
    """An index and a foreign key cost both sides the same, and hide much of the difference."""

    name = "sales with no index or foreign key"
    target = None
    tables = (
        Sales.tables[0],
        "CREATE TABLE order_lines (shop TEXT, day DATE, order_no TEXT, product_id INTEGER, amount DECIMAL(12, 2))",
    )


def native(database, work):
    definition, statements = work.native()
    begin = ["BEGIN", f"CREATE TEMPORARY TABLE incoming {definition}"]
    if database.kind == "sqlite":
        copy = f".import --csv --skip 1 --schema temp {work.plain_file} incoming"
        file = sa.make_url(database.url).database
        return ["sqlite3", "-bail", file, "PRAGMA foreign_keys = ON", *begin, copy, *statements, "COMMIT"]
    steps = [*begin, f"\\copy incoming from '{work.plain_file}' csv header", *statements, "COMMIT"]
    return ["psql", "-q", "-v", "ON_ERROR_STOP=1", database.url, *(f"--command={each}" for each in steps)]


def sidings(database, work):
    return [Path(sys.executable).with_name("sidings"), "load", work.file, "--database", database.url, *work.options()]


def measure(database, work, command):
    """Seconds, and the client's processor seconds, of one run on new tables."""
    for statement in ("DROP TABLE IF EXISTS sidings_receipts", *work.set_up(), "ANALYZE"):
        database.run(statement)
    start, before = time.perf_counter(), os.times()
    done = subprocess.run(command, capture_output=True, text=True)
    seconds, after = time.perf_counter() - start, os.times()
    if (found := [int(each or 0) for each in database.run(work.check)[0]]) != work.expected:
        sys.exit(f"{command[0]} left {found}, not {work.expected}: {done.stderr}")
    return seconds, sum(after[2:4]) - sum(before[2:4])


def compare(database, work, runs):
    turns = [[measure(database, work, each(database, work)) for each in (native, sidings)] for _ in range(runs)]
    ratio = statistics.median(ours[0] / theirs[0] for theirs, ours in turns)
    print(f"{work.name} on {database.kind} (load average {os.getloadavg()[0]:.1f})")
    for index, name in enumerate((CLIENTS[database.kind], "sidings")):
        seconds, processor = (statistics.median(turn[index][at] for turn in turns) for at in (0, 1))
        verdict = f" {ratio:6.2f} x native" + (f", at most {work.target}" if work.target else "") if index else ""
        print(f"  {name:16}{seconds:7.2f} s, {processor:5.2f} s of its own processor time{verdict}")
    return ratio <= (work.target or ratio)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--database", choices=CLIENTS, action="append")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    print(f"{options.rows:,} rows, median of {options.runs}")
    held = []
    with tempfile.TemporaryDirectory() as scratch:
        works = [each(Path(scratch), options.rows) for each in (Upsert, Sales, BareSales)]
        for kind in options.database or CLIENTS:
            try:
                if not shutil.which(CLIENTS[kind]):
                    servers.unavailable(f"{CLIENTS[kind]} is not installed")
                with servers.new_database(kind, Path(scratch)) as database:
                    held += [compare(database, each, options.runs) for each in works]
            except pytest.skip.Exception as reason:
                print(f"{kind}: skipped, {reason}")
    if not all(held):
        sys.exit(f"{held.count(False)} of {len(held)} targets were missed.")


if __name__ == "__main__":
    main()
