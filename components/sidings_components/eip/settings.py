"""What a unit of the `eip` component may say."""

from datetime import timedelta
from typing import Literal

from lxml import etree

from sidings.api import MessagePath, Settings, setting

PARALLEL_LIMIT = 256


class RootName:
    """An element's name, as `name` or `{namespace}name`."""

    def __init__(self, text: str) -> None:
        try:
            self.tag = etree.Element(text).tag
        except ValueError:
            raise ValueError("Write an element's name, as orders or {urn:shop}orders.") from None


class PatternSettings(Settings):
    """Applies one pattern. Its targets are the unit's `consumes`, in the order in which they are written."""

    pattern: Literal[
        "router",
        "dynamic-router",
        "routing-slip",
        "dispatcher",
        "scatter-gather",
        "splitter",
        "splitter-gather",
        "aggregator",
        "wire-tap",
        "bridge",
        "idempotent-receiver",
    ] = setting("What to do with each message. `splitter-gather` is the same as `splitter`.", aka=("eip",))
    test: tuple[MessagePath, ...] = setting(
        "For the routers, the condition for each target. For the splitter, the parts. "
        "For the aggregator, the condition that marks a group's last message.",
        default=(),
        aka=("router-condition", "dynamic-router-condition", "aggregator-complete", "path"),
    )
    test_operation: tuple[str, ...] = setting(
        "For the router, in place of `test`: the operation that chooses each target.", default=()
    )
    correlation: MessagePath | None = setting(
        "For the aggregator, the value that names a message's group. Without it there is one group. "
        "For the idempotent receiver, a message's id.",
        default=None,
        aka=("aggregator-correlation",),
    )
    expire_after: timedelta | None = setting(
        "For the aggregator, how long a group may stay open before it leaves by the output `expire`. "
        "For the idempotent receiver, how long an id is remembered: by default, 30 days.",
        default=None,
    )
    root_element: RootName | None = setting(
        "The root of a document that joins several messages, as `name` or `{namespace}name`.",
        default=None,
        aka=("aggregator-root-element", "scattergather-root-element"),
    )
    wiretap_way: Literal["request", "response", "request-response", "request-on-response"] | None = setting(
        "What the wire tap copies. By default, the request.", default=None
    )
    attachment_mode: bool = setting("For the splitter, in place of `test`: one part per attachment.", default=False)
    allow_empty: bool = setting(
        "For the splitter: a message with no part ends here. Otherwise it is refused.", default=False
    )
    parallel: int | None = setting(
        "How many calls a request may have under way: by default one for the splitter, and all for scatter-gather.",
        default=None,
    )
    fault_robust: bool = setting("A target's fault goes into the gathered reply, and stops nothing.", default=False)
    exception_robust: bool = setting("The same, for a target's other failures.", default=False)
    fault_to_exception: bool = setting("A target's fault reaches the caller as an error.", default=False)

    def __post_init__(self) -> None:
        if self.test and self.test_operation:
            raise self.error("test_operation", 'give "test" or "test-operation", and not both.')
        if self.parallel is not None and not 1 <= self.parallel <= PARALLEL_LIMIT:
            raise self.error("parallel", f'"parallel" must be between 1 and {PARALLEL_LIMIT}.')
        if self.expire_after == timedelta(0):
            raise self.error("expire_after", '"expire-after" must be longer than 0. Leave it out for no limit.')

    def only_test(self) -> MessagePath:
        if len(self.test) != 1:
            raise self.error("test", f'the {self.pattern} needs one "test", and has {len(self.test)}.')
        return self.test[0]
