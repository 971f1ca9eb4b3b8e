"""What one commit takes from a table: its rows as JSON, and the messages that they make."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from sidings.api import CONTENT_LIMIT, JSON, Context, Message, Offer
from sidings_components.sql.results import require_distinct

PAGE_ROWS = 1000
PAGE_BYTES = 4 * 2**20


def page_rows(batch: int | None) -> int:
    """Whole batches, so that a backlog gives full ones."""
    return max(PAGE_ROWS // batch, 1) * batch if batch else PAGE_ROWS


@contextmanager
def streamed(
    connection: sa.Connection, sql: str, values: dict[str, Any] | None = None
) -> Iterator[tuple[list[str], sa.CursorResult[Any]]]:
    """The columns' names, and the rows. A few are fetched at a time, since each may be large."""
    options = {"stream_results": True, "max_row_buffer": 250}
    with connection.execute(sa.text(sql), values, execution_options=options) as result:
        require_distinct(names := list(result.keys()))
        yield names, result


def offers_of(rows: Sequence[bytes], batch: int | None, context: Context) -> list[Offer]:
    """They need no keys, because they commit together with the source's place."""
    if batch:
        rows = [b"[%b]" % b",".join(rows[start : start + batch]) for start in range(0, len(rows), batch)]
    order_key = f"sql:{context.address.endpoint}"
    return [
        Offer("", Message(each, JSON), order_key=order_key) if len(each) <= CONTENT_LIMIT else _held(each, context)
        for each in rows
    ]


def _held(content: bytes, context: Context) -> Offer:
    message = Message(b"", JSON, attachments=(context.attach("content", io.BytesIO(content), JSON),))
    return Offer("", message, refusal=f"A row has more than {CONTENT_LIMIT // 2**20} MiB. It is kept as an attachment.")
