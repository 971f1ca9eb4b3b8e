"""Turns the cells of one file's rows into the canonical values of a table's columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from sidings_kit.records.batches import BadRow, ListBatch, Source
from sidings_kit.records.faults import Flaw, Unreadable, quoted
from sidings_kit.records.matching import Matcher
from sidings_kit.records.rules import Fill
from sidings_kit.records.values.columns import Column, ColumnReader, Conventions, Undecided
from sidings_kit.records.values.dates import Day
from sidings_kit.records.values.kinds import Text, Unfit
from sidings_kit.records.values.numbers import Whole
from sidings_kit.records.values.typed import Typed


def line_column() -> ColumnReader:
    """Describes the last column of batches that were read with their lines."""
    kind = Whole((), 64)
    return ColumnReader(Column("sidings_line", kind, nullable=False), kind, Conventions())


class Stop(NamedTuple):
    """A cell that ends the pass."""

    source: Source
    error: Undecided | Unreadable


class Cells:
    def __init__(
        self,
        matcher: Matcher,
        fields: Sequence[Column | None],
        sources: Mapping[str, str],
        *,
        like: Cells | None = None,
        is_typed: bool = False,
    ) -> None:
        """`fields` has the column of each field, and `sources` what a column can be filled from.

        Batches get the columns of `like`, in its order.
        """
        self._rules = rules = matcher.rules
        self.table_columns = matcher.columns
        self._width = len(fields)
        self._as_written = [matcher.column(each, "as-written") for each in rules.as_written if each != "*"]
        empties = {matcher.column(each.column, "empty").name: each.value for each in rules.empty}
        nulls, escape = frozenset(rules.null) - {""}, "" if is_typed else rules.escape_mark
        self._usual = Conventions(nulls=nulls, escape=escape, is_typed=is_typed)
        self.readers = [
            (index, self._of_file(each, empties.get(each.name))) for index, each in enumerate(fields) if each
        ]
        """With the index of each one's field."""
        if like and self.readers:
            self._arrange([reader.name for _, reader in like.readers])
        self.filled = {each: self._fill(each, matcher.column(each.column, "fill"), sources) for each in rules.fill}
        self.constants = [value for _, value in self.filled.values()]
        self.columns = [reader for _, reader in self.readers] + [reader for reader, _ in self.filled.values()]
        """Those of each batch."""

    def is_as_written(self, column: Column | None) -> bool:
        return "*" in self._rules.as_written or column in self._as_written

    def read(self, sources: list[Source]) -> tuple[ListBatch, list[BadRow], Stop | None]:
        """The good rows and the bad ones. After a stop there are no good ones."""
        flaws: dict[int, list[Flaw]] = {}
        stops: list[Stop] = []
        fields = list(zip(*(each.cells for each in sources), strict=True)) or [()] * self._width
        columns = [_read_column(reader, at + 1, fields[at], sources, flaws, stops) for at, reader in self.readers]
        bad = [BadRow(sources[index], each) for index, each in flaws.items()]
        if stops:
            return ListBatch([], []), bad, min(stops, key=lambda each: each.source)
        if flaws:
            good = [index for index in range(len(sources)) if index not in flaws]
            columns, sources = [[each[index] for index in good] for each in columns], [sources[index] for index in good]
        return ListBatch(columns + [[each] * len(sources) for each in self.constants], sources), bad, None

    def notices(self) -> list[str]:
        return [
            f"Column {each.name} was read with {each.kind.spellings[each.possible[0]]} only because of "
            f"{quoted(each.proof[0])}. A file with no day past the 12th will need date-order set to {each.possible[0]}."
            for each in self.columns
            if isinstance(each.kind, Day) and each.proof and each.is_settled
        ]

    def _arrange(self, names: Sequence[str]) -> None:
        if odd := sorted({reader.name for _, reader in self.readers} ^ set(names)):
            cause = "only some files of the zip have this column. Give them all the same columns, or send them apart."
            raise Unreadable(Flaw(None, odd[0], cause))
        self.readers.sort(key=lambda each: names.index(each[1].name))

    def _of_file(self, column: Column, empty: str | None) -> ColumnReader:
        if empty or (empty == "" and not isinstance(column.kind, Text)):
            _, empty = self._constant(replace(column, nullable=False), empty, "setting empty")
        if (as_written := self.is_as_written(column)) or empty is not None:
            return self._reader(column, self._usual._replace(empty=empty, as_written=as_written))
        return self._reader(column, self._usual)

    def _reader(self, column: Column, conventions: Conventions) -> ColumnReader:
        rules, kind = self._rules, column.kind
        if kind is None:
            raise Unreadable(Flaw(None, column.name, "a generated or binary column cannot be filled."))
        if isinstance(kind, Day) and rules.date_format:
            kind = kind.with_formats(rules.date_format)
        spelling = {"date-order": rules.date_order, "decimal-mark": rules.decimal_mark}.get(kind.setting)
        return ColumnReader(column, kind, conventions._replace(spelling=spelling) if spelling else conventions)

    def _fill(self, fill: Fill, column: Column, sources: Mapping[str, str]) -> tuple[ColumnReader, str | None]:
        if (text := fill.pick(sources[fill.from_])) is None:
            cause = f"the {fill.from_} {quoted(sources[fill.from_])} does not match the pattern {fill.pattern}."
            raise Unreadable(Flaw(None, column.name, cause))
        return self._constant(column, text, fill.from_)

    def _constant(self, column: Column, text: str, source: str) -> tuple[ColumnReader, str | None]:
        reader = self._reader(column, Conventions(as_written=True))
        reader.observe(text, None)
        try:
            value = reader.read(text)
        except Unfit as unfit:
            cause = f"{quoted(text)}, from the {source}, {unfit}."
            raise Unreadable(Flaw(None, column.name, cause, unfit.settings)) from None
        except Undecided:
            raise Unreadable(reader.ambiguity(text, None)) from None
        if doubt := reader.may_begin_with_year():
            raise Unreadable(doubt[1])
        return reader, value


def _read_column(
    reader: ColumnReader,
    field: int,
    cells: Sequence[str],
    sources: Sequence[Source],
    flaws: dict[int, list[Flaw]],
    stops: list[Stop],
) -> list[str | None]:
    """Adds to `flaws`, by the row's index, and to `stops`."""
    if reader.takes_unchanged(cells):
        return list(cells) if all(cells) else [each or None for each in cells]
    _observe(reader, cells, sources)
    values: list[str | None] = []
    read = reader.read_typed if reader.conventions.is_typed else reader.read
    for cell, source in zip(cells, sources, strict=True):
        try:
            values.append(read(cell, source.line))
        except Unfit as unfit:
            cause = f"{quoted(cell) if cell.strip() else 'the cell'} {unfit}."
            flaws.setdefault(len(values), []).append(Flaw(source.line, reader.name, cause, unfit.settings, field))
            values.append(None)
        except Unreadable as unreadable:
            stops.append(Stop(source, Unreadable(*(each._replace(field=field) for each in unreadable.flaws))))
            break
        except Undecided as doubt:
            stops.append(Stop(source, doubt))
            break
    return values


def _observe(reader: ColumnReader, cells: Sequence[str], sources: Sequence[Source]) -> None:
    seen = set()
    for cell, source in zip(cells, sources, strict=True):
        if reader.is_settled:
            return
        if cell not in seen and not isinstance(cell, Typed):
            seen.add(cell)
            reader.observe(cell, source.line)
