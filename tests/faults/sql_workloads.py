"""Work for the crash points of polling and exports."""

import csv

import sqlalchemy as sa

from faults.workloads import Workload
from processes import EXAMPLES

MARKS, EXPORTS = {"the commit of marked rows"}, {"the attaching of an export"}
POINTS = MARKS | EXPORTS


class Followed(Workload):
    """Rows go from one table to another. Each meal ends with a row whose id is lower than all before it."""

    way = "cursor: id"
    needs_database = True

    def set_up(self):
        self.database.run("CREATE TABLE outbox (id INTEGER PRIMARY KEY, name TEXT, place INTEGER, sent INTEGER)")
        self.database.run("CREATE TABLE arrived (name TEXT, place INTEGER, arrival INTEGER)")
        name = type(self).__name__
        self.assemblies = [self.folder / f"{name}.yaml"]
        self.assemblies[0].write_text(f"""
            flows:
              {name}:
                from:
                  sql:
                    url: {self.database.url}
                    query: SELECT id, name, place FROM outbox WHERE sent = 0
                    polling-period: 20ms
                    {self.way}
                steps:
                  - sql:
                      url: {self.database.url}
                      strict-order: true
                      statement: INSERT INTO arrived SELECT :name, :place, count(*) FROM arrived
                      parameter: [{{name: name, path: $Body/name}}, {{name: place, path: $Body/place, type: integer}}]
            """)

    def feed(self):
        key = self.new_key()
        insert = "INSERT INTO outbox VALUES (:id, :key, :place, 0)"
        with self.ledger.expecting({key: [1, 2, 3], f"{key} late": [0]}):
            for place in (1, 2, 3):
                self.database.run(insert, id=10 * int(key[1:]) + place, key=key, place=place)
            self.database.run(insert, id=-int(key[1:]), key=f"{key} late", place=0)

    def found(self):
        return self.database.run("SELECT name, place FROM arrived ORDER BY arrival")


class FollowedBriefly(Followed):
    """Looks back for a second. The late row has the meal's lowest id, in a transaction that commits last."""

    way = "cursor: id\n" + " " * 20 + "look-back: 1s"

    def feed(self):
        key = self.new_key()
        insert, first = "INSERT INTO outbox VALUES (:id, :key, :place, 0)", 10 * int(key[1:])
        engine = self.database.engine.execution_options(isolation_level="READ COMMITTED")
        with self.ledger.expecting({key: [1, 2, 3], f"{key} late": [0]}), engine.begin() as late:
            late.execute(sa.text(insert), {"id": first, "key": f"{key} late", "place": 0})
            for place in (1, 2, 3):
                self.database.run(insert, id=first + place, key=key, place=place)


class Marked(Followed):
    """Each meal also flags one row anew if it has been marked, with the very same content."""

    way = "mark: UPDATE outbox SET sent = 1 WHERE id = :id"

    def set_up(self):
        super().set_up()
        self.database.run("INSERT INTO outbox VALUES (0, 'again', 0, 1)")

    def feed(self):
        super().feed()
        if self.database.run("UPDATE outbox SET sent = 0 WHERE id = 0 AND sent = 1 RETURNING id"):
            self.ledger.expected.setdefault("again", []).append(0)


class Prices(Workload):
    """The example. One shop's file is too large to travel inside its message."""

    needs_node = needs_database = True

    def set_up(self):
        flow = (EXAMPLES / "prices/prices.yaml").read_text().replace("${DatabaseUrl}", self.database.url)
        self.assemblies = [self.folder / "prices.yaml"]
        self.assemblies[0].write_text(flow.replace("out,", f"{self.outbox},"))
        self.database.run("CREATE TABLE prices (shop TEXT, sku TEXT, price INTEGER)")
        self.database.run("INSERT INTO prices VALUES ('large', :sku, 1)", sku="x" * 70_000)

    def feed(self):
        # Or each export would write the files of all meals so far.
        for (shop,) in self.database.run("SELECT DISTINCT shop FROM prices WHERE shop <> 'large'"):
            if (self.outbox / shop / "prices.csv").exists():
                self.database.run("DELETE FROM prices WHERE shop = :shop", shop=shop)
        # Nor may the shops pile up while the node is behind.
        new = [self.new_key()] if self.database.count("prices") < 10 else []
        with self.ledger.expecting({key: ["1", "2"] for key in new} | {"large": ["1"]}):
            for key in new:
                self.database.run("INSERT INTO prices VALUES (:key, 'a', 1), (:key, 'b', 2)", key=key)
            self.node.ask("send", service="prices", message={"content": b""})
            self.ledger.unconfirmed.discard("large")

    def found(self):
        files = self.outbox.glob("*/prices.csv")
        return [(row["shop"], row["price"]) for file in files for row in csv.DictReader(file.read_text().splitlines())]
