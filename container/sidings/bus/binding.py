"""An endpoint together with what its unit says about it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

from sidings.api import Address, Context, Endpoint, Exchange, Message, Output, Settings
from sidings.descriptors.ports import PortSettings, ProvidesSettings

INTERNAL = "{urn:sidings}"
UNWIRED = f"{INTERNAL}unwired"
NO_UNIT = (Settings(), cast(Context, None))
"""What the container's own endpoints are built with."""


@dataclass(eq=False)
class Binding:
    endpoint: Endpoint[Any]
    address: Address
    name: str
    """How the journal and the commands call it."""
    settings: PortSettings = field(default_factory=PortSettings)
    outputs: Sequence[Output] = ()
    assembly: str = ""
    component: str = ""

    @cached_property
    def own_address(self) -> Address:
        """Reaches this endpoint whatever the connections are."""
        return self.address.own

    @cached_property
    def workers(self) -> int:
        return (
            1
            if self.endpoint.stateful or self.endpoint.workers == 1
            else self.settings.workers or self.endpoint.workers
        )

    @cached_property
    def has_series_or_partitions(self) -> bool:
        """Whether its endpoint puts exchanges into series or partitions, so that each is decoded when it is read."""
        kind = type(self.endpoint)
        return kind.series is not Endpoint.series or kind.partition is not Endpoint.partition

    @property
    def has_one_owner(self) -> bool:
        """Among the nodes of a store, only one runs its stored exchanges."""
        return self.workers == 1 or (self.endpoint.strict_order and self.has_series_or_partitions)

    @property
    def stuck_after(self) -> float:
        return max(self.endpoint.stuck_after, self.settings.seconds)

    def series_and_partition(self, exchange: Exchange) -> tuple[str, str]:
        try:
            return self.endpoint.series(exchange), self.endpoint.partition(exchange) if self.workers > 1 else ""
        except Exception:
            return "", ""  # Its step will meet the same error, and report it.

    @property
    def offered(self) -> bool:
        chosen = self.settings.offered if isinstance(self.settings, ProvidesSettings) else False
        return self.endpoint.offered if chosen is None else chosen

    @cached_property
    def _by_name(self) -> dict[str, Output]:
        return {output.name: output for output in reversed(self.outputs)}

    def output(self, name: str) -> Output | None:
        return self._by_name.get(name)

    def keeps_later_back(self, held: Exchange) -> bool:
        """Whether exchanges with its order key wait while it is held here."""
        return bool(held.order_key) and (held.strict or self.endpoint.blocks_later(held))

    def unwired(self, output: str) -> Address:
        """Where a message for an output that is not wired is held. A retry looks the output up again."""
        return Address(UNWIRED, f"{output} {self.address.key}")

    @cached_property
    def request_properties(self) -> dict[str, str]:
        return self.settings.properties("in") if isinstance(self.settings, ProvidesSettings) else {}

    def finished_reply(self, request: Message, reply: Message, kind: str) -> Message:
        """Adds what the unit wants on each `out` or `fault`."""
        settings = self.settings
        return settings.finished_reply(request, reply, kind) if isinstance(settings, ProvidesSettings) else reply
