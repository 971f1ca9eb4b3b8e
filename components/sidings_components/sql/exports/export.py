"""One export: a single query, and so one consistent read, written to one file or to one for each value."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import BinaryIO, NamedTuple, cast

import sqlalchemy as sa

from sidings.api import BYTES, Attachment, Context, Message, Outage, Rejected, Step, crash_point
from sidings_components.sql.dialects import refusing_writes, stopping_at
from sidings_components.sql.exports.reading import Batch, Query, batches_of
from sidings_components.sql.exports.splitting import SplitRows
from sidings_components.sql.results import places_of, reply_to
from sidings_components.sql.settings import SqlSettings
from sidings_kit.databases.connections import Database
from sidings_kit.records.formats import find_format
from sidings_kit.records.writing import RecordWriter

SMALL_FILES_LIMIT = 128 * 2**20
"""A small attachment is inside its message, and a step's messages are all in memory until it commits."""


class Exported(NamedTuple):
    attachment: Attachment
    rows: int
    guarded: int
    properties: dict[str, str]


class Export:
    def __init__(self, settings: SqlSettings, context: Context, name: str, progress: Callable[[], None]) -> None:
        self._settings, self._context, self._name, self._progress = settings, context, name, progress
        self._format = find_format(str(settings.result))
        self._deadline = time.monotonic() + settings.run_limit.total_seconds()

    def run(self, database: Database, query: Query) -> list[Exported]:
        try:
            return self._in_parts(database, query) if self._settings.split_by else [self._whole(database, query)]
        except (OSError, Outage, Rejected) as error:
            if time.monotonic() > self._deadline:
                limit = self._settings.run_limit.total_seconds()
                raise Rejected(f"The export took longer than {limit:g} s. Retry, or raise run-limit.") from None
            if isinstance(error, OSError):
                raise Outage(f"Cannot write the export in {self._context.home}: {error.strerror}") from error
            raise

    def _whole(self, database: Database, query: Query) -> Exported:
        with self._scratch_file() as file:
            with self._reading(database) as connection:
                writer = self._copy(connection, query, file)
                if writer is None:
                    with batches_of(connection, query) as (names, batches):
                        writer = self._write(file, names, batches)
            return self._attach(file, writer, self._name, {})

    def _in_parts(self, database: Database, query: Query) -> list[Exported]:
        column, parts, in_memory = self._settings.split_by, [], 0
        with self._scratch_file() as spool:
            with self._reading(database) as connection, batches_of(connection, query) as (names, batches):
                split = SplitRows(spool, column, *places_of([column], names, "split-by"))
                for batch in batches:
                    split.add(batch)
                    self._go_on()
            for value in split.values:
                with self._scratch_file() as file:
                    writer = self._write(file, names, split.batches_of(value))
                    parts.append(self._attach(file, writer, f"{self._name}-{value}", {column: value}))
                if (in_memory := in_memory + len(parts[-1].attachment.inline)) > SMALL_FILES_LIMIT:
                    raise Rejected(
                        f"split-by gives more than {SMALL_FILES_LIMIT // 2**20} MiB of small files. "
                        "Export a range of the values at a time."
                    )
        return parts

    def _copy(self, connection: sa.Connection, query: Query, file: BinaryIO) -> RecordWriter | None:
        """Has PostgreSQL write the CSV, if the receiver's conventions allow it. That is many times as fast."""
        if connection.dialect.name != "postgresql" or self._format.name != "csv":
            return None
        from sidings_components.sql.exports.copying import Copy

        copy = Copy(connection, query)
        writer = self._format.writer(file, copy.names, self._settings)
        if not writer.takes_csv:
            file.seek(0)
            file.truncate()
            return None
        with writer, copy.blocks(writer.separator) as blocks:
            for block, rows in blocks:
                writer.write_csv(block, rows)
                self._go_on()
        return writer

    def _write(self, file: BinaryIO, names: Sequence[str], batches: Iterable[Batch]) -> RecordWriter:
        with self._format.writer(file, names, self._settings) as writer:
            for batch in batches:
                writer.write(batch)
                self._go_on()
        return writer

    def _attach(self, file: BinaryIO, writer: RecordWriter, name: str, properties: dict[str, str]) -> Exported:
        file.seek(0)
        # A receiver may use the name for a file.
        name = re.sub(r"[^\w-]", "_", name)[:100] + self._format.suffixes[0]
        with crash_point("the attaching of an export"):
            attachment = self._context.attach(name, file, self._format.media_type)
        return Exported(attachment, writer.rows, writer.guarded, properties)

    @contextmanager
    def _reading(self, database: Database) -> Iterator[sa.Connection]:
        with (
            database.transaction(read_only=True) as connection,
            stopping_at(connection, self._deadline),
            refusing_writes("An export only reads."),
        ):
            yield connection

    def _scratch_file(self) -> BinaryIO:
        """It has no name, so a crash leaves nothing behind. The system's folder for such files may be in memory."""
        return cast(BinaryIO, TemporaryFile(dir=self._context.home))

    def _go_on(self) -> None:
        if time.monotonic() > self._deadline:
            raise TimeoutError
        self._progress()


def hand_over(files: Sequence[Exported], request: Message, step: Step, *, is_split: bool) -> None:
    """Each file is the one attachment of a message that has no content."""
    for file in files:
        counts = {"Export/Rows": file.rows, "Export/Guarded": file.guarded}
        properties, environment = request.properties | file.properties, request.environment | counts
        message = Message(b"", BYTES, properties, environment, (file.attachment,))
        if is_split:
            step.send("out", message)
        else:
            step.respond(message)
    rows, guarded = sum(each.rows for each in files), sum(each.guarded for each in files)
    if is_split:
        step.reply(reply_to(request).with_json({"files": len(files), "rows": rows, "guarded": guarded}))
    step.note(f"exported {_counted(rows, 'row')} in {_counted(len(files), 'file')}")
    if guarded:
        step.note(f"{_counted(guarded, 'cell')} guarded with an apostrophe, so that no spreadsheet runs them")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
