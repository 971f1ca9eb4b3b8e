"""Replays beside other work, for the soak."""

from contextlib import suppress

from faults.launching import NoAnswer
from faults.replay_workloads import Replays


class LostOnce(Replays):
    """Each meal adds a file, takes the rows of earlier ones out of the target, and replays them. Needs SQLite."""

    needs_node = True

    def set_up(self):
        super().set_up()
        [flow] = self.assemblies
        flow.write_text(
            flow.read_text().replace("${DatabaseUrl}", self.database.url).replace("${Inbox}", str(self.inbox))
        )
        self.database.run("CREATE TABLE lost (name TEXT)")

    def feed(self):
        key = self.new_key()
        with self.ledger.expecting({key: ["added"]}):
            self.drop(f"{key}.csv", f"name,item\n{key},added\n")
        if self.database.count("added"):
            fresh = "FROM added WHERE name NOT IN (SELECT name FROM lost)"
            with self.database.engine.connect() as connection:
                connection.connection.executescript(f"""
                    BEGIN IMMEDIATE;
                    CREATE TEMP TABLE fresh AS SELECT name, receipt {fresh};
                    DELETE FROM sidings_receipts WHERE id IN (SELECT receipt FROM fresh);
                    DELETE {fresh};
                    INSERT INTO lost SELECT name FROM fresh;
                    COMMIT;""")
        self.mend()

    def mend(self):
        """The last request may have had no answer."""
        with suppress(NoAnswer):
            self.node.ask("replay", missing=True)
