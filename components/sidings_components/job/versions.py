"""Which kept files overwrite each other's rows, and whether loading one again would double its own."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from sidings.api import KeptFile, Rejected
from sidings_components.job.fingerprints import short_hash
from sidings_components.job.mapping.checks import statements_of
from sidings_components.job.notes import Notes
from sidings_components.job.rules import Rules
from sidings_components.job.settings import JobSettings
from sidings_kit.databases import receipts
from sidings_kit.databases.connections import Database
from sidings_kit.databases.receipts import RECEIPTS, key_of

_c = RECEIPTS.c
_PAUSES = (0.05, 0.2, 0.5, 1.0)


def marks_of(rules: Rules) -> list[str]:
    return [f"{each.column}={each.from_}" for each in rules.fill if not each.pattern]


def identity_of(file: KeptFile | sa.Row[Any]) -> str:
    """The same for a kept file and for each of its receipts."""
    return short_hash([file.origin, file.name, file.sha256])


@dataclass(frozen=True)
class Version:
    """A kept file under today's settings."""

    file: KeptFile
    notes: Notes
    rules: Rules

    @classmethod
    def of(cls, file: KeptFile, settings: JobSettings) -> Version:
        """Raises `Rejected` if they do not load it."""
        notes, rules = (
            msgspec.convert(file.notes, Notes),
            settings.rules_for(PurePosixPath(file.name).name, file.origin),
        )
        if not rules.target:
            raise Rejected("It matches none of the job's files any more.")
        if lacking := set(rules.replace_by) - notes.parts.keys():
            raise Rejected(f"Its name had no part {min(lacking)}, which replace-by needs now.")
        return cls(file, notes, rules)

    @property
    def overwrites(self) -> bool:
        return self.rules.mode in ("upsert", "replace")

    @property
    def identity(self) -> list[str]:
        """What its versions have in common. Empty where statements may replace the rows of any name."""
        parts = [each for name in sorted(self.rules.replace_by) for each in (name, self.notes.parts[name])]
        return parts or ([] if self.rules.statement else [self.file.name])

    def why_it_would_double(self, dialect: str) -> str:
        """If it were loaded while its rows are there. Empty if it would not."""
        rules, notes = self.rules, self.notes
        if not self.overwrites:
            return (
                f"Its rows are in {notes.label}, and the job adds rows, so they would be there twice. "
                "If you have deleted the rows, delete their receipt too, and replay with --missing."
            )
        statements = statements_of(rules, dialect)
        cleared = {table.lower() for each in statements for table in each.deletes_from}
        cleared |= {rules.target.lower()} if rules.mode == "replace" and rules.table and rules.marks_of_file else set()
        for number, each in enumerate(statements, 1):
            for table in () if each.meets_existing_rows else each.adds_to:
                if table.lower() not in cleared:
                    return f"Statement {number} adds to {table}, and nothing deletes the rows that it added before."
        if rules.mode == "upsert":
            return ""
        if rules.target.lower() != notes.target.lower():
            return f"It was loaded under {notes.target}, so a load under {rules.target} would not replace its rows."
        if notes.replace_by and set(notes.replace_by) != set(rules.replace_by):
            return "replace-by has changed, so it could load beside another version of itself."
        if rules.table and not {f"{each.column}={each.from_}" for each in rules.marks_of_file} <= set(notes.marks):
            return "Its rows lack the filled columns by which replace finds them, so they would be there twice."
        return ""


class Group(NamedTuple):
    """Versions of which the last must win, in the order in which they were first loaded."""

    name: str
    versions: list[Version]


def grouped(versions: Iterable[Version]) -> list[Group]:
    """Any upsert may overwrite any other in its table. A replace meets only the files of its origin, or its folder."""
    groups: dict[str, list[Version]] = {}
    origin_of_folder: dict[str, str] = {}
    same_origin: dict[str, str] = {}
    for each in versions:
        origin = same_origin.get(each.file.origin, each.file.origin)
        if each.notes.folder:
            origin = same_origin[each.file.origin] = origin_of_folder.setdefault(each.notes.folder, origin)
        scope = [origin, *each.identity] if each.rules.mode == "replace" else []
        groups.setdefault(key_of(each.rules.target, str(each.overwrites), *scope), []).append(each)
    return [Group(*each) for each in groups.items()]


def later_receipts(database: Database, first: Version) -> Sequence[sa.Row[Any]]:
    """Of the files that were loaded since this one first was, and that may have overwritten it."""
    notes = first.notes
    since: datetime = notes.time.astimezone(UTC).replace(tzinfo=None)
    if database.engine.dialect.name == "mysql":
        since = since.replace(microsecond=0)
    query: sa.Select[Any] = sa.select(*_c["origin", "name", "sha256"])
    query = query.where(_c.target == notes.label, _c.received_utc >= since)
    if first.rules.mode == "replace":
        query = query.where((_c.origin == first.file.origin) | (_c.folder == (notes.folder or "none")))
        query = query.where(_c.file_key == key_of(notes.label, *first.identity)) if first.identity else query
    if database.lacks_file:
        return []
    with database.transaction(read_only=True) as connection:
        return connection.execute(query).all() if receipts.are_current(connection) else []


def first_not_kept(later: Sequence[sa.Row[Any]], kept: Callable[[], Collection[str]]) -> str:
    """Names the first of these that is not kept. A file is kept just after its commit, so this waits a little."""
    for pause in (0, *_PAUSES):
        time.sleep(pause)
        known = kept()
        if not (strangers := [each for each in later if identity_of(each) not in known]):
            return ""
    return f"{strangers[0].name} from {strangers[0].origin}"
