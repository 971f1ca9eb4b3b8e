"""What a correction changes in a file, line by line: for the operator to check, and for the journal to keep."""

import codecs
import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import islice, takewhile, zip_longest
from typing import NamedTuple

SIZE_LIMIT = 32 * 2**20
LINE_LIMIT = 50
_LINE_END = re.compile(r"\r\n|\r|\n")
_SHOWN_CHARACTERS = 200
_CONTEXT = 80
# difflib takes quadratic time, so it sees this many lines at once.
_WINDOW = 200


class Difference(NamedTuple):
    line: int
    """In the file as it was."""
    old: str | None
    new: str | None

    def __str__(self) -> str:
        sides = [f"{sign} {text}" for sign, text in (("-", self.old), ("+", self.new)) if text is not None]
        return "\n".join(f"line {self.line} {side}" for side in sides)


def differences(old: bytes, new: bytes, encoding: str) -> tuple[list[Difference], bool]:
    """The first lines that differ, and whether there are more. `encoding` is the one in which `old` was read."""
    found = list(islice(_differing(_lines(old, encoding), _lines(new, encoding)), LINE_LIMIT + 1))
    return [_shortened(each) for each in found[:LINE_LIMIT]], len(found) > LINE_LIMIT


def _lines(content: bytes, encoding: str) -> list[str]:
    if content.startswith(codecs.BOM_UTF8):
        encoding = "utf-8-sig"
    elif content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    # A byte that cannot be read shows as its number, so that a change to it shows too.
    return _LINE_END.split(content.decode(encoding, "backslashreplace"))


def _differing(old: Sequence[str], new: Sequence[str]) -> Iterator[Difference]:
    at_old = at_new = 0
    while at_old < len(old) or at_new < len(new):
        gone = come = 1
        if old[at_old : at_old + 1] != new[at_new : at_new + 1]:
            before, after = old[at_old : at_old + _WINDOW], new[at_new : at_new + _WINDOW]
            # Among rows that are alike, difflib would take one changed row for two that moved.
            if len(old) - at_old != len(new) - at_new or before[1:2] != after[1:2]:
                _, _, gone, _, come = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()[0]
            for step, pair in enumerate(zip_longest(before[:gone], after[:come])):
                yield Difference(at_old + min(step, gone) + 1, *pair)
        at_old, at_new = at_old + gone, at_new + come


def _shortened(difference: Difference) -> Difference:
    """A long line is cut to the part where it begins to differ."""
    line, old, new = difference
    same = sum(1 for _ in takewhile(bool, map(str.__eq__, old or "", new or "")))
    start = max(same - _CONTEXT, 0) if max(len(old or ""), len(new or "")) > _SHOWN_CHARACTERS else 0

    def cut(text: str) -> str:
        end = start + _SHOWN_CHARACTERS
        return ("…" if start else "") + text[start:end] + ("…" if len(text) > end else "")

    return Difference(line, old and cut(old), new and cut(new))
