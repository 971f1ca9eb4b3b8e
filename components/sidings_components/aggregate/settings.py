"""What an aggregate's unit can set."""

from __future__ import annotations

from datetime import timedelta

from sidings.api import MessagePath, Settings, setting
from sidings_kit.units.functions import FunctionName

_OF_FAN_OUT = ("name", "split", "function", "timeout", "timeout_path", "reply_to", "failed_when")


class AggregateSettings(Settings):
    """Fans a request out in parts and joins their replies, or, with `fan-in`, takes replies from a queue."""

    name: str = setting("The aggregate's name, by which a `fan-in` finds it.", default="")
    split: MessagePath | None = setting("Selects the parts of a request, as in `/*/*`.", default=None)
    function: FunctionName | None = setting(
        "In place of `split`: `module:function`, called with the request's message, which gives the parts.",
        default=None,
    )
    timeout: timedelta | None = setting("How long to wait for all replies. It must be more than 0.", default=None)
    timeout_path: MessagePath | None = setting("Where a request may give its own timeout, in seconds.", default=None)
    reply_to: str = setting("The queue to name in `JMSReplyTo`, for parts that are sent one-way.", default="")
    failed_when: MessagePath | None = setting("A flag that is true in a reply which reports a failure.", default=None)
    fan_in: str = setting("Makes this the endpoint that takes replies for the aggregate of this name.", default="")
    correlation_path: MessagePath | None = setting(
        "For a fan-in: where a reply has the id of its part. Unset, `$Properties/JMSCorrelationID`.", default=None
    )

    def __post_init__(self) -> None:
        if self.fan_in:
            for name in _OF_FAN_OUT:
                if name in self.declared.lines:
                    raise self.error(name, f'"{name.replace("_", "-")}" belongs to the fan-out, not to a fan-in.')
        elif self.correlation_path:
            raise self.error("correlation_path", '"correlation-path" belongs to the endpoint that has "fan-in".')
        elif bool(self.split) == bool(self.function):
            raise self.error("function", 'give either "split" or "function", to say what the parts of a request are.')
        elif not self.timeout:
            raise self.error("timeout", 'give a "timeout" of more than 0, or a lost reply would be awaited for ever.')
