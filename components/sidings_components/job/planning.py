"""Decides what a replay loads, and in which order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

import sqlalchemy as sa

from sidings.api import Context, KeptFile, Rejected, Replay
from sidings_components.job.rules import Rules
from sidings_components.job.settings import JobSettings
from sidings_components.job.tables import NoTable, Table, find_table
from sidings_components.job.versions import Group, Version, first_not_kept, grouped, identity_of, later_receipts
from sidings_kit.databases import receipts
from sidings_kit.databases.connections import Database
from sidings_kit.records.matching import find_column


def versions_of(files: Sequence[KeptFile], settings: JobSettings) -> Iterator[Version]:
    """Of those that today's settings load."""
    for file in files:
        with suppress(Rejected):
            version = Version.of(file, settings)
            if not version.notes.is_repeat:
                yield version


class Planner:
    def __init__(self, settings: JobSettings, context: Context, database: Database) -> None:
        self._settings, self._context, self._database = settings, context, database
        self._last_position = 0
        self._misses: dict[Rules, str] = {}

    def plan(self, chosen: Sequence[KeptFile]) -> list[Replay]:
        kept, wanted = self._context.kept_files(), {each.id for each in chosen}
        self._last_position = kept[-1].position if kept else 0
        loads, closings = list(self._unloadable(chosen)), []
        for name, versions in grouped(versions_of(kept, self._settings)):
            places = [at for at, each in enumerate(versions) if each.file.id in wanted]
            if places and versions[0].overwrites:
                group = Group(name, versions[places[0] :])
                known = {identity_of(each.file) for each in versions}
                loads += self._loads(group, wanted, self._not_kept(group, known))
                closings.append(self._closing(group, known))
            elif places:
                loads += self._loads(Group(name, [versions[at] for at in places]), wanted)
        return [*_in_first_order(loads), *closings]

    def _unloadable(self, chosen: Sequence[KeptFile]) -> Iterator[Replay]:
        for file in chosen:
            try:
                Version.of(file, self._settings)
            except Rejected as error:
                yield Replay(file, str(error), is_refused=True)

    def _loads(self, group: Group, wanted: set[str], refusal_of_first: str = "") -> Iterator[Replay]:
        ids = [id for each in group.versions for id in (each.file.id, each.file.receipt)]
        gone = receipts.missing(self._database, ids)
        for each in group.versions:
            file = each.file
            is_there = not gone >= {file.id, file.receipt}
            refusal = each.why_it_would_double(self._database.engine.dialect.name) if is_there else ""
            refusal = refusal or (self._why_upserts_miss(each.rules) if is_there else "")
            refusal = refusal or _why_unreadable(file) or (refusal_of_first if each is group.versions[0] else "")
            if file.receipt in gone:
                why = "Its receipt is gone."
            else:
                why = "It was asked for." if file.id in wanted else "It came later, and must still win."
            arguments = {"file": file.id, "mode": each.rules.mode or "insert", "is_there": is_there}
            yield Replay(file, refusal or why, group.name, arguments, each.overwrites, bool(refusal))

    def _why_upserts_miss(self, rules: Rules) -> str:
        """An upsert adds a row again if it cannot match the one that it added before."""
        if rules.mode != "upsert" or not rules.table:
            return ""
        if rules not in self._misses:
            try:
                self._misses[rules] = _unmatched_key(self._database, find_table(self._database, rules, False), rules)
            except NoTable as error:
                self._misses[rules] = str(error)
        return self._misses[rules]

    def _not_kept(self, group: Group, known: set[str]) -> str:
        def kept() -> set[str]:
            return known | set(map(identity_of, self._context.kept_files(after=self._last_position)))

        later = first_not_kept(later_receipts(self._database, group.versions[0]), kept)
        return later and f"It could overwrite {later}, which was loaded later and is not kept, so it cannot follow."

    def _closing(self, group: Group, known: set[str]) -> Replay:
        """Files may load while the replay runs, and those must win too."""
        arguments = {"file": group.versions[0].file.id, "after": self._last_position, "known": sorted(known)}
        return Replay(group.versions[-1].file, "", group.name, arguments, strict=True)


def _unmatched_key(database: Database, table: Table, rules: Rules) -> str:
    columns = table.columns(rules)
    key = [found for each in rules.key or table.primary_key if (found := find_column(columns, each))]
    if any(each.from_ == "receipt" and find_column(key, each.column) for each in rules.fill):
        return f"The key of {table.label} holds the receipt, so an upsert would add its rows again."
    for column in (each for each in key if each.nullable):
        rows = sa.select(1).select_from(sa.table(table.name, schema=table.schema))
        with database.transaction(read_only=True) as connection:
            if connection.scalar(rows.where(sa.column(column.name).is_(None)).limit(1)):
                return f"{table.label} has rows whose key {column.name} is NULL, which an upsert would add again."
    return ""


def _why_unreadable(file: KeptFile) -> str:
    try:
        file.open().close()
    except Rejected as error:
        return str(error)
    return ""


def _in_first_order(loads: Sequence[Replay]) -> list[Replay]:
    """That in which they loaded. Files that add rows load side by side, so those go as they were taken."""
    ordered = sorted(loads, key=lambda each: each.file.position)
    adding = [each for each in ordered if not each.strict and each.file.notes.get("taken")]
    as_taken = iter(sorted(adding, key=lambda each: each.file.notes["taken"]))
    return [next(as_taken) if not each.strict and each.file.notes.get("taken") else each for each in ordered]
