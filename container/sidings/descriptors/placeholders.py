"""`${Name}` and `${Name:default}` in descriptors."""

import re
from collections.abc import Mapping
from difflib import get_close_matches

# As in Petals, a backslash escapes a colon or itself.
_PLACEHOLDER = re.compile(r"\$\{((?:\\.|[^:{}\\])+)(?::([^{}]*))?\}")
_ESCAPE = re.compile(r"\\([:\\])")
_SECRET_NAME = re.compile(r"(password|passphrase|secret|token)$", re.IGNORECASE)


def option_for(name: str) -> str:
    """How to give a placeholder its value. Other users can see a command's arguments."""
    return f"--set-file {name}=FILE" if _SECRET_NAME.search(name) else f"--set {name}=…"


class Placeholders:
    def __init__(self, values: Mapping[str, str]) -> None:
        self._values = values
        self.used: set[str] = set()

    def get(self, name: str) -> str | None:
        self.used.add(name)
        return self._values.get(name)

    def fill(self, text: str) -> str:
        """Raises ValueError for a placeholder that has neither value nor default."""
        return _PLACEHOLDER.sub(self._value, text)

    def _value(self, found: re.Match[str]) -> str:
        name = _ESCAPE.sub(r"\1", found[1])
        if value := self.get(name):
            return value
        if found[2] is not None:
            return _ESCAPE.sub(r"\1", found[2])
        close = get_close_matches(name, self._values.keys() - {name}, n=1, cutoff=0.8)
        hint = f" Is {close[0]} a misspelling of it?" if close else ""
        raise ValueError(f"${{{name}}} has no value.{hint} Give it one with {option_for(name)} or in the environment.")
