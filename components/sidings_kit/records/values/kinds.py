"""What all kinds of column have in common, and the simple kinds."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

_NO_VALUE = re.compile(
    r"[(<#]?(null|none|nil|nan?|n[/.]a\.?)[)>]?|\\N|[-?.\u2013\u2014]+|00[-0/.: ]{8,}", re.IGNORECASE
)


class Unfit(Exception):
    """Its text continues a sentence that begins with the cell."""

    def __init__(self, complaint: str, *settings: str) -> None:
        super().__init__(complaint)
        self.settings = settings
        """Those that could cure it."""


class Shortcut(NamedTuple):
    """Cells that match `pattern` fit, and need only these replacements. Python and RE2 both read the pattern."""

    pattern: str
    replacements: Sequence[tuple[str, str]] = ()


class Kind:
    """Turns a cell into canonical text: the one spelling that every database reads without loss."""

    noun = ""
    setting = ""
    """The setting that chooses among the spellings."""
    spellings: ClassVar[Mapping[str, str]] = {"": ""}
    """The values of that setting, each with how a message describes it."""

    def parse(self, text: str, spelling: str) -> Any:
        """What the cell means in this spelling, or None."""
        return text

    def fit(self, meaning: Any) -> str:
        """The canonical text. Raises `Unfit` if the column would not keep it unchanged."""
        return str(meaning)

    def complaint(self, text: str) -> Unfit:
        """About a cell that means nothing in any spelling."""
        if _NO_VALUE.fullmatch(text):
            return Unfit(f"is not {self.noun}. If it stands for no value, name it in the setting null", "null")
        return Unfit(f"is not {self.noun}")

    def shortcut(self, spelling: str | None) -> Shortcut | None:
        """Without a spelling, it may match only what reads the same in all."""
        return None

    def to_python(self, canonical: str) -> Any:
        return canonical


@dataclass(frozen=True)
class Text(Kind):
    """Stays as written. Types that only the database can check, such as UUID or JSON, travel as text too."""

    characters: int | None = None
    octets: int | None = None

    def fit(self, meaning: str) -> str:
        if self.characters is not None and len(meaning) > self.characters:
            raise Unfit(f"has {len(meaning)} characters, and the column holds {self.characters}")
        if self.octets is not None and len(meaning.encode()) > self.octets:
            raise Unfit(f"has {len(meaning.encode())} bytes, and the column holds {self.octets}")
        return meaning

    @property
    def safe_length(self) -> int | None:
        """So many characters always fit."""
        return self.characters if self.octets is None else self.octets // 4


class Choice(Kind):
    def __init__(self, choices: Sequence[str]) -> None:
        self._choices = choices
        self.noun = f"one of: {', '.join(choices)}"

    def parse(self, text: str, spelling: str) -> str | None:
        return text if text in self._choices else None


_TRUE = "1 true t yes y on vrai oui wahr ja verdadero sí si vero sì verdadeiro sim waar"
_FALSE = "0 false f no n off faux non falsch nein falso não onwaar nee"
TRUTHS = dict.fromkeys(_TRUE.split(), "1") | dict.fromkeys(_FALSE.split(), "0")


class Truth(Kind):
    noun = "true or false"

    def parse(self, text: str, spelling: str) -> str | None:
        return TRUTHS.get(text.lower())

    def to_python(self, canonical: str) -> bool:
        return canonical == "1"
