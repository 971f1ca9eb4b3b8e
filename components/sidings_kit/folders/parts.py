"""The `{part}`s of a file's name, and names that are made from a message's properties."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any

from sidings.api import Rejected, suggestion

PART = re.compile(r"\{([^\W\d][\w.-]*)\}")
_TOKEN = re.compile(rf"{PART.pattern}|\*+|.", re.DOTALL)
_RUN = r"(?:[^\W_]|-)+"


class PartPattern:
    """A pattern such as `sales_{shop}_*.csv`. A part is a run of letters, digits and hyphens."""

    def __init__(self, pattern: str) -> None:
        self.text = pattern
        self.names: list[str] = PART.findall(pattern)
        self._longest = _compile(pattern, "")
        self._shortest = _compile(pattern, "?")

    def matches(self, name: str) -> bool:
        return bool(self._longest.fullmatch(_composed(name)))

    def read(self, name: str) -> dict[str, str]:
        """The parts of a name that matches. Raises `Rejected` if it can be divided in more than one way."""
        one, other = (
            dict(zip(self.names, found.groups(), strict=True)) if (found := each.fullmatch(_composed(name))) else {}
            for each in (self._longest, self._shortest)
        )
        for part, value in one.items():
            if value != other[part]:
                raise Rejected(
                    f'By the pattern {self.text}, {part} may be "{other[part]}" or "{value}". '
                    "Put a character other than a hyphen, such as _, between the parts"
                )
        return one


def fill(template: str, values: Mapping[str, Any]) -> str:
    """Raises `Rejected` unless each value is there, and is text or a number that names no folder."""

    def text_of(found: re.Match[str]) -> str:
        name = found[1]
        if (value := values.get(name)) is None or value == "":
            hint = "" if name in values else suggestion(name, values)
            raise Rejected(f'{template} needs a value for "{name}", and the message has none.{hint}')
        if isinstance(value, dict | list | tuple | bytes) or {"/", "\\"} & set(str(value)):
            raise Rejected(f'{template} cannot take {str(value)[:100]!r} for "{name}": a value must be a plain name.')
        return str(value)

    return PART.sub(text_of, template)


def _composed(text: str) -> str:
    """macOS writes ü as u and a mark, which is no letter."""
    return unicodedata.normalize("NFC", text)


def _compile(pattern: str, lazy: str) -> re.Pattern[str]:
    """Beside a `*`, a part takes its whole run in either case."""

    def translate(token: re.Match[str]) -> str:
        before, after = token.string[: token.start()], token.string[token.end() :]
        if token[1]:
            return f"({_RUN}{'' if after.startswith('*') else lazy})"
        if token[0].startswith("*"):
            return ".*?" if PART.match(after) or before.endswith("}") else f".*{lazy}"
        return "." if token[0] == "?" else re.escape(token[0])

    return re.compile(_TOKEN.sub(translate, _composed(pattern)), re.IGNORECASE | re.DOTALL)
