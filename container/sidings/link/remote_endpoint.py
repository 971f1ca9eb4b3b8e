"""The endpoint that stands for an address at another site."""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

from msgspec.structs import replace

from sidings.api import (
    Address,
    Exchange,
    NoProvider,
    Outage,
    OutcomeUnknown,
    Provider,
    Settings,
    Step,
    derived_id,
)
from sidings.bus.binding import NO_UNIT
from sidings.bus.bus import Bus
from sidings.bus.step import RecordingStep
from sidings.exchange.exchange import ReplyTo
from sidings.link.names import OWN_USER, queue_for
from sidings.link.publisher import Publisher
from sidings.link.tickets import Tickets
from sidings.link.transfers import STUCK_SECONDS, Transfer
from sidings.link.wire import FORMAT, Contents, Request


class RemoteEndpoint(Provider[Settings]):
    """An exchange is done here once the broker has confirmed it. `await_replies` makes sure that a reply can come."""

    stuck_after = STUCK_SECONDS

    def __init__(
        self, bus: Bus, address: Address, publisher: Publisher, tickets: Tickets, await_replies: Callable[[], None]
    ) -> None:
        super().__init__(*NO_UNIT)
        self._bus, self._address, self._publisher = bus, address, publisher
        self._tickets, self._await_replies = tickets, await_replies
        self._route = queue_for(address).route

    def handle(self, exchange: Exchange, step: Step) -> None:
        if call := (recording := cast(RecordingStep, step)).pending:
            # The provider's site keeps a call's key and outcome. A key kept here would leave a repeat with no answer.
            recording.keeps_outcome = False
            back = ReplyTo(self._bus.answers.own_address, None)
            exchange = replace(exchange, reply_to=back, deadline=self._bus.clock.time() + call.seconds_left)
        ticket = ""
        if exchange.reply_to:
            ticket = self._tickets.issue(exchange)
            self._await_replies()
            step.defer()
        transfer = self._transfer(exchange, ticket)
        # A failure here is no unknown outcome, since nothing has been sent.
        self._publisher.connect()
        try:
            transfer.send(self._publisher, self._route, step.progress)
        except NoProvider:
            raise NoProvider(
                f"No site offers {self._address} on the link at {self._publisher.broker} yet (format {FORMAT})."
            ) from None
        except Outage as error:
            if exchange.deadline is None:
                raise
            raise OutcomeUnknown(f"{error} The call may have gone through: outcome unknown.") from None
        in_parts = f" in {transfer.parts:,} parts" if transfer.parts > 1 else ""
        step.note(f"{transfer.subject} sent over the link{in_parts}".strip())

    def _transfer(self, exchange: Exchange, ticket: str) -> Transfer:
        taken_in, subject = self._bus.store.first_subject(exchange.flow) or (None, "")
        request = Request(
            exchange.id,
            Contents.of(exchange.message),
            exchange.operation,
            exchange.pattern,
            exchange.flow or None,
            exchange.origin,
            exchange.order_key,
            exchange.strict,
            exchange.hops,
            taken_in,
            ticket,
            exchange.deadline,
            exchange.key or None,
        )
        # A step that runs again repeats its calls with the same ids. Their tickets differ, so each gets its reply.
        key = derived_id(exchange.id, ticket)
        subject = subject or exchange.message.file_name[:255]
        # A site's own user may speak under no other name.
        site = ("" if self._publisher.broker.user.startswith(OWN_USER) else exchange.site) or self._publisher.site
        return Transfer(self._bus, site, key, request, exchange.message.attachments, subject)
