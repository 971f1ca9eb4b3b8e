"""Lets each message through once, by an id that it carries."""

from datetime import timedelta
from hashlib import sha256

from sidings.api import Context, Rejected, Step, derived_id
from sidings_components.eip.settings import PatternSettings
from sidings_components.eip.targets import Relay, targets_of
from sidings_kit.groups.engine import identifying_value

_REMEMBERED = timedelta(days=30)


class IdempotentReceiver:
    reads = ("correlation", "expire_after")

    def __init__(self, settings: PatternSettings, context: Context) -> None:
        [self._target] = targets_of(settings, context.outputs, 1, 1)
        if settings.correlation is None:
            raise settings.error("pattern", 'it needs a "correlation": the path of the id that a repeat shares.')
        self._path = settings.correlation

    def apply(self, relay: Relay) -> None:
        """It stores the message even for a caller, so that the id and the message commit together."""
        message, step = relay.exchange.message, relay.step
        name = identifying_value(self._path, message, "id")
        digest = derived_id(sha256(message.content).hexdigest(), *(each.sha256 for each in message.attachments))
        first = step.state.get(("seen", name), str)
        if first == digest:
            step.note(f"{name} is a repeat, and goes no further")
        elif first is None or relay.exchange.confirmed:
            step.state.put(("seen", name), digest)
            step.set_timer(name, step.now + (relay.settings.expire_after or _REMEMBERED))
            relay.send(self._target, message)
        else:
            raise Rejected(f"A message with the id {name} came before, with other content.", needs_confirmation=True)
        relay.finish(None)

    def handle_timer(self, name: str, step: Step) -> None:
        step.state.delete(("seen", name))
