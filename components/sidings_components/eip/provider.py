"""The endpoint, which hands each exchange to the pattern that its unit names."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from sidings.api import Context, DescriptorError, Exchange, Provider, Rejected, Step
from sidings_components.eip.aggregator import EXPIRE, Aggregator
from sidings_components.eip.fanning import Dispatcher, ScatterGather, Splitter
from sidings_components.eip.idempotent_receiver import IdempotentReceiver
from sidings_components.eip.routing import Bridge, DynamicRouter, Router, RoutingSlip
from sidings_components.eip.settings import PatternSettings
from sidings_components.eip.targets import Relay
from sidings_components.eip.wire_tap import WireTap


class IntegrationPattern(Protocol):
    @property
    def reads(self) -> Sequence[str]:
        """The settings that it uses."""

    def apply(self, relay: Relay) -> None: ...


_PATTERNS: dict[str, Callable[[PatternSettings, Context], IntegrationPattern]] = {
    "router": Router,
    "dynamic-router": DynamicRouter,
    "routing-slip": RoutingSlip,
    "dispatcher": Dispatcher,
    "scatter-gather": ScatterGather,
    "splitter": Splitter,
    "splitter-gather": Splitter,
    "aggregator": Aggregator,
    "wire-tap": WireTap,
    "bridge": Bridge,
    "idempotent-receiver": IdempotentReceiver,
}


class PatternProvider(Provider[PatternSettings]):
    # Its steps mostly wait for their targets, whose own workers set the pace.
    workers = 16

    def __init__(self, settings: PatternSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._pattern = _PATTERNS[settings.pattern](settings, context)
        self._report_unused_settings()
        self.stateful = isinstance(self._pattern, Aggregator | IdempotentReceiver)
        if isinstance(self._pattern, Aggregator):
            self.admin_operations = self._pattern.admin_operations
            self.needs_outputs = [EXPIRE] if settings.expire_after else []

    def handle(self, exchange: Exchange, step: Step) -> None:
        self._pattern.apply(Relay(self.settings, exchange, step))

    def handle_timer(self, name: str, step: Step) -> None:
        receiver = self._pattern if isinstance(self._pattern, IdempotentReceiver) else self._aggregator
        receiver.handle_timer(name, step)

    def administer(self, operation: str, arguments: Mapping[str, Any], step: Step) -> Any:
        return self._aggregator.administer(operation, arguments, step)

    @property
    def _aggregator(self) -> Aggregator:
        if not isinstance(self._pattern, Aggregator):
            raise Rejected(f"A group is still open at {self.context.address}. Deploy it as an aggregator, and retry.")
        return self._pattern

    def _report_unused_settings(self) -> None:
        """Petals passes over them, so its units get only a notice."""
        settings = self.settings
        is_petals = settings.declared.namespace != "urn:sidings:eip"
        self.notices = [
            settings.problem(name, f'the {settings.pattern} does not use "{name.replace("_", "-")}".', notice=is_petals)
            for name in settings.declared.lines
            if name not in ("pattern", *self._pattern.reads) and getattr(settings, name)
        ]
        if self.notices and not is_petals:
            raise DescriptorError(*self.notices)
