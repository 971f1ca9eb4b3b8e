"""The unit's query, narrowed to a span of the cursor."""

from collections.abc import Generator, Sequence
from typing import Any

import sqlalchemy as sa

from sidings.api import Rejected
from sidings_components.sql.polling.pages import streamed
from sidings_components.sql.polling.positions import Position, position_of, shown
from sidings_components.sql.results import json_object, places_of


class CursorQuery:
    def __init__(self, query: str, cursor: Sequence[str], connection: sa.Connection) -> None:
        self._source, self._dialect = f"(\n{query}\n) AS polled", connection.dialect.name
        with streamed(connection, f"SELECT * FROM {self._source} LIMIT 0") as (self._names, _):
            self._places = places_of(cursor, self._names, "cursor")
        # SQLAlchemy's quoting would double a percent sign, and so does its `text`.
        mark = "`" if self._dialect == "mysql" else '"'
        names = [self._names[place].replace(mark, 2 * mark).replace(":", r"\:") for place in self._places]
        self._columns = [f"polled.{mark}{name}{mark}" for name in names]

    def rows(
        self, connection: sa.Connection, low: Position | None, high: Position | None, limit: int
    ) -> Generator[tuple[Position, bytes], None, None]:
        """From `low` on and below `high`, in order, each as JSON."""
        conditions = [f"{each} IS NOT NULL" for each in self._columns]
        values: dict[str, Any] = {}
        for name, operator, bound in (("low", ">=", low), ("high", "<", high)):
            if bound:
                values |= {f"{name}{place}": each for place, each in enumerate(bound)}
                conditions.append(self._compared(operator, name))
        order = ", ".join(self._columns)
        sql = f"SELECT * FROM {self._source} WHERE {' AND '.join(conditions)} ORDER BY {order} LIMIT {limit}"
        with streamed(connection, sql, values) as (names, result):
            if names != self._names:
                raise Rejected("The query's columns have changed. Polling goes on with the new ones.")
            for row in result:
                position = position_of(row, self._places)
                _require_order(low, position, high)
                yield (low := position), json_object(names, row)

    def has_null(self, connection: sa.Connection) -> bool:
        is_null = " OR ".join(f"{each} IS NULL" for each in self._columns)
        return connection.scalar(sa.text(f"SELECT 1 FROM {self._source} WHERE {is_null} LIMIT 1")) is not None

    def _compared(self, operator: str, name: str) -> str:
        marks = [f":{name}{place}" for place in range(len(self._columns))]
        if self._dialect != "mysql" and len(marks) > 1:
            return f"({', '.join(self._columns)}) {operator} ({', '.join(marks)})"
        # MariaDB uses no index to compare rows.
        condition = f"{self._columns[-1]} {operator} {marks[-1]}"
        for column, mark in zip(self._columns[-2::-1], marks[-2::-1], strict=True):
            condition = f"({column} {operator[0]} {mark} OR {column} = {mark} AND {condition})"
        return condition


def _require_order(earlier: Position | None, position: Position, high: Position | None) -> None:
    try:
        if (earlier is None or earlier <= position) and (high is None or position < high):
            return
        cause = "The database does not sort it by its characters' codes. Give it a binary collation in the query."
    except TypeError:
        cause = "Its values are of different types. CAST it in the query."
    raise Rejected(f"The cursor cannot be followed from {shown(earlier or ())} to {shown(position)}. {cause}")
