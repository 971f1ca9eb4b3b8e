"""A target that loses files again and again, and an operator who replays them."""

from contextlib import suppress

from faults.launching import NoAnswer
from faults.workloads import Workload

POINTS = {"the commit of a replay", "the load of a replayed file", "the putting away of kept files"}

_FLOW = """
flows:
  shops:
    from: {filetransfer: {folder: "${Inbox}", quiet-time: 10ms}}
    steps:
      - job:
          database: ${DatabaseUrl}
          table: added
          fill: {column: receipt, from: receipt}
          files: {pattern: "*-version.csv", table: replaced, mode: replace}
"""


class Replays(Workload):
    """Each key has a file that adds a row, and two versions of one that replaces."""

    def set_up(self):
        for table in ("added", "replaced"):
            self.database.run(f"CREATE TABLE {table} (name TEXT, item TEXT, receipt TEXT)")
        self.node.environment["Inbox"] = str(self.inbox)
        self.assemblies = [self.folder / "shops.yaml"]
        self.assemblies[0].write_text(_FLOW)

    def load(self, key):
        with self.ledger.expecting({key: ["added", "last"]}):
            for name, item in (
                (f"{key}-version.csv", "first"),
                (f"{key}-version.csv", "last"),
                (f"{key}.csv", "added"),
            ):
                yield self.drop(name, f"name,item\n{key},{item}\n")

    def lose_all(self):
        with self.database.engine.connect() as connection:
            tables = "".join(f"DELETE FROM {each};" for each in ("added", "replaced", "sidings_receipts"))
            connection.connection.executescript(f"BEGIN IMMEDIATE; {tables} COMMIT;")

    def feed(self):
        """Asks only when no replay is under way, so that one which was killed has to go on by itself."""
        with suppress(NoAnswer):
            if not self.node.ask("status")["waiting"]:
                self.lose_all()
                self.node.ask("replay", missing=True)

    def found(self):
        return self.database.run("SELECT name, item FROM added UNION ALL SELECT name, item FROM replaced")
