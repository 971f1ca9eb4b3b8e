"""Reads Parquet. A row's line is its number, from 1."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sidings_kit.records.arrow import Declined, FastPath, as_cells, longest, text_of
from sidings_kit.records.batches import Source
from sidings_kit.records.delimited.layout import LayoutFinder
from sidings_kit.records.faults import Flaw, Unreadable
from sidings_kit.records.scanning import BATCH_ROWS, Checked, Content, Rows, Scanner, SourceWriter
from sidings_kit.records.unpacking import too_large
from sidings_kit.records.values.typed import EMPTY_TEXT, Boolean, Broken, IsoDate, JsonText, Numeral, Typed, screened
from sidings_kit.records.writing import as_text

_BATCH_CELLS = 2**16
_BATCH_BYTES = 2**24


class ParquetScanner(Scanner):
    is_typed = True

    def __init__(self, content: Content, finder: LayoutFinder) -> None:
        super().__init__(content, finder)
        with self._stream() as stream:
            file = pq.ParquetFile(stream)
            self._schema, about = file.schema_arrow, file.metadata
            unpacked = sum(about.row_group(each).total_byte_size for each in range(about.num_row_groups))
        # A value that repeats takes no room in the file.
        self.size = max(unpacked, about.num_rows * about.num_columns)
        if self.size > content.unpacked_limit:
            raise too_large(content.unpacked_limit)
        self.names = self._schema.names
        self.columns = self.matcher.match(self.names, None)
        self._classes = {at: _class_of(self._schema.types[at]) for at, each in enumerate(self.columns) if each}

    def scan(self, fast: FastPath | None) -> Generator[Rows | Checked]:
        line = 1
        with closing(self._batches()) as batches:
            for batch in batches:
                if checked := fast and self._quickly(batch, line, fast):
                    yield checked
                else:
                    yield self._rows(batch, line)
                line += batch.num_rows

    def located(self, flaw: Flaw, source: Source) -> Flaw:
        return flaw._replace(place=f"row {source.line}")

    def source_writer(self, stream: BinaryIO) -> SourceWriter:
        return _RowWriter(stream, self._schema)

    @contextmanager
    def _stream(self) -> Iterator[BinaryIO]:
        with self.content.open_seekable() as stream:
            try:
                yield stream
            except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
                if isinstance(error, OSError) and error.errno:
                    raise
                said = " ".join(str(error).split())[:200].rstrip(".")
                cause = f"the file is not valid Parquet, as when it is cut short or damaged ({said!a})."
                raise Unreadable(Flaw(None, "", cause)) from None

    def _batches(self) -> Generator[Any]:
        limit, unpacked, done = self.content.unpacked_limit, 0, 0
        with self._stream() as stream:
            file = pq.ParquetFile(stream, pre_buffer=False, buffer_size=2**18, page_checksum_verification=True)
            for group in range(file.num_row_groups):
                rows = max(1, min(_BATCH_CELLS // len(self.names), _BATCH_BYTES // _row_bytes(stream, file, group)))
                for batch in file.iter_batches(rows, [group], use_threads=False):
                    if (unpacked := unpacked + sum(map(_text_bytes, batch.columns))) > limit:
                        raise too_large(limit)
                    batch.validate(full=True)
                    done += batch.num_rows
                    self.content.progress(self.content.size * done // file.metadata.num_rows)
                    yield batch

    def _quickly(self, batch: Any, line: int, fast: FastPath) -> Checked | None:
        fields: list[Any] = [None] * len(self.names)
        try:
            for index in self._classes:
                fields[index] = cells = as_cells(batch.column(index))
                if cells.type == pa.string() and (longest(cells) > self.rules.limits[0] or b"\0" in text_of(cells)):
                    return None
            return Checked(fast.batch(fields, line, types=self._classes))
        except (Declined, pa.ArrowException):
            return None

    def _rows(self, batch: Any, line: int) -> Rows:
        unread = [""] * batch.num_rows
        columns = [
            self._cells(batch.column(at), self._classes[at]) if each else unread for at, each in enumerate(self.columns)
        ]
        rows = enumerate(zip(*columns, strict=True))
        return Rows([Source(line + index, "", cells, (batch, index)) for index, cells in rows], [])

    def _cells(self, values: Any, kind: type[Typed]) -> list[str]:
        try:
            texts = as_cells(values).to_pylist()
        except (Declined, pa.ArrowException):
            texts = list(map(_text, values))
        cells = [
            "" if each is None else each if isinstance(each, Broken) else kind(each) or EMPTY_TEXT for each in texts
        ]
        return [screened(each, self.rules.limits[0]) for each in cells]


def _text(scalar: Any) -> str | None:
    try:
        value = scalar.as_py()
        return None if value is None else value.decode() if isinstance(value, bytes) else as_text(value)
    except UnicodeDecodeError:
        return Broken(value.decode(errors="replace"), "is binary, and not text in UTF-8")
    except (ValueError, OverflowError):
        return Broken("", "holds a time that is out of range, or finer than a microsecond")


def _class_of(of: Any) -> Any:
    types, of = pa.types, of.value_type if pa.types.is_dictionary(of) else of
    if types.is_integer(of) or types.is_floating(of) or types.is_decimal(of):
        return Numeral
    if types.is_temporal(of):
        return IsoDate
    return Boolean if types.is_boolean(of) else JsonText if types.is_nested(of) else str


def _text_bytes(values: Any) -> int:
    if pa.types.is_dictionary(values.type) and _class_of(values.type) is str:
        return int(pc.sum(pc.binary_length(values.dictionary).take(values.indices)).as_py() or 0)
    return 0 if _class_of(values.type) in (Numeral, IsoDate, Boolean) else int(values.nbytes)


def _row_bytes(stream: BinaryIO, file: Any, group: int) -> int:
    """About the most that a row can take. A long text is stored once, however many rows have it."""
    about = file.metadata.row_group(group)
    size = 1 + about.total_byte_size // max(about.num_rows, 1)
    texts = [each.name for each in file.schema_arrow if _class_of(each.type) is str]
    encoded = pq.ParquetFile(stream, metadata=file.metadata, read_dictionary=texts, buffer_size=2**16, pre_buffer=False)
    for first in islice(encoded.iter_batches(1, [group], texts, use_threads=False), 1 if texts else 0):
        size += sum(longest(each.dictionary) for each in first.columns if pa.types.is_dictionary(each.type))
    return int(size)


class _RowWriter:
    def __init__(self, stream: BinaryIO, schema: Any) -> None:
        self._writer = pq.ParquetWriter(stream, schema)
        self._waiting: list[Any] = []

    def write(self, source: Source) -> None:
        batch, index = source.record
        self._waiting.append(batch.take([index]))
        if len(self._waiting) == BATCH_ROWS:
            self._flush()

    def close(self, trailer: str) -> None:
        self._flush()
        self._writer.close()

    def _flush(self) -> None:
        if self._waiting:
            self._writer.write_table(pa.Table.from_batches(self._waiting))
        self._waiting = []
