"""A request that wants a reply travels with a ticket: what the reply needs to find its way back, signed.

So the asking node keeps nothing meanwhile, and no other site can make up a reply or steer one elsewhere.
"""

import base64
import hmac
import secrets

import msgspec

from sidings.api import Exchange, Message, Rejected
from sidings.bus.bus import Bus

_FACT = "link ticket key"


class Tickets:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._key: str | None = None
        self.issued_in_this_run = False

    @property
    def ever_issued(self) -> bool:
        self._key = self._key or self._bus.store.fact(_FACT)
        return self._key is not None

    def issue(self, request: Exchange) -> str:
        if not self.ever_issued:
            self._bus.write(lambda _: self._bus.store.set_fact_once(_FACT, secrets.token_hex()))
        self.issued_in_this_run = True
        stub = msgspec.msgpack.encode(msgspec.structs.replace(request, message=Message()))
        return self._signed(base64.b64encode(stub).decode())

    def redeem(self, ticket: str) -> Exchange:
        """The request, without its message."""
        stub = ticket.partition(".")[0]
        if not self.ever_issued or not hmac.compare_digest(self._signed(stub).encode(), ticket.encode()):
            raise Rejected("It is a reply to a request that this node never made.")
        return self._bus.store.codec.exchange(base64.b64decode(stub))

    def _signed(self, stub: str) -> str:
        assert self.ever_issued and self._key
        return f"{stub}.{hmac.new(self._key.encode(), stub.encode(), 'sha256').hexdigest()}"
