"""What is wrong with a file, and where."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import NamedTuple

from sidings.api import Rejected

FAULT_LIMIT = 100
_SHOWN_CHARACTERS = 60


Span = tuple[tuple[int, int], tuple[int, int]]
"""The line, from 1, and the offset in it, of a cell's start and of its end."""


class Flaw(NamedTuple):
    line: int | None
    """Where the row begins."""
    column: str
    cause: str
    settings: Sequence[str] = ()
    """Those that could cure it."""
    field: int | None = None
    """Counted from 1."""
    span: Span | None = None
    member: str = ""
    """Which file of a zip."""
    place: str = ""
    """Said in place of the line, as a sheet and a cell are."""

    def describe(self, file: str) -> str:
        place = self.place or (self.line and f"line {self.line}")
        where = [file, self.member and _printable(self.member), place, self.column and f"column {self.column}"]
        return f"{', '.join(each for each in where if each)}: {self.cause}"


class Unreadable(Exception):
    """No row of this file can be trusted, so it is refused even by a job that loads good rows."""

    def __init__(self, *flaws: Flaw, encoding: str | None = None) -> None:
        super().__init__(flaws)
        self.flaws = flaws
        self.encoding = encoding
        """The one that the file was read in, or seems to have."""


class NoHeader(Unreadable):
    """As in the rest of a file whose first part was taken too soon."""


class Refused(Rejected):
    def __init__(
        self, file: str, flaws: Sequence[Flaw], encoding: str | None = None, outcome: str = "Nothing was loaded."
    ) -> None:
        self.flaws = sorted(flaws, key=lambda flaw: (flaw.member, flaw.line or 0))[:FAULT_LIMIT]
        lines = [flaw.describe(file) for flaw in self.flaws]
        if len(lines) == FAULT_LIMIT:
            lines.append(f"These are the first {FAULT_LIMIT} faults.")
        reason = "\n".join(lines) + ("\n" if len(lines) > 1 else " ") + outcome
        super().__init__(reason, details={"faults": [each._asdict() for each in self.flaws], "encoding": encoding})


def quoted(text: str) -> str:
    """A cell as a message shows it: short, and with nothing that a terminal would obey."""
    shown = text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…"
    return f'"{_printable(shown)}"'


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
