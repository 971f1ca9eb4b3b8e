"""Work for the crash points of polling and exports."""

import csv

from faults.workloads import Workload
from processes import EXAMPLES

MARKS, EXPORTS = {"the commit of marked rows"}, {"the attaching of an export"}
POINTS = MARKS | EXPORTS


class Followed(Workload):
    """Rows go from one table to another. Each meal ends with a row whose id is lower than all before it."""

    way = "cursor: id"

    def set_up(self):
        self.database.run("CREATE TABLE outbox (id INTEGER PRIMARY KEY, name TEXT, place INTEGER, sent INTEGER)")
        self.database.run("CREATE TABLE arrived (name TEXT, place INTEGER, arrival INTEGER)")
        self.assemblies = [self.folder / "polled.yaml"]
        self.assemblies[0].write_text(f"""
            flows:
              polled:
                from:
                  sql:
                    url: ${{DatabaseUrl}}
                    query: SELECT id, name, place FROM outbox WHERE sent = 0
                    polling-period: 20ms
                    {self.way}
                steps:
                  - sql:
                      url: ${{DatabaseUrl}}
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

    def set_up(self):
        self.assemblies = [self.folder / "prices.yaml"]
        self.assemblies[0].write_text((EXAMPLES / "prices/prices.yaml").read_text().replace("out,", f"{self.outbox},"))
        self.database.run("CREATE TABLE prices (shop TEXT, sku TEXT, price INTEGER)")
        self.database.run("INSERT INTO prices VALUES ('large', :sku, 1)", sku="x" * 70_000)
        self.ledger.expected["large"] = ["1"]

    def feed(self):
        key = self.new_key()
        with self.ledger.expecting({key: ["1", "2"]}):
            self.database.run("INSERT INTO prices VALUES (:key, 'a', 1), (:key, 'b', 2)", key=key)
            self.node.ask("send", service="prices", message={"content": b""})

    def found(self):
        files = self.outbox.glob("*/prices.csv")
        return [(row["shop"], row["price"]) for file in files for row in csv.DictReader(file.read_text().splitlines())]
