import io
import os
from hashlib import sha256

import pytest

import servers
from sidings.api import Rejected
from sidings_components.job.loader import Loader
from sidings_components.job.orders import Order
from sidings_components.job.rules import Rules
from sidings_kit.databases.connections import Database
from sidings_kit.databases.urls import database_url
from sidings_kit.records import file as file_reading
from sidings_kit.records.delimited import text as text_reading
from sidings_kit.records.file import InputFile

COMMANDS = """shop VARCHAR(16) NOT NULL, order_id VARCHAR(20) NOT NULL, sold_on DATE NOT NULL,
    sku VARCHAR(20) NOT NULL, product VARCHAR(200) NOT NULL, quantity INTEGER NOT NULL,
    unit_price DECIMAL(10, 2) NOT NULL, note VARCHAR(500)"""


class Target:
    """A new table, and a loader aimed at it."""

    def __init__(self, server, database, columns):
        self.server = server
        self.kind = server.kind
        self.database = database
        self.name = f"t_{os.urandom(4).hex()}"
        self.loader = Loader(database)
        server.run(f"CREATE TABLE {self.name} ({columns})")

    def order(self, content, *, name="shop.csv", origin="lyon", id=None, **rules):
        content = content.encode() if isinstance(content, str) else content
        file = InputFile(name, len(content), sha256(content).hexdigest(), lambda: io.BytesIO(content), origin)
        asked = {each: rules.pop(each) for each in ("again", "dry_run", "only_new", "now", "taken") if each in rules}
        rules = Rules(**{"table": self.name} | rules)
        return Order(id or os.urandom(12).hex(), file, rules, rejects=rules.rejects, **asked)

    def load(self, content, **options):
        return self.loader.load(self.order(content, **options))

    def refusal(self, content, **options):
        """The reason, once it is certain that the table is as it was."""
        before = self.rows()
        with pytest.raises(Rejected) as refused:
            self.load(content, **options)
        assert self.rows() == before
        return str(refused.value)

    def rows(self, columns="*"):
        return self.server.run(f"SELECT {columns} FROM {self.name}")

    def column(self, name):
        return [value for (value,) in self.rows(name)]


def _tables(kind, folder):
    with servers.new_database(kind, folder) as server:
        database = Database(database_url(server.url, folder))
        yield lambda columns=COMMANDS: Target(server, database, columns)
        database.close()


@pytest.fixture(scope="session")
def sqlite_table(tmp_path_factory):
    yield from _tables("sqlite", tmp_path_factory.mktemp("job"))


@pytest.fixture(scope="session")
def postgresql_table(tmp_path_factory):
    yield from _tables("postgresql", tmp_path_factory.mktemp("job"))


@pytest.fixture(scope="session")
def mariadb_table(tmp_path_factory):
    yield from _tables("mariadb", tmp_path_factory.mktemp("job"))


@pytest.fixture(params=["sqlite", "postgresql", "mariadb"])
def table(request):
    """Makes a table in each kind of database: by default, that of the shops."""
    return request.getfixturevalue(f"{request.param}_table")


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a file of a few lines cross blocks, and reach pyarrow, as a large one does."""
    monkeypatch.setattr(text_reading, "BLOCK_BYTES", 128)
    monkeypatch.setattr(file_reading, "ARROW_FROM_BYTES", 0)
