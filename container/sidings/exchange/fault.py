"""The one failure that carries a message."""

from sidings.exchange.failures import Rejected
from sidings.exchange.message import Message


class Fault(Rejected):
    """A service's own refusal, with content. A caller that waits receives it; a one-way message is held."""

    def __init__(self, message: Message, reason: str = "") -> None:
        super().__init__(reason or f"Fault: {message.content[:2000].decode(errors='replace')}")
        self.message = message
