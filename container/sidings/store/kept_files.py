"""The files that endpoints keep. Each is first the attachment that it was, until `node/keeping.py` puts it away."""

from __future__ import annotations

import gzip
import weakref
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, cast

import msgspec
import sqlalchemy as sa

from sidings.api import Attachment, KeptFile, Rejected, derived_id
from sidings.store import tables
from sidings.store.blobs import Blobs
from sidings.store.changes import Keeping
from sidings.store.codec import Codec, encode, storable
from sidings.store.database import Database

COMPRESSED, IN_ARCHIVE = "gzip", "archive"

column = tables.kept_files.c
# Written out, since a database uses a partial index only for a condition that it can read.
IS_MISSING = cast(sa.ColumnElement[bool], sa.text("is_missing"))
IS_AS_IT_CAME = column.form == sa.literal_column("'as it came'")
_SUMMARY = [each for each in column if each is not column.body]
_ADD = """
    WITH given (owner, id, flow, name, origin, size, sha256, notes, days, time, body) AS ({rows})
    INSERT INTO sidings_kept_files
        (owner, id, flow, name, origin, size, sha256, notes, days, receipt, taken_in, kept_at, receipt_at, form, body)
    SELECT owner, id, flow, name, origin, size, sha256, notes, days, id,
        coalesce((SELECT taken_in FROM sidings_journal j WHERE j.flow = given.flow AND subject IS NOT NULL LIMIT 1),
                 time),
        time, time, 'as it came', body
    FROM given WHERE true ON CONFLICT (owner, id) DO NOTHING RETURNING owner, id"""
_RENEW = """UPDATE sidings_kept_files SET receipt = ?, notes = ?, receipt_at = ?, is_missing = false
    WHERE owner = ? AND id = ?"""


def write_kept_files(database: Database, blobs: Blobs, keepings: Sequence[Keeping], now: float) -> None:
    rows, references = [], {}
    for each in keepings:
        if (file := each.file) is None:
            database.execute(_RENEW, each.receipt, each.notes, now, each.owner, each.id)
            continue
        body, references[each.owner, each.id] = encode(file)
        names = storable(file.name), storable(each.origin)
        rows.append((each.owner, each.id, each.flow, *names, file.size, file.sha256, each.notes, each.days, now, body))
    added = database.execute_rows(_ADD, "text text text text text int8 text text int8 float8 bytea", rows)
    blobs.refer([(_holder(owner, id), references[owner, id]) for owner, id in added])


def _holder(owner: str, id: str) -> str:
    return derived_id("kept file", owner, id)


class KeptFiles:
    """Methods that write need the writer's open transaction."""

    def __init__(self, database: Database, blobs: Blobs, codec: Codec) -> None:
        self._database, self._blobs, self._codec = database, blobs, codec

    def rows(self, *conditions: sa.ColumnElement[bool], most: int | None = None) -> Sequence[sa.Row[Any]]:
        """In the order in which they were kept, and without their bytes."""
        with self._database.connect() as connection:
            return connection.execute(
                sa.select(*_SUMMARY).where(*conditions).order_by(column.position).limit(most)
            ).all()

    def count(self, *conditions: sa.ColumnElement[bool]) -> int:
        with self._database.connect() as connection:
            return connection.scalar(sa.select(sa.func.count(column.position)).where(*conditions)) or 0

    def file(self, row: sa.Row[Any], home: Path) -> KeptFile:
        facts = row.id, row.position, row.name, row.origin, row.size, row.sha256, row.receipt
        return KeptFile(*facts, msgspec.json.decode(row.notes), partial(self.open, row.position, home))

    def open(self, position: int, home: Path) -> BinaryIO:
        """Looks afresh, since the file may have been put away meanwhile."""
        query = "SELECT form, path, body FROM sidings_kept_files WHERE position = ?"
        for form, path, body in self._database.read(query, position):
            try:
                if form == IN_ARCHIVE:
                    return cast(BinaryIO, (home / path).open("rb"))
                attachment = self._codec.decode(body, Attachment)
                raw = attachment.open()
            except OSError as error:
                raise Rejected(f"Its copy {error.filename} cannot be read: {error.strerror}.") from None
            stream = cast(BinaryIO, _Unpacking(fileobj=raw)) if form == COMPRESSED else raw
            # A blob lasts as long as something refers to it, and an open stream does not.
            weakref.finalize(stream, id, attachment)
            return stream
        raise Rejected("It is no longer kept.")

    def put_away(self, copies: Sequence[tuple[sa.Row[Any], Attachment | str]]) -> None:
        """In place of each attachment, keeps a compressed copy, or else the path of a copy in the home."""
        statement = """UPDATE sidings_kept_files SET form = ?, path = ?, body = ?
            WHERE position = ? AND form = 'as it came' RETURNING 1"""
        references = []
        for row, copy in copies:
            body, blobs = (b"", []) if isinstance(copy, str) else encode(copy)
            form, path = (IN_ARCHIVE, copy) if isinstance(copy, str) else (COMPRESSED, None)
            if self._database.execute(statement, form, path, body, row.position):
                references.append((_holder(row.owner, row.id), blobs))
        self._blobs.release([holder for holder, _ in references])
        self._blobs.refer(references)

    def set_days(self, owner: str, days: int) -> None:
        self._database.execute(
            "UPDATE sidings_kept_files SET days = ? WHERE owner = ? AND days <> ?", days, owner, days
        )

    def mark(self, marks: Sequence[tuple[int, str, bool]]) -> None:
        """By position and receipt, so that a file which was replayed meanwhile is left alone."""
        for value in (True, False):
            statement = f"UPDATE sidings_kept_files SET is_missing = {value} WHERE (position, receipt) IN ({{rows}})"
            self._database.execute_rows(statement, "int8 text", [each[:2] for each in marks if each[2] is value])

    def delete(self, positions: Sequence[int]) -> None:
        statement = "DELETE FROM sidings_kept_files WHERE position IN ({rows}) RETURNING owner, id"
        gone = self._database.execute_rows(statement, "int8", list(zip(positions)))
        self._blobs.release([_holder(owner, id) for owner, id in gone])


class _Unpacking(gzip.GzipFile):
    def close(self) -> None:
        source: Any = self.fileobj
        super().close()
        if source:
            source.close()
