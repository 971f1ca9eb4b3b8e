"""Writes many changes with a handful of statements, in the open transaction."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby

import msgspec

from sidings.api import JournalEntry
from sidings.exchange.exchange import derived_id, new_id
from sidings.store.audit import AuditEntry
from sidings.store.blobs import Blobs
from sidings.store.changes import Change, Entry, Outgoing, Setback, Stored
from sidings.store.database import Database
from sidings.store.kept_files import write_kept_files
from sidings.store.search import search_text, searchable

Claimants = Mapping[str, str | None]
"""For each channel whose new exchanges this node takes at once. A node that is alone has no claimant."""


def state_holder(owner: str, key: bytes) -> str:
    """The name under which a state entry refers to its blobs."""
    return derived_id(owner, key.hex())


class Writer:
    def __init__(self, database: Database, blobs: Blobs) -> None:
        self._database, self._blobs = database, blobs

    def write(self, changes: Sequence[Change], now: float, claimants: Claimants) -> dict[str, list[Stored]]:
        self._mark_repeats([change for change in changes if change.key], now)
        fresh = [change for change in changes if not change.repeat]
        done = [change.done for change in changes if change.done]
        self._delete([(each.position,) for each in done])
        self._blobs.release([each.blob_holder for each in done])
        for change in changes:
            if change.setback:
                self._set_back(change.setback, now)
            for id, why in change.superseded:
                self._add_to_journal(self._supersede(id, why, now))
        taken = self._insert([send for change in fresh for send in change.sends], now, claimants)
        self._put_state(
            {(each.owner, key): entry for each in changes if each.state for key, entry in each.state.items()}
        )
        self._keep_outcomes(
            {key: entry for each in fresh if each.outcomes for key, entry in each.outcomes.items()}, now
        )
        self.set_facts({name: value for each in changes if each.facts for name, value in each.facts.items()})
        if keepings := [keeping for change in changes for keeping in change.keepings]:
            write_kept_files(self._database, self._blobs, keepings, now)
        self._add_to_journal([entry for change in changes for entry in change.journal])
        self._add_to_audit([entry for change in changes for entry in change.audit])
        return taken

    def set_facts(self, facts: dict[str, object]) -> None:
        self._database.execute_rows("DELETE FROM sidings_facts WHERE name IN ({rows})", "text", list(zip(facts)))
        kept = [(name, msgspec.json.encode(value).decode()) for name, value in facts.items() if value is not None]
        self._database.execute_rows("INSERT INTO sidings_facts (name, value) {rows}", "text text", kept)

    def _mark_repeats(self, keyed: Sequence[Change], now: float) -> None:
        statement = "INSERT INTO sidings_accepted (key, time) {rows} ON CONFLICT DO NOTHING RETURNING key"
        rows = [(each.key, now) for each in keyed]
        fresh = {key for (key,) in self._database.execute_rows(statement, "text float8", rows)}
        for change in keyed:
            change.repeat = change.key not in fresh and not change.is_new
            fresh.discard(change.key)
            if change.repeat:
                change.journal = [entry._replace(outcome="dropped as a repeat") for entry in change.journal[:1]]

    def _delete(self, positions: list[tuple[int]]) -> None:
        # PostgreSQL goes by the index for certain only with the first form.
        among = "= ANY(ARRAY({rows}))" if self._database.shared else "IN ({rows})"
        self._database.execute_rows(f"DELETE FROM sidings_exchanges WHERE position {among}", "int8", positions)

    def _set_back(self, setback: Setback, now: float) -> None:
        found = self._database.execute(
            """UPDATE sidings_exchanges SET crashes = 0, attempts = ?, reason = ?, place = ?
               WHERE position = ? RETURNING body""",
            *(setback.attempts, setback.reason, setback.place, setback.position),
        )
        for (body,) in found if setback.held else ():
            text = search_text(body, setback.place, setback.reason, setback.details)
            self._database.execute(
                """UPDATE sidings_exchanges SET held_at = ?, blocks = ?, needs_confirmation = ?, details = ?,
                   search_text = ?, claimant = NULL WHERE position = ?""",
                *(now, setback.blocks, setback.needs_confirmation, setback.details, text, setback.position),
            )

    def _supersede(self, id: str, why: str, now: float) -> list[JournalEntry]:
        statement = (
            "DELETE FROM sidings_exchanges WHERE held_at IS NOT NULL AND id = ? RETURNING flow, place, blob_holder"
        )
        gone = self._database.execute(statement, id)
        self._blobs.release([holder for _, _, holder in gone])
        return [JournalEntry(now, flow, id, "", place, "discarded", why) for flow, place, _ in gone]

    def _insert(self, sends: Sequence[Outgoing], now: float, claimants: Claimants) -> dict[str, list[Stored]]:
        for send in sends:
            send.blob_holder = new_id() if send.blobs else None
        taken, claimant = defaultdict(list), claimants.get
        # In runs, since positions must follow the order of sending.
        for is_held, group in groupby(sends, lambda send: send.reason is not None):
            run = list(group)
            if is_held:
                self._insert_held(run, now)
                continue
            last = self._database.append_rows(
                "INSERT INTO sidings_exchanges (stored_at, id, flow, channel, order_key, blob_holder, body, claimant) "
                "{rows}",
                "float8 text text text text text bytea text",
                [(now, x.id, x.flow, x.channel, x.order_key, x.blob_holder, x.body, claimant(x.channel)) for x in run],
            )
            for position, each in enumerate(run, last + 1 - len(run)):
                if each.channel in claimants:
                    taken[each.channel].append(Stored(position, each.order_key, now, 0, 0, each.blob_holder, each.body))
        self._blobs.refer([(send.blob_holder, send.blobs) for send in sends if send.blob_holder])
        return taken

    def _insert_held(self, sends: Sequence[Outgoing], now: float) -> None:
        self._database.execute_rows(
            """INSERT INTO sidings_exchanges (stored_at, id, flow, channel, order_key, blob_holder, body,
               held_at, reason, place, blocks, search_text) {rows}""",
            "float8 text text text text text bytea float8 text text bool text",
            [
                (
                    *(now, each.id, each.flow, each.channel, each.order_key, each.blob_holder, each.body),
                    *(now, each.reason, each.place, each.blocks, search_text(each.body, each.place, each.reason or "")),
                )
                for each in sends
            ],
        )

    def _put_state(self, state: dict[tuple[str, bytes], Entry | None]) -> None:
        gone = [place for place, entry in state.items() if entry is None]
        self._database.execute_rows("DELETE FROM sidings_state WHERE (owner, key) IN ({rows})", "text bytea", gone)
        self._database.execute_rows(
            """INSERT INTO sidings_state (owner, key, due, value) {rows}
               ON CONFLICT (owner, key) DO UPDATE SET due = excluded.due, value = excluded.value""",
            "text bytea float8 bytea",
            [(*place, entry.due, entry.value) for place, entry in state.items() if entry],
        )
        holders = {state_holder(*place): entry for place, entry in state.items()}
        self._blobs.release(list(holders))
        self._blobs.refer([(holder, entry.blobs) for holder, entry in holders.items() if entry])

    def _keep_outcomes(self, outcomes: dict[str, Entry], now: float) -> None:
        self._database.execute_rows(
            """INSERT INTO sidings_accepted (key, time, outcome) {rows}
               ON CONFLICT (key) DO UPDATE SET outcome = excluded.outcome""",
            "text float8 bytea",
            [(key, now, entry.value) for key, entry in outcomes.items()],
        )
        self._blobs.refer([(key, entry.blobs) for key, entry in outcomes.items()])

    def _add_to_journal(self, entries: Sequence[JournalEntry]) -> None:
        columns = "time, flow, exchange, cause, place, outcome, summary, seconds"
        types = "float8 text text text text text text float8"
        # Most entries have no subject, and an empty column costs as much to send as any.
        for has_subject, run in groupby(entries, lambda entry: entry.subject is not None):
            if has_subject:
                self._database.execute_rows(
                    f"INSERT INTO sidings_journal ({columns}, subject, origin, taken_in, search_text) {{rows}}",
                    f"{types} text text float8 text",
                    [(*entry, searchable(entry.subject, entry.origin)) for entry in run],
                )
            else:
                statement = f"INSERT INTO sidings_journal ({columns}) {{rows}}"
                self._database.execute_rows(statement, types, [entry[:8] for entry in run])

    def _add_to_audit(self, entries: Sequence[AuditEntry]) -> None:
        self._database.execute_rows(
            "INSERT INTO sidings_audit (time, user_name, action, about, detail, flow, exchange, search_text) {rows}",
            "float8 text text text text text text text",
            [entry.as_row() for entry in entries],
        )
