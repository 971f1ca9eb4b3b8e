"""How messages from outside become stored exchanges."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from sidings.api import Exchange, Message, Offer, Output, Pattern, derived_id
from sidings.bus.bus import Bus
from sidings.bus.journal import REASON_LIMIT, SUMMARY_LIMIT, fit_to_show, journal_entry
from sidings.bus.step import order_for_queue
from sidings.exchange.address import QUEUES
from sidings.exchange.exchange import flow_for, new_id
from sidings.store.audit import AuditEntry
from sidings.store.changes import Change, Outgoing
from sidings.store.codec import storable


def first_exchange(id: str, offer: Offer, output: Output, node_name: str) -> Exchange:
    message = offer.message.with_properties(dict(output.properties)) if output.properties else offer.message
    return Exchange(
        id,
        output.address,
        message,
        offer.operation or output.operation,
        output.pattern or Pattern.IN_ONLY,
        *flow_for(message),
        origin=offer.origin or node_name,
        order_key=order_for_queue(output.address) if output.address.service == QUEUES else offer.order_key,
    )


def first_call(
    message: Message, operation: str, pattern: Pattern | None, output: Output, origin: str, key: str = ""
) -> Exchange:
    """The id follows from the key, so that a receipt in a database catches a repeat too."""
    message = message.with_properties(dict(output.properties)) if output.properties else message
    pattern = pattern or output.pattern or Pattern.IN_OUT
    return Exchange(
        key or new_id(),
        output.address,
        message,
        operation or output.operation,
        pattern,
        *flow_for(message),
        origin,
        key=key,
    )


def accept(
    bus: Bus,
    place: str,
    node_name: str,
    offers: Sequence[tuple[Offer, Output]],
    epoch: int | None = None,
    facts: dict[str, Any] | None = None,
    audit: AuditEntry | None = None,
) -> list[str | None]:
    """An operator's `audit` entry is written for each of them."""
    now, changes = bus.clock.time(), []
    for offer, output in offers:
        # Taken from the key, so that a receipt still catches a repeat whose key has been pruned.
        id = new_id() if offer.is_new or not offer.key else derived_id(bus.store.id, offer.key)
        exchange = first_exchange(id, offer, output, node_name)
        if bus.services.site:
            exchange = replace(exchange, site=bus.services.site)
        subject = storable(offer.subject)[:SUMMARY_LIMIT]
        entry = journal_entry(now, exchange, place, "accepted", subject)
        journal = [
            entry._replace(subject=subject, origin=storable(exchange.origin), taken_in=now) if subject else entry
        ]
        reason = fit_to_show(offer.refusal, REASON_LIMIT)
        if reason:
            journal.append(journal_entry(now, exchange, place, "held", reason))
        outgoing = Outgoing.of(exchange, reason or None, place if reason else None)
        key = derived_id(offer.key) if offer.key else None
        changes.append(Change(sends=[outgoing], journal=journal, key=key, is_new=offer.is_new))
        if audit:
            changes[-1].audit = (audit._replace(time=now, flow=exchange.flow, exchange=id),)
    bus.commit([*changes, Change(facts=facts)] if facts else changes, epoch)
    return [None if change.repeat else change.sends[0].id for change in changes]
