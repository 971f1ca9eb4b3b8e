"""A request to load a file, and what it came to."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from sidings_components.job.notes import Notes
from sidings_components.job.rules import Rules
from sidings_kit.records.faults import Flaw, counted
from sidings_kit.records.file import InputFile


@dataclass(frozen=True)
class Order:
    id: str
    file: InputFile
    rules: Rules
    again: bool = False
    """An operator has let it through, whatever came before it."""
    rejects: Path | None = None
    """With this file for the bad rows, the good ones load."""
    dry_run: bool = False
    only_new: bool = False
    """Leaves out the rows at its start that an earlier file brought."""
    may_create: bool = True
    """Its table, if that is missing and the rules declare its columns."""
    now: datetime = field(default_factory=lambda: datetime.now(UTC))
    taken: int | None = None
    """Its place in the order in which files were taken, if it came from a folder."""
    folder: str = ""
    """Names that folder, if the origin is only the name of the node that happened to take it."""
    is_marked_whole: bool = False
    held_namesakes: Callable[[], Sequence[str]] = list
    """Gives the ids of the earlier files of its name and origin that are held."""
    parts: Mapping[str, str] = field(default_factory=dict)
    """Those of the file's name."""
    first_load: Notes | None = None
    """If this is a replay."""

    @property
    def identity(self) -> list[str]:
        """What files of one origin have in common if they are versions of each other."""
        parts = [each for name in sorted(self.rules.replace_by) for each in (name, self.parameters[name])]
        return parts or [self.file.name]

    @property
    def parameters(self) -> dict[str, str]:
        """What the job's SQL may use."""
        return {**self.parts, "file_name": self.file.name, "origin": self.file.origin, "receipt": self.id}


@dataclass(frozen=True)
class Outcome:
    """Each line of the file is counted once. A row counts as one line, even if a field of it has line breaks."""

    table: str
    loaded: int
    rejected: int = 0
    skipped: int = 0
    """Titles, empty lines, those that `skip` matches, and rows that were loaded before or that a trigger dropped."""
    header: int = 0
    replaced: int = 0
    """Rows of earlier files that were deleted."""
    encoding: str = ""
    """If it was detected, and is not Unicode."""
    flaws: Sequence[Flaw] = ()
    notices: Sequence[str] = ()
    statements: Sequence[int] = ()
    """How many rows each changed."""
    receipt: str = ""
    bad_lines: Sequence[int] = ()
    """Those that the reader or the database rejected."""
    ruled_lines: Sequence[int] = ()

    @property
    def lines(self) -> int:
        return self.header + self.skipped + self.loaded + self.rejected


def summary(outcome: Outcome, order: Order) -> str:
    """One line, which begins with the count of rows."""
    verb = "would be loaded" if order.dry_run else "loaded"
    way = "into" if order.rules.table else "by"
    text = f"{counted(outcome.loaded, 'row')} {verb} from {order.file.name} {way} {outcome.table}"
    if outcome.encoding:
        text += f", read as {outcome.encoding}"
    if outcome.replaced:
        text += f", in place of {outcome.replaced:,}"
    if outcome.skipped:
        text += f"; {counted(outcome.skipped, 'line')} skipped"
    if outcome.rejected:
        text += f"; {outcome.rejected:,} rejected" + ("" if order.dry_run else f", in {order.rejects}")
    changes = [f"statement {at} changed {counted(rows, 'row')}" for at, rows in enumerate(outcome.statements, 1)]
    return f"{'; '.join([text, *changes])}."
