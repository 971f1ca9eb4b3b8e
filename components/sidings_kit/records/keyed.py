"""What JSON and XML share: each record names its own fields, so the records together make the header."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from sidings_kit.records.batches import BadRow, Source
from sidings_kit.records.delimited.layout import LayoutFinder
from sidings_kit.records.faults import Flaw, Unreadable, quoted
from sidings_kit.records.scanning import BATCH_CHARACTERS, BATCH_ROWS, Checked, Content, Rows, Scanner
from sidings_kit.records.values.typed import screened

if TYPE_CHECKING:
    from sidings_kit.records.arrow import FastPath

SAMPLE_RECORDS = 1000
NAME_LIMIT = 2000


class Record(NamedTuple):
    line: int
    text: str
    fields: dict[str, str]
    """A nested field is named by its path, as `customer.id`. One that has no value is empty."""
    fault: str = ""


class KeyedScanner(Scanner):
    is_typed = True

    def __init__(self, content: Content, finder: LayoutFinder) -> None:
        super().__init__(content, finder)
        self.prepare()
        self.cell_types: dict[str, set[type]] = {}
        """By name: the classes of the values that were seen while the names were gathered."""
        # Records often leave out what has no value, so a name may come late.
        if self.matcher.is_open or not self._match(SAMPLE_RECORDS):
            self._match(None)

    def prepare(self) -> None:
        """Comes before the first call of `records`."""

    def records(self) -> Generator[Record]:
        raise NotImplementedError

    def scan(self, fast: FastPath | None) -> Generator[Rows | Checked]:
        with closing(self.records()) as records:
            yield from self.rows_of(records)

    def rows_of(self, records: Iterable[Record]) -> Iterator[Rows]:
        rows, size, line = Rows([], []), 0, 0
        known, (field_limit, _) = set(self.names), self.rules.limits
        try:
            for number, record in enumerate(records, 1):
                # Many records may share a line, and each needs a number of its own.
                shares_line, line = record.line <= line, max(record.line, line + 1)
                cells = [record.fields.get(each, "") for each in self.names]
                if len(record.text) > field_limit or "\\u" in record.text:
                    cells = [screened(each, field_limit) for each in cells]
                source = Source(line, record.text, cells, (record.line, number) if shares_line else None)
                if cause := record.fault or (not known.issuperset(record.fields) and self._stranger(record, known)):
                    rows.bad.append(BadRow(source, [Flaw(line, "", cause)]))
                else:
                    rows.sources.append(source)
                size += len(record.text)
                if number % BATCH_ROWS == 0 or size > BATCH_CHARACTERS:
                    yield rows
                    rows, size = Rows([], []), 0
        except Unreadable as unreadable:
            rows = rows._replace(ending=unreadable)
        yield rows

    def located(self, flaw: Flaw, source: Source) -> Flaw:
        if not source.record:
            return flaw
        line, number = source.record
        return flaw._replace(line=line, place=f"line {line}, record {number}")

    def stays_whole(self, name: str) -> bool:
        """Whether a nested object is one value, and not a field for each of its members."""
        return self.matcher.is_open or self.matcher.speaks_of(name)

    def _stranger(self, record: Record, known: set[str]) -> str:
        for name, value in record.fields.items():
            if value and name not in known and not self.matcher.ignores(name):
                if self.matcher.speaks_of(name):
                    return f"{quoted(name)} is in none of the first {SAMPLE_RECORDS:,} records. Add it to the first."
                return f"{quoted(name)} is not a column of {self.matcher.table}. Use the setting rename or ignore."
        return ""

    def _match(self, count: int | None) -> bool:
        """False if more records than `count` must be looked at."""
        seen, line, fault = 0, None, None
        with closing(self.records()) as records:
            for record in islice(records, count):
                seen += 1
                if record.fault:
                    fault = fault or Flaw(record.line, "", record.fault)
                else:
                    line = line or record.line
                    self._note_names(record)
        if not line:
            if fault:
                raise Unreadable(fault)
            return True
        types = self.cell_types
        parents = {name[:at] for name in types for at, mark in enumerate(name) if mark == "."}
        self.names = [name for name in types if types[name] or name not in parents]
        try:
            self.columns = self.matcher.match(self.names, line)
        except Unreadable as unreadable:
            if seen == count and all(each.column for each in unreadable.flaws):
                return False
            raise self._with_hint(unreadable) from None
        return True

    def _note_names(self, record: Record) -> None:
        for name, value in record.fields.items():
            if name in self.cell_types or self.matcher.places or not self.matcher.ignores(name):
                self.cell_types.setdefault(name, set()).update([type(value)] if value else ())
        if len(self.cell_types) > NAME_LIMIT:
            raise Unreadable(Flaw(record.line, "", f"the records have more than {NAME_LIMIT:,} names of fields."))

    def _with_hint(self, unreadable: Unreadable) -> Unreadable:
        if self.matcher.known_names(self.names):
            return unreadable
        cause = (
            f"no field of the records names a column of {self.matcher.table}"
            f"{'. They have ' if self.names else ''}{', '.join(map(quoted, self.names[:5]))}. "
            "If the records lie deeper, give their path in the setting record. Else use the setting rename."
        )
        return Unreadable(Flaw(unreadable.flaws[0].line, "", cause, ["record", "rename"]))


def too_long(line: int, limit: int) -> Unreadable:
    cause = (
        f"the record is longer than {limit} bytes. If the records lie deeper, give their path in the setting record. "
        "Else raise row-limit."
    )
    return Unreadable(Flaw(line, "", cause, ["record", "row-limit"]))
