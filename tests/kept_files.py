"""A job with a watched folder, for the tests of kept files."""

import os
from itertools import count

import servers
from sidings.api import Message

DAY = "2026-01-05"
NEXT_DAY = "2026-01-06"
INSERT = "table: sales"
UPSERT = "table: stock, mode: upsert"
REPLACE = "table: sales, mode: replace, fill: [{column: receipt, from: receipt}]"
_ages = count(1_700_000_000)


class Shops:
    def __init__(self, node, database, folder):
        self.node, self.database, self.folder = node, database, folder
        (folder / "inbox").mkdir(exist_ok=True)
        database.run("CREATE TABLE sales (sku VARCHAR(30), quantity INTEGER, receipt VARCHAR(64) DEFAULT '')")
        database.run("CREATE TABLE stock (sku VARCHAR(30) PRIMARY KEY, quantity INTEGER)")

    def deploy(self, job=INSERT, source=""):
        (flow := self.folder / "shops.yaml").write_text(
            f"flows:\n  shops:\n    from: {{filetransfer: {{folder: '${{Inbox}}', subfolders: true, {source}}}}}\n"
            f"    steps:\n      - job: {{database: '${{DatabaseUrl}}', {job}}}\n"
        )
        self.node.deploy(flow, Inbox=self.folder / "inbox", DatabaseUrl=self.database.url)
        return self

    def drop(self, name, *rows, content=None):
        (path := self.folder / "inbox" / name).parent.mkdir(exist_ok=True)
        path.write_bytes(content or csv(*rows))
        os.utime(path, (age := next(_ages), age))
        servers.wait_until(lambda: self.node.clock.advance(3) or not path.exists())

    def send(self, name, content, origin="lyon"):
        """As over the link: no archive has it."""
        self.node.send("shops", Message(attachments=(self.node.attach(name, content),)), origin=origin)
        self.node.clock.advance(3)

    def next_day(self):
        self.node.restart(down_for=86400)

    def replay(self, **arguments):
        """The names of the files, or the reasons for a refusal."""
        answer = self.node.ask("replay", **arguments)
        self.node.drain()
        return [each["why"] for each in answer["refused"]] or [each["file"] for each in answer["files"]]

    def find(self, text, **arguments):
        found = self.node.ask("find", text=text, **arguments)
        assert (found["unsearched"], found["left"]) == ([], 0)
        return [(each["file"], each["line"], *filter(None, [each["part"]])) for each in found["matches"]]

    def rows(self, table="sales"):
        return sorted(f"{sku},{quantity}" for sku, quantity in self.database.run(f"SELECT sku, quantity FROM {table}"))

    def states(self, day=DAY):
        sites = self.node.ask("files", day=day)["sites"]
        return {file["name"]: file["state"] for site in sites for file in site["files"]}

    def lose_all(self):
        for table in ("sales", "stock", "sidings_receipts"):
            self.database.run(f"DELETE FROM {table}")


def csv(*rows):
    return "\n".join(["sku,quantity", *rows, ""]).encode()
