"""One record's dealings with the router's blackboard."""

from __future__ import annotations

from dataclasses import dataclass

import msgspec

from sidings.api import JSON, Context, Exchange, Message, Output, Pattern, Rejected, Step
from sidings_components.smila.blackboard import (
    FETCH,
    OUTPUT,
    RELEASE,
    SAVE,
    TICKET,
    VERSION,
    Changes,
    Release,
)
from sidings_components.smila.records.messages import read_records, write_records
from sidings_components.smila.records.record import ID, Record
from sidings_components.smila.tasks import LoadedRecord

HOW_TO_WIRE = f"Add a <consumes> of the router's service, with <s:output>{OUTPUT}</s:output>, to the listener's unit."


@dataclass
class BlackboardVisit:
    context: Context
    exchange: Exchange
    step: Step
    initially_set: bool
    _ticket: str = ""

    @property
    def _router(self) -> Output | None:
        return self.context.output(OUTPUT)

    def load(self, record: Record) -> LoadedRecord:
        headers = self.exchange.message.properties
        version, self._ticket = str(headers.get(VERSION) or ""), str(headers.get(TICKET) or "")
        if self.initially_set:
            return LoadedRecord(record, version or self.exchange.id, version or None)
        if version and not self._ticket:
            return LoadedRecord(record, version, version, is_stored=True)
        if self._router is None:
            if self._ticket:
                raise Rejected(f"The rest of this record is on the router's blackboard. {HOW_TO_WIRE}")
            return LoadedRecord(record, self.exchange.id)

        request = write_records([Record({ID: record.id})]).with_properties({TICKET: self._ticket})
        stored = self.step.call(self._router, request, operation=FETCH, pattern=Pattern.IN_OPTIONAL_OUT).result()
        found = stored.properties if stored else {}
        merged = record.merged_over(read_records(stored)[0]) if stored else record
        if not self._ticket:
            return LoadedRecord(merged, self.exchange.id, found.get(VERSION, ""))
        if not (TICKET in found or found.get(VERSION) == version or self.exchange.confirmed):
            raise Rejected(
                "The blackboard no longer has the rest of this record as it was sent. "
                "Retry this message by its id to go on with what the blackboard has now.",
                needs_confirmation=True,
            )
        return LoadedRecord(merged, version, version, is_stored=True)

    def commit(self, changes: Changes) -> None:
        """What changes the blackboard commits there, together with the sends."""
        if self._router is None:
            if changes.tickets:
                raise Rejected(f"A Send leaves part of this record out, and no blackboard keeps it. {HOW_TO_WIRE}")
            changes.send(self.step)
            return
        release = Release(self._ticket, self.exchange.id if changes.touch_blackboard else "")
        if changes.touch_blackboard:
            request = changes.to_message(self.context.store_id)
            self.step.call(self._router, request, operation=SAVE, pattern=Pattern.ROBUST_IN_ONLY).result()
        else:
            changes.send(self.step)
        if release != Release():
            message = Message(msgspec.json.encode(release), JSON)
            self.step.send(self._router.address, message, operation=RELEASE, order_key="")
