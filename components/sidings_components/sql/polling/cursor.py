"""Polling with `cursor`. Each round reads the spans in order, and takes the rows that they do not remember."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import PurePath

import sqlalchemy as sa

from sidings.api import Context, Rejected, derived_id
from sidings_components.sql import syntax
from sidings_components.sql.dialects import stopping_at
from sidings_components.sql.polling.cursor_query import CursorQuery
from sidings_components.sql.polling.look_back import LookBack
from sidings_components.sql.polling.new_rows import NewRows
from sidings_components.sql.polling.pages import offers_of, page_rows
from sidings_components.sql.polling.positions import moment_of
from sidings_components.sql.polling.spans import Spans
from sidings_components.sql.settings import SourceSettings
from sidings_components.sql.unit_database import UnitDatabase

_POLL_SECONDS = 1.0
_REST = 4
"""After a look back that took longer than a poll, only the last span is read, for so many times as long."""
_NULL_CHECK_SECONDS = 300
_LONG_TRANSACTION_SECONDS = 3600


class CursorPoller:
    def __init__(self, settings: SourceSettings, context: Context, database: UnitDatabase) -> None:
        self._settings, self._context, self._database = settings, context, database
        self._look_back_seconds = settings.look_back.total_seconds()
        self._sql = syntax.without_ending(settings.query)
        self._query_tag = derived_id(self._sql)[:4]
        self._volatile = syntax.volatile_column(self._sql)
        # A position means nothing in another column, table or database. A new host or password changes none of them.
        followed = [PurePath(database.url.database or "").name, syntax.first_table(self._sql), *settings.cursor]
        self._prefix = f"sql:cursor:{derived_id(context.address.key, *map(str.lower, followed))}:"

    def resume(self) -> None:
        with self._reading() as connection:
            self._query = CursorQuery(self._sql, self._settings.cursor, connection)
        self._spans = Spans(self._context, self._prefix, self._look_back_seconds / 5)
        self._look_back = LookBack(self._look_back_seconds)
        self._next: int | None = None
        """The span that this round has got to."""
        self._rest_until = self._null_check_due = float("-inf")
        self._has_null = False

    def poll(self) -> bool:
        """Tells whether there may be more."""
        deadline = time.monotonic() + _POLL_SECONDS
        while time.monotonic() < deadline:
            index = self._begin_round() if self._next is None else self._next
            is_last, began = index == len(self._spans) - 1, time.monotonic()
            index, has_more = self._take(index)
            self._next = index if has_more else index + 1
            if not is_last:
                self._looked_back_for += time.monotonic() - began
            elif not has_more or self._context.monotonic() > self._round_due:
                self._end_round()
                return has_more
        return True

    def _begin_round(self) -> int:
        now = self._context.monotonic()
        # A backlog that never ends must not keep late rows waiting for ever.
        self._round_due = now + max(self._look_back_seconds, 60)
        self._looked_back_for, self._settled, held_up = 0.0, 0, 0.0
        if now < self._rest_until:
            return len(self._spans) - 1
        if len(self._spans) > 1:
            with self._reading() as connection:
                held_up = self._look_back.update(connection, self._context.now().timestamp())
            self._settled = self._spans.settled(self._look_back.ended_before)
        if now >= self._null_check_due:
            with self._reading() as connection:
                self._has_null, self._null_check_due = self._query.has_null(connection), now + _NULL_CHECK_SECONDS
        warnings = {
            "Some rows have a NULL cursor. They are not taken until it has a value.": self._has_null,
            "A transaction has been open for over an hour, so each poll looks further back.": (
                held_up > _LONG_TRANSACTION_SECONDS
            ),
        }
        self._context.warn([text for text, holds in warnings.items() if holds])
        return 0

    def _end_round(self) -> None:
        """The settled spans were settled before this round read them, so that was their last reading."""
        self._spans.forget(self._settled)
        self._next = None
        if self._looked_back_for > _POLL_SECONDS:
            self._rest_until = self._context.monotonic() + _REST * self._looked_back_for

    def _take(self, index: int) -> tuple[int, bool]:
        """Takes a page of a span's new rows. Returns the span in which it stopped, and whether that may have more."""
        taken = self._spans.taken(index)
        remembered = sum(map(len, taken.values()))
        # Rows that share a position are all read again for each page, so pages grow with them.
        new = NewRows(taken, self._query_tag, most=page_rows(self._settings.batch) * (1 + remembered // 4000))
        limit = remembered + new.most
        with self._reading() as connection:
            rows = self._query.rows(connection, *self._spans.bounds(index), limit)
            with closing(rows):
                new.pick(rows)
        if not new.contents:
            return index, False
        if self._volatile and moment_of(new.reached):
            raise Rejected(f"The query selects {self._volatile}, so each row would look changed at every poll.")
        offers = offers_of(new.contents, self._settings.batch, self._context)
        is_cut = self._spans.commit(index, offers, taken, new.reached)
        return index + is_cut, new.is_full or new.rows_read >= limit

    @contextmanager
    def _reading(self) -> Iterator[sa.Connection]:
        deadline = time.monotonic() + self._context.timeout
        with self._database.transaction(read_only=True) as connection, stopping_at(connection, deadline):
            yield connection
