"""Turns what the broker delivers into stored exchanges, trusting nothing in it but the broker's word on the user."""

from __future__ import annotations

import io
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from sidings.api import BYTES, JSON, Address, Exchange, Message, Outage, Rejected, derived_id
from sidings.bus.bus import Bus
from sidings.bus.calls import from_answer
from sidings.bus.journal import REASON_LIMIT, SUMMARY_LIMIT, fit_to_show, journal_entry
from sidings.bus.step import answer_to
from sidings.descriptors.ports import SUBJECT
from sidings.exchange.exchange import ReplyTo, flow_for
from sidings.link.concatenation import Piece
from sidings.link.flows import may_keep_flow
from sidings.link.names import check_sender, replies_queue
from sidings.link.parts import Parts, repeat_key
from sidings.link.tickets import Tickets
from sidings.link.wire import PART_SIZE, Delivery, PartHeaders, Reply, Request, digest, read_headers
from sidings.store.changes import Change, Outgoing
from sidings.store.codec import storable

PLACE = "link"


class ReturnAddress(msgspec.Struct, frozen=True):
    """The tag of a request that came with a ticket."""

    queue: str
    ticket: str
    is_call: bool


class Arrivals:
    """`own` is the address of the link's own endpoint, which sends replies and reads a held delivery again."""

    def __init__(self, bus: Bus, tickets: Tickets, own: Address) -> None:
        self._bus, self._tickets, self._own = bus, tickets, own
        self._parts = Parts(bus)

    def take(self, deliveries: Sequence[Delivery]) -> None:
        """Once it returns, each is in the store in one form or another, in this order, and may leave the broker."""
        changes: list[Change] = []
        for delivery in deliveries:
            try:
                self._take(delivery, changes)
            except Outage:
                raise
            except Exception as error:
                # Left in the broker, it would keep back every other site's.
                changes.append(self._held(delivery, error))
        self._bus.commit(changes)

    def take_again(self, held: Message) -> None:
        with held.attachments[0].open() as body:
            delivery = replace(msgspec.json.decode(held.content, type=Delivery), body=body.read())
        changes: list[Change] = []
        self._take(delivery, changes)
        self._bus.commit(changes)

    def _take(self, delivery: Delivery, changes: list[Change]) -> None:
        headers, body, parts = read_headers(delivery, PartHeaders), delivery.body, self._parts
        check_sender(headers.site, delivery.user)
        if headers.part >= headers.parts or len(body) > PART_SIZE:
            raise Rejected(
                f"Part {headers.part + 1:,} of {headers.parts:,}, with {len(body):,} bytes, cannot be right."
            )
        if headers.parts == 1:
            changes.append(self._whole(delivery, headers, [(len(body), lambda: io.BytesIO(body))], changes))
        elif not parts.is_accepted(headers.site, headers.key):
            changes.append(parts.keep(headers, body))
            if headers.part == headers.parts - 1 or parts.has_last(headers):
                self._commit(changes)
                if pieces := parts.all_of(headers):
                    whole = self._whole(delivery, headers, pieces, changes)
                    released = parts.release(headers.site, headers.key)
                    changes.append(replace(whole, owner=released.owner, state=released.state))
                    self._commit(changes)

    def _commit(self, changes: list[Change]) -> None:
        self._bus.commit(changes)
        changes.clear()

    def _whole(self, delivery: Delivery, headers: PartHeaders, pieces: Sequence[Piece], before: list[Change]) -> Change:
        if delivery.target is None:
            change = self._reply(delivery, headers, *self._parts.join(headers, pieces, Reply))
        else:
            request, message = self._parts.join(headers, pieces, Request)
            change = self._request(delivery, delivery.target, headers, request, message, before)
        change.key = repeat_key(headers.site, headers.key)
        return change

    def _request(
        self,
        delivery: Delivery,
        target: Address,
        headers: PartHeaders,
        request: Request,
        message: Message,
        before: list[Change],
    ) -> Change:
        site, now = headers.site, self._bus.clock.time()
        return_address = ReturnAddress(
            replies_queue(delivery.user, headers.store).name, request.ticket, bool(request.deadline)
        )
        key = derived_id("link call", site, request.call_key) if request.call_key and request.ticket else ""
        # Ids, origins and order keys are all put under the site's name, so that none can be another site's.
        exchange = Exchange(
            derived_id("link", site, request.id),
            target,
            replace(message, properties={name: value for name, value in message.properties.items() if name != SUBJECT}),
            request.operation,
            request.pattern,
            request.flow or flow_for(message)[0],
            request.id,
            site if request.origin in ("", site) else storable(f"{site}/{request.origin}"[:SUMMARY_LIMIT]),
            request.order_key and f"{site}/{request.order_key}",
            request.strict,
            # The outcome of a source's own call, which has made no hop, is kept even if it had no effect in the store.
            0 if key and not request.hops else request.hops + 1,
            reply_to=ReplyTo(self._own, msgspec.to_builtins(return_address)) if request.ticket else None,
            deadline=request.deadline if request.ticket else None,
            site=self._bus.services.site,
            key=key,
        )
        subject = storable(headers.subject)
        entry = journal_entry(now, exchange, PLACE, "accepted", f"{subject} {_sender(delivery, site)}".strip())
        if subject:
            entry = entry._replace(subject=subject, origin=exchange.origin, taken_in=min(request.taken_in or now, now))
        if not may_keep_flow(self._bus, entry, before):
            exchange = replace(exchange, flow=flow_for(Message())[0])
        journal = [entry._replace(flow=exchange.flow)]
        if subject and request.taken_in:
            journal.append(journal_entry(min(request.taken_in, now), exchange, site, "taken in", subject))
        return Change(sends=[Outgoing.of(exchange)], journal=journal)

    def _reply(self, delivery: Delivery, headers: PartHeaders, reply: Reply, message: Message) -> Change:
        bus, request = self._bus, self._tickets.redeem(reply.ticket)
        assert request.reply_to
        answer = replace(reply.answer, failure=fit_to_show(reply.failure, REASON_LIMIT))
        result, now = from_answer(answer, message), bus.clock.time()
        change = Change(journal=[journal_entry(now, request, PLACE, "answered", _sender(delivery, headers.site))])
        if request.reply_to.address == bus.answers.own_address:
            if call := bus.services.awaiting_answer(request.id):
                call.finish(result)
        elif request.deadline is None or now < request.deadline:
            change.sends = [answer_to(request, request.reply_to, result)]
        return change

    def _held(self, delivery: Delivery, error: Exception) -> Change:
        bus, user = self._bus, storable(delivery.user)
        headers = {str(name): _plain(value) for name, value in delivery.headers.items() if name != "x-delivery-count"}
        about = msgspec.json.encode(Delivery(headers, delivery.user, b"", delivery.target))
        message = Message(about, JSON, attachments=(bus.store.blobs.attach("body", io.BytesIO(delivery.body), BYTES),))
        id = derived_id("unread", digest(about), digest(delivery.body))
        exchange = Exchange(id, self._own, message, flow=flow_for(message)[0], origin=f"user {user}")
        cause = str(error) if isinstance(error, Rejected) else f"{type(error).__name__}: {error}"
        name = f" for {subject}" if (subject := headers.get("subject")) else ""
        reason = f"A message{name} from the broker's user {user or '(none)'} was not taken in. {cause}"
        reason = fit_to_show(reason, REASON_LIMIT)
        entry = journal_entry(bus.clock.time(), exchange, PLACE, "held", reason)
        return Change(sends=[Outgoing.of(exchange, reason, PLACE)], journal=[entry], key=id)


def _sender(delivery: Delivery, site: str) -> str:
    return f"from {site}, as the broker's user {delivery.user}"


def _plain(value: Any) -> Any:
    """In any format, the headers are text and whole numbers."""
    return value if isinstance(value, str) else int(value) if isinstance(value, int) else repr(value)
