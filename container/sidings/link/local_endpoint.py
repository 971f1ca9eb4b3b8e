"""The link's own endpoint."""

import msgspec

from sidings.api import Answer, Exchange, Message, NoProvider, Provider, Rejected, Settings, Step, derived_id
from sidings.bus.binding import NO_UNIT, Binding
from sidings.bus.bus import Bus
from sidings.link.arrivals import PLACE, Arrivals, ReturnAddress
from sidings.link.names import LINK, Route
from sidings.link.publisher import Publisher
from sidings.link.tickets import Tickets
from sidings.link.transfers import STUCK_SECONDS, Transfer
from sidings.link.wire import Reply


class LocalEndpoint(Provider[Settings]):
    """Takes answers back to the sites that asked, and reads a held delivery again when it is retried."""

    stuck_after = STUCK_SECONDS

    def __init__(self, bus: Bus, publisher: Publisher, tickets: Tickets) -> None:
        super().__init__(*NO_UNIT)
        self._bus, self._publisher = bus, publisher
        self.binding = Binding(self, LINK, PLACE)
        self.arrivals = Arrivals(bus, tickets, self.binding.own_address)

    def handle(self, exchange: Exchange, step: Step) -> None:
        self.arrivals.take_again(exchange.message)

    def handle_answer(self, answer: Answer, message: Message, step: Step) -> None:
        back = msgspec.convert(answer.tag, ReturnAddress)
        key, reply = derived_id(answer.request, back.ticket), Reply.of(back.ticket, answer, message)
        transfer = Transfer(self._bus, self._publisher.site, key, reply, message.attachments)
        try:
            transfer.send(self._publisher, Route("", back.queue), step.progress)
            step.note("replied over the link")
        except NoProvider:
            gone = f"The queue {back.queue}, where the site that asked awaits this reply, is gone."
            if not back.is_call:
                raise Rejected(f"{gone} Start that site's node, which makes it anew, and retry.") from None
            step.note(gone)
