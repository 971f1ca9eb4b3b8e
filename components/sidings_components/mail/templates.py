"""A subject or a text with values from the message."""

import re
from collections.abc import Callable

from sidings.api import Exchange, MessagePath

_SLOT = re.compile(r"\{(\$[^{}]+|[^\W\d][\w.-]*)\}")


class Template:
    """`{origin}`, a `{property}` or a path such as `{$Body/alert/reason}`. What is missing is left empty."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._paths = {slot: MessagePath(slot) for slot in _SLOT.findall(text) if slot.startswith("$")}

    def fill(self, exchange: Exchange, escape: Callable[[str], str] = str) -> str:
        return _SLOT.sub(lambda slot: escape(self._value(slot[1], exchange)), self._text)

    def _value(self, slot: str, exchange: Exchange) -> str:
        if slot == "origin":
            return exchange.origin
        value = (
            self._paths[slot].text(exchange.message) if slot in self._paths else exchange.message.properties.get(slot)
        )
        return "" if value is None else str(value)
