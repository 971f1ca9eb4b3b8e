"""What a collector's unit can set."""

from __future__ import annotations

from datetime import timedelta
from typing import Literal

from lxml import etree

from sidings.api import Message, MessagePath, Rejected, Settings, setting
from sidings_kit.groups.engine import identifying_value

CONTROL = "control"


class CorrelationPattern:
    """Text with one `*`, which stands for the correlation value."""

    def __init__(self, text: str) -> None:
        if text.count("*") != 1:
            raise ValueError("Write exactly one *, where the correlation value stands, as in *.order")
        self._before, _, self._after = text.partition("*")

    def value_in(self, text: str) -> str:
        """Empty if it does not match. The text around the `*` may be in any case, as in a file's name."""
        start, end = len(self._before), len(text) - len(self._after)
        matches = text[:start].lower() == self._before.lower() and text[end:].lower() == self._after.lower()
        return text[start:end] if matches and start < end else ""

    def __str__(self) -> str:
        return f"{self._before}*{self._after}"


class Input(Settings):
    """One kind of message that a collection needs."""

    name: str = setting("The operation by which messages reach this input, and their element in a collection.")
    quantity: int | None = setting(
        "How many messages satisfy it. 0 means any number. Unset, 1, or any number if it has a timeout.", default=None
    )
    timeout: timedelta = setting(
        "It is also satisfied this long after its first message. 0 means never.", default=timedelta(0)
    )
    correlation_path: MessagePath | None = setting("Where a message says what it belongs with.", default=None)
    correlation_pattern: CorrelationPattern | None = setting(
        "Takes only the part of that value which `*` stands for, as in `*.order`.", default=None
    )

    def __post_init__(self) -> None:
        try:
            etree.QName(None, self.name.replace("{", " "))
        except ValueError:
            raise self.error("name", f'"{self.name}" will not do as a name. Use letters, digits, - and _.') from None
        if self.name == CONTROL:
            raise self.error("name", f'"{CONTROL}" is the name of the control input. Choose another.')
        if self.wanted < 0:
            raise self.error("quantity", '"quantity" cannot be negative.')
        if not (self.wanted or self.timeout):
            raise self.error("quantity", f"nothing would satisfy {self.name}. Give it a quantity or a timeout.")
        if self.correlation_pattern and not self.correlation_path:
            raise self.error("correlation_pattern", '"correlation-pattern" needs a "correlation-path".')

    @property
    def wanted(self) -> int:
        """0 for any number."""
        return int(not self.timeout) if self.quantity is None else self.quantity

    def correlation_of(self, message: Message) -> str:
        if self.correlation_path is None:
            return ""
        text = identifying_value(self.correlation_path, message, "correlation value")
        value = self.correlation_pattern.value_in(text) if self.correlation_pattern else text
        if not value:
            raise Rejected(
                f'The message has no correlation value: "{text}", at {self.correlation_path}, '
                f"does not match {self.correlation_pattern}"
            )
        return value


class CollectorSettings(Settings):
    """Gathers related messages from several inputs into one collection."""

    input: tuple[Input, ...] = setting("An input. A collection is complete when each is satisfied.")
    collection_name: str = setting("A collection's name. Each `*` stands for its correlation value.", default="")
    expiry: timedelta = setting(
        "A collection that is incomplete this long after its first message leaves by `expire`. 0 means never.",
        default=timedelta(0),
    )
    coordination: Literal["disabled", "all", "first"] = setting(
        "Whether complete collections wait for a message to `control`, and whether that releases all or the first.",
        default="disabled",
    )

    def __post_init__(self) -> None:
        seen: set[str] = set()
        for each in self.input:
            if each.name in seen:
                raise each.error("name", f'two inputs are named "{each.name}".')
            seen.add(each.name)
            if not each.correlation_path and any(other.correlation_path for other in self.input):
                raise each.error(
                    "name",
                    f"{each.name} has no correlation-path, so its messages would never join the others'. "
                    "Give every input one, or none.",
                )
