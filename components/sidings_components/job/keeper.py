"""Keeps the files that a job has loaded, and loads them again."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import msgspec

from sidings.api import (
    Attachment,
    Context,
    Exchange,
    Keeper,
    KeptFile,
    Match,
    Rejected,
    Replay,
    Step,
    crash_point,
    derived_id,
)
from sidings_components.job import reports
from sidings_components.job.history import Unconfirmed
from sidings_components.job.mapping.incoming import LINE
from sidings_components.job.notes import Notes
from sidings_components.job.orders import Order, Outcome, summary
from sidings_components.job.planning import Planner, versions_of
from sidings_components.job.rules import Reject, Rules
from sidings_components.job.settings import JobSettings
from sidings_components.job.versions import Version, first_not_kept, grouped, identity_of, later_receipts, marks_of
from sidings_kit.databases import receipts
from sidings_kit.databases.connections import Database
from sidings_kit.records.file import InputFile


def notes_on(order: Order, outcome: Outcome) -> Notes:
    rules, first = order.rules, order.first_load
    adds = rules.mode in (None, "insert")
    return Notes(
        order.now,
        outcome.receipt,
        rules.target,
        outcome.table,
        order.taken,
        order.folder,
        dict(order.parts),
        marks_of(rules),
        list(rules.replace_by),
        was_confirmed=order.again or bool(first and first.was_confirmed),
        only_new=order.only_new,
        rejected=outcome.rejected,
        bad_lines=list(outcome.bad_lines) if adds else [],
        ruled_lines=list(outcome.ruled_lines) if adds else [],
    )


class JobKeeper(Keeper):
    def __init__(
        self, settings: JobSettings, context: Context, database: Database, load: Callable[[Order], Outcome]
    ) -> None:
        self._settings, self._context, self._database, self._load = settings, context, database, load
        self.days = settings.archive_days

    def missing(self, ids: Sequence[str]) -> set[str]:
        return receipts.missing(self._database, ids)

    def find(self, file: KeptFile, text: str) -> Iterator[Match]:
        from sidings_components.job.finding import find

        return find(file, text, self._settings.rules_for(PurePosixPath(file.name).name, file.origin))

    def plan(self, chosen: Sequence[KeptFile]) -> list[Replay]:
        return Planner(self._settings, self._context, self._database).plan(chosen)

    def replay(self, exchange: Exchange, step: Step) -> None:
        arguments = exchange.message.json
        if not (found := self._context.kept_files(id=arguments["file"])):
            raise Rejected("The file to replay is no longer kept. Discard this.")
        version = Version.of(found[0], self._settings)
        if "after" in arguments:
            return self._catch_up(version, arguments["after"], arguments["known"], exchange, step)
        if arguments["mode"] != (version.rules.mode or "insert"):
            raise Rejected(f"The mode for {version.file.name} has changed. Discard this, and replay it anew.")
        # Rows that are added go under the receipt that is gone, so that two replays cannot both add them.
        receipt = exchange.id if version.overwrites else version.file.receipt
        return self._reload(version, receipt, arguments["is_there"], exchange, step)

    def _catch_up(self, first: Version, after: int, known: list[str], exchange: Exchange, step: Step) -> None:
        """Loads again what came during the replay, since the replay may have overwritten it."""
        while True:
            stranger = first_not_kept(
                later_receipts(self._database, first),
                lambda: {*known, *map(identity_of, self._context.kept_files(after=after))},  # noqa: B023
            )
            if stranger:
                raise Rejected(
                    f"The replay may have overwritten {stranger}, which was loaded meanwhile and is not kept. "
                    "Load that again, and discard this."
                )
            newer = self._context.kept_files(after=after)
            _, *following = grouped([first, *versions_of(newer, self._settings)])[0].versions
            if not following:
                return
            for each in following:
                self._reload(each, derived_id(exchange.id, each.file.id), True, exchange, step)
            after, known = newer[-1].position, [*known, *map(identity_of, newer)]

    def _reload(self, version: Version, receipt: str, is_there: bool, exchange: Exchange, step: Step) -> None:
        file, notes = version.file, version.notes
        if is_there and (refusal := version.why_it_would_double(self._database.engine.dialect.name)):
            raise Rejected(f"{file.name} cannot be replayed. {refusal}")
        copy, rules = self._checked_copy(file), _rejecting_as_before(version)
        order = Order(
            receipt,
            InputFile(file.name, file.size, file.sha256, copy.open, file.origin, lambda _: step.progress()),
            rules,
            again=is_there or exchange.confirmed,
            rejects=reports.path_for(rules, receipt, file.name),
            only_new=not version.overwrites and not exchange.confirmed and (notes.only_new or exchange.only_new),
            now=notes.time,
            taken=notes.taken,
            folder=notes.folder,
            is_marked_whole=True,
            parts=notes.parts,
            first_load=notes,
        )
        try:
            with crash_point("the load of a replayed file"):
                outcome = self._load(order)
        except Unconfirmed as held:
            if held.concern.kind != "same" or not (other := held.concern.earlier):
                raise
            notes = msgspec.structs.replace(notes, receipt=other.id, is_repeat=True)
            step.note(f"Not replayed: the rows of {file.name} are there, from {other.name}.")
        else:
            renewed = notes_on(order, outcome)
            # A load that was done before a crash tells only its counts.
            is_told = outcome.bad_lines or outcome.ruled_lines
            lines = {} if is_told else {"bad_lines": notes.bad_lines, "ruled_lines": notes.ruled_lines}
            notes = msgspec.structs.replace(renewed, **lines)
            step.note(f"Replayed: {summary(outcome, order)}", warn=bool(outcome.rejected))
        step.renew_file(file, notes.receipt, notes)

    def _checked_copy(self, file: KeptFile) -> Attachment:
        """A load reads its file more than once, and one in the archive could change meanwhile."""
        try:
            with file.open() as stream:
                copy = self._context.attach(file.name, stream)
        except (OSError, EOFError, zlib.error, Rejected) as error:
            raise Rejected(f"{file.name} cannot be replayed. {error}") from None
        if copy.sha256 != file.sha256:
            raise Rejected(f"{file.name} cannot be replayed: its copy has been changed since it was loaded.")
        return copy


def _rejecting_as_before(version: Version) -> Rules:
    rules, lines = version.rules, version.notes.ruled_lines
    if version.overwrites or not lines:
        return rules
    as_before = Reject(where=f"{LINE} IN ({', '.join(map(str, lines))})", because=reports.REJECTED_BEFORE)
    return replace(rules, reject=(*rules.reject, as_before))
