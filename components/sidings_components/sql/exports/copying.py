"""Has PostgreSQL write a query's rows as CSV, and takes them in blocks."""

import selectors
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import psycopg
import sqlalchemy as sa
from psycopg.sql import quote

from sidings_components.sql.exports.reading import Query

_BLOCK_BYTES = 2**18
# So that these come out as on the other databases: not as t and f, or in hexadecimal.
_SPELLINGS = {
    psycopg.postgres.types["bool"].oid: "{}::text",
    psycopg.postgres.types["bytea"].oid: "replace(encode({}, 'base64'), chr(10), '')",
}


class Copy:
    def __init__(self, connection: sa.Connection, query: Query) -> None:
        self._driver = cast(Any, connection.connection.driver_connection)
        # COPY takes no parameters, so the driver writes them in as literals.
        with psycopg.ClientCursor(self._driver) as cursor:
            self._sql = cursor.mogrify(f"{query.clause.compile(connection)}\n", query.values)
        # Only the protocol that binary results need refuses a second statement.
        columns = self._driver.execute(f"SELECT * FROM ({self._sql}) AS exported LIMIT 0", binary=True).description
        self.names = [each.name for each in columns]
        if any(each.type_code in _SPELLINGS for each in columns):
            aliases = {f"c{place}": each.type_code for place, each in enumerate(columns)}
            spelt = ", ".join(_SPELLINGS.get(type_, "{}").format(alias) for alias, type_ in aliases.items())
            self._sql = f"SELECT {spelt} FROM ({self._sql}) AS exported({', '.join(aliases)})"

    @contextmanager
    def blocks(self, separator: str) -> Iterator[Iterator[tuple[bytes, int]]]:
        """Each holds whole rows, and comes with their count."""
        self._driver.execute("SET LOCAL DateStyle = ISO; SET LOCAL extra_float_digits = 3")
        statement = f"COPY ({self._sql}) TO STDOUT (FORMAT csv, DELIMITER {quote(separator)})"
        with self._driver.cursor() as cursor, cursor.copy(statement), selectors.DefaultSelector() as readable:
            readable.register(self._driver.fileno(), selectors.EVENT_READ)
            yield self._read(readable)

    def _read(self, readable: selectors.BaseSelector) -> Iterator[tuple[bytes, int]]:
        """Straight from libpq, since psycopg's own loop takes several times as long over a row as the server does."""
        libpq = self._driver.pgconn

        def receive() -> None:
            self._driver.watch(readable.select)
            libpq.consume_input()

        next_row, block, rows = libpq.get_copy_data, bytearray(), 0
        while True:
            size, row = next_row(1)
            if size > 0:
                block += row
                rows += 1
                continue
            if size < 0 or len(block) >= _BLOCK_BYTES:
                yield bytes(block), rows
                block, rows = bytearray(), 0
            if size < 0:
                break
            receive()
        results = []
        while True:
            while libpq.is_busy():
                receive()
            if (result := libpq.get_result()) is None:
                break
            results.append(result)
        if results[0].status != psycopg.pq.ExecStatus.COMMAND_OK:
            raise psycopg.errors.error_from_result(results[0])
