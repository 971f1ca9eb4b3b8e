"""Checked rows on their way to a database."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from sidings_kit.records.faults import Flaw
from sidings_kit.records.values.kinds import Kind

ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"}
NULL = "\\N"


class Batch(Protocol):
    def __len__(self) -> int: ...

    def tab_separated(self) -> bytes:
        """The text that PostgreSQL's COPY and MySQL's LOAD DATA both read."""

    def values(self, column: int, kind: Kind | None = None, null: Any = None) -> list[Any]:
        """One column as canonical text or, with a `kind`, as Python's own values."""

    def part(self, start: int, end: int) -> Batch: ...

    def comparable(self, columns: Sequence[int], numbers: Collection[int]) -> bytes:
        """These columns in this order, tab-separated. Among `numbers`, 4.90 is 4.9, and inside a field, CRLF is LF."""


class Source(NamedTuple):
    """A row as the file had it."""

    line: int
    text: str
    cells: Sequence[str] = ()
    record: Any = None
    """Whatever else the format needs to write it again, or to say where it is."""


class BadRow(NamedTuple):
    source: Source
    flaws: Sequence[Flaw]


@dataclass(frozen=True)
class ListBatch:
    columns: Sequence[Sequence[str | None]]
    sources: Sequence[Source]

    def __len__(self) -> int:
        return len(self.sources)

    def part(self, start: int, end: int) -> ListBatch:
        return ListBatch([each[start:end] for each in self.columns], self.sources[start:end])

    def comparable(self, columns: Sequence[int], numbers: Collection[int]) -> bytes:
        chosen = [_trimmed(self.columns[each]) if each in numbers else self.columns[each] for each in columns]
        return with_plain_line_ends(_tab_separated(chosen))

    def tab_separated(self) -> bytes:
        return _tab_separated(self.columns)

    def values(self, column: int, kind: Kind | None = None, null: Any = None) -> list[Any]:
        return python_values(self.columns[column], kind, null)


def python_values(texts: Sequence[str | None], kind: Kind | None, null: Any) -> list[Any]:
    if kind is None:
        return [null if each is None else each for each in texts]
    return [null if each is None else kind.to_python(each) for each in texts]


def with_plain_line_ends(tab_separated: bytes) -> bytes:
    """A change of a file's line ends reaches those inside a field too, which are escaped here."""
    return tab_separated.replace(b"\\r\\n", b"\\n")


def _trimmed(numbers: Sequence[str | None]) -> list[str | None]:
    return [each.rstrip("0").rstrip(".") if each and "." in each else each for each in numbers]


def _tab_separated(columns: Sequence[Sequence[str | None]]) -> bytes:
    return "\n".join([*map("\t".join, zip(*map(_escaped, columns), strict=True)), ""]).encode()


def _escaped(column: Sequence[str | None]) -> list[str]:
    together = "".join(filter(None, column))
    for special, escape in ESCAPES.items():
        if special in together:
            column = [each and each.replace(special, escape) for each in column]
    return [NULL if each is None else each for each in column]
