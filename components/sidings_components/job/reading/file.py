"""One file, read against one table."""

from __future__ import annotations

import re
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, BinaryIO

from sidings_components.job.faults import Flaw, Unreadable, quoted
from sidings_components.job.reading.batches import BadRow, Batch, ListBatch
from sidings_components.job.reading.layout import TITLE_LIMIT, Layout, LayoutFinder
from sidings_components.job.reading.rows import Rows, RowSplitter
from sidings_components.job.reading.text import Blocks, find_encoding
from sidings_components.job.rules import FIELD_LIMIT, ROW_LIMIT, Fill
from sidings_components.job.values.columns import Column, ColumnReader, Undecided
from sidings_components.job.values.dates import Day
from sidings_components.job.values.kinds import Unfit

if TYPE_CHECKING:
    from sidings_components.job.reading.arrow import ArrowReader

ARROW_FROM_BYTES = 2 * 2**20
"""Below this size, importing pyarrow takes longer than it saves."""


@dataclass(frozen=True)
class InputFile:
    name: str
    size: int
    sha256: str
    open: Callable[[], BinaryIO]
    origin: str = ""
    progress: Callable[[int], None] = lambda _offset: None


class FileReader:
    """Each pass starts from the top. What the columns have shown of their spelling is kept between passes."""

    def __init__(self, file: InputFile, finder: LayoutFinder, receipt: str) -> None:
        """Reads as far as the header. Raises `Unreadable`."""
        self._file = file
        self._rules = rules = finder.rules
        self._field_limit = rules.field_limit or FIELD_LIMIT
        self._row_limit = rules.row_limit or max(ROW_LIMIT, 4 * self._field_limit)
        with file.open() as stream:
            self._encoding = find_encoding(stream, rules.encoding)
        with self._blocks() as blocks:
            top = _top(blocks)
            self._mark = "\ufeff" if blocks.has_mark else ""
        lines = [each.decode() for each in top]
        self.is_empty = blocks.at_end and len(top) <= 2 * TITLE_LIMIT and not "".join(lines).strip(" \t\r\n\x1a,;|")
        self._layout = Layout(",", [], []) if self.is_empty else finder.find(lines)
        self._readers = [(index, self._reader(each)) for index, each in enumerate(self._layout.columns) if each]
        sources = {"file-name": file.name, "origin": file.origin, "receipt": receipt}
        self.filled = {each: self._fill(each, finder.column(each.column, "fill"), sources) for each in rules.fill}
        self.columns = [reader for _, reader in self._readers] + [reader for reader, _ in self.filled.values()]
        self._constants = [value for _, value in self.filled.values()]

    def batches(self, reject: Callable[[BadRow], None], *, fast: bool = True) -> Generator[Batch]:
        """One for each block, if only an empty one. Raises `Unreadable`, or `Undecided`, which needs `settle`."""
        arrow = None
        fast = fast and self._suits_arrow()
        with self._body() as (blocks, splitter):
            while block := blocks.take():
                if fast and not arrow and splitter.usual_width:
                    arrow = self._arrow_reader(splitter.usual_width)
                is_short = len(block) <= min(self._field_limit, self._row_limit)
                if arrow and is_short and not splitter.may_repeat_header(block) and (found := arrow.read(block)):
                    batch, size = found
                    blocks.advance_over(block, size)
                    yield batch
                else:
                    yield self._checked(splitter.split(block), reject)

    def settle(self, doubt: Undecided) -> None:
        """Reads on until the column shows its spelling."""
        index = next(index for index, reader in self._readers if reader is doubt.reader)
        with self._body() as (blocks, splitter):
            while block := blocks.take():
                rows = splitter.split(block)
                _observe(doubt.reader, [cells[index] for cells in rows.cells], rows)
                if not doubt.reader.is_ambiguous(doubt.text):
                    return
                if rows.ending:
                    raise rows.ending
        raise Unreadable(doubt.reader.ambiguity(doubt.text, doubt.line))

    def notices(self) -> list[str]:
        if self.is_empty:
            return [f"{self._file.name} is empty, without even a header. Check that its export worked."]
        return [
            f"Column {each.name} was read with {each.kind.spellings[each.possible[0]]} only because of "
            f"{quoted(each.proof[0])}. A file with no day past the 12th will need date-order set to {each.possible[0]}."
            for each in self.columns
            if isinstance(each.kind, Day) and each.proof and each.is_settled
        ]

    def as_written(self, text: str) -> bytes:
        return text.encode(self._encoding)

    @property
    def head(self) -> str:
        return self._mark + "".join(self._layout.head)

    def _reader(self, column: Column) -> ColumnReader:
        if column.kind is None:
            raise Unreadable(Flaw(None, column.name, "a generated or binary column cannot be filled."))
        settings = {"date-order": self._rules.date_order, "decimal-mark": self._rules.decimal_mark}
        return ColumnReader(column, column.kind, settings.get(column.kind.setting))

    def _fill(self, fill: Fill, column: Column, sources: Mapping[str, str]) -> tuple[ColumnReader, str | None]:
        reader, text = self._reader(column), sources[fill.from_]
        if fill.pattern:
            if not (found := re.search(fill.pattern, text)):
                cause = f"the {fill.from_} {quoted(text)} does not match the pattern {fill.pattern}."
                raise Unreadable(Flaw(None, column.name, cause))
            text = found[1] or ""
        reader.observe(text, None)
        try:
            return reader, reader.read(text)
        except Unfit as unfit:
            raise Unreadable(Flaw(None, column.name, f"{quoted(text)}, from the {fill.from_}, {unfit}.")) from None
        except Undecided:
            raise Unreadable(reader.ambiguity(text, None)) from None

    @contextmanager
    def _blocks(self) -> Iterator[Blocks]:
        with self._file.open() as stream:
            declared = bool(self._rules.encoding)
            yield Blocks(stream, self._encoding, self._row_limit, self._file.progress, declared=declared)

    @contextmanager
    def _body(self) -> Iterator[tuple[Blocks, RowSplitter]]:
        with self._blocks() as blocks:
            head = len("".join(self._layout.head).encode())
            top = b""
            while not blocks.at_end and (self.is_empty or len(top) < head):
                top += blocks.take()
            blocks.advance(len(self._layout.head), b"" if self.is_empty else top[head:])
            yield blocks, RowSplitter(blocks, self._layout, self._field_limit, self._row_limit)

    def _checked(self, rows: Rows, reject: Callable[[BadRow], None]) -> ListBatch:
        flaws: dict[int, list[Flaw]] = {}
        fields = list(zip(*rows.cells, strict=True)) or [()] * len(self._layout.names)
        stops: dict[int, Exception] = {}
        columns = [_read_column(reader, fields[index], rows, flaws, stops) for index, reader in self._readers]
        bad_rows = sorted([*rows.bad, *(BadRow(rows.sources[index], each) for index, each in flaws.items())])
        stop_line = min(stops, default=None)
        for bad in bad_rows:
            if stop_line is None or bad.source.line < stop_line:
                reject(bad)
        if stop_line is not None:
            raise stops[stop_line]
        if rows.ending:
            raise rows.ending
        sources = rows.sources
        if flaws:
            good = [index for index in range(len(sources)) if index not in flaws]
            columns, sources = [[each[index] for index in good] for each in columns], [sources[index] for index in good]
        return ListBatch(columns + [[each] * len(sources) for each in self._constants], sources)

    def _suits_arrow(self) -> bool:
        layout = self._layout
        is_usual = layout.separator.isascii() and not layout.is_spaced
        return self._file.size >= ARROW_FROM_BYTES and is_usual and find_spec("pyarrow") is not None

    def _arrow_reader(self, width: int) -> ArrowReader:
        from sidings_components.job.reading.arrow import ArrowReader

        names = self._layout.names
        empty_fields = [each for each in range(width) if each >= len(names) or not names[each]]
        return ArrowReader(self._layout.separator, width, self._readers, empty_fields, self._constants)


def _top(blocks: Blocks) -> list[bytes]:
    """Enough lines to find the header in."""
    lines: list[bytes] = []
    size = 0
    while len(lines) <= 2 * TITLE_LIMIT and size < ROW_LIMIT and not blocks.at_end:
        block = blocks.take()
        lines += block.splitlines(keepends=True)
        size += len(block)
        blocks.advance_over(block, len(block))
    return lines[: 2 * TITLE_LIMIT + 1]


def _observe(reader: ColumnReader, cells: Sequence[str], rows: Rows) -> None:
    seen = set()
    for cell, source in zip(cells, rows.sources, strict=True):
        if reader.is_settled:
            return
        if cell not in seen:
            seen.add(cell)
            reader.observe(cell, source.line)


def _read_column(
    reader: ColumnReader, cells: Sequence[str], rows: Rows, flaws: dict[int, list[Flaw]], stops: dict[int, Exception]
) -> list[str | None]:
    """Adds to `flaws` by the row's index, and to `stops`, which end the pass, by its line."""
    if reader.takes_unchanged(cells):
        return [each or None for each in cells]
    _observe(reader, cells, rows)
    values: list[str | None] = []
    for cell, source in zip(cells, rows.sources, strict=True):
        try:
            values.append(reader.read(cell, source.line))
        except Unfit as unfit:
            shown = quoted(cell) if cell.strip() else "the cell"
            flaws.setdefault(len(values), []).append(Flaw(source.line, reader.name, f"{shown} {unfit}."))
            values.append(None)
        except (Undecided, Unreadable) as stop:
            stops.setdefault(source.line, stop)
            break
    return values
