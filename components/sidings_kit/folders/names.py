"""File names: which are data, how they are shown, and which a message may give."""

import fnmatch
import os
import re
from collections.abc import Sequence
from pathlib import PurePath
from urllib.parse import quote

from sidings_kit.folders.parts import PART, PartPattern

LONGEST_NAME = 255
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_UNFINISHED = (".tmp", ".part", ".partial", ".filepart", ".crdownload")
_EXPLORER_FILES = ("thumbs.db", "desktop.ini")


def shown(name: str | PurePath) -> str:
    """Text that is fit for XML, a database and a terminal: a byte that is not becomes `%E9`."""
    return _UNPRINTABLE.sub(lambda found: quote(os.fsencode(found[0])), str(name))


def is_hidden(name: str) -> bool:
    """`~$` begins the lock files of Excel and Word."""
    return name.startswith((".", "~$")) or name.lower() in _EXPLORER_FILES


def is_unfinished(name: str) -> bool:
    """An upload's temporary name."""
    return name.lower().endswith(_UNFINISHED)


def announced_by(name: str, marker: str) -> str:
    """`a.csv` for the marker `a.csv.done`, and nothing for a name that is no marker's."""
    return name[: -len(marker)] if marker and name.lower().endswith(marker.lower()) else ""


def is_plain(name: str) -> bool:
    """Names a visible file directly inside a folder, on any system."""
    return (
        bool(name)
        and not name.startswith(".")
        and not _UNPRINTABLE.search(name)
        and "\\" not in name
        and PurePath(name).name == name
        and len(os.fsencode(name)) <= LONGEST_NAME
    )


def tagged(name: str, tag: str) -> str:
    """`a-TAG.csv` for `a.csv`, cut short where it would be too long."""
    stem, suffix = PurePath(name).stem, PurePath(name).suffix
    if len(suffix) > 16:
        stem, suffix = name, ""
    while len(os.fsencode(result := f"{stem}-{tag}{suffix}")) > LONGEST_NAME:
        stem = stem[:-1]
    return result


class Wildcards:
    """Patterns with `*`, `?` and `{part}`, blind to case. An upload's temporary name must have its ending spelled.

    With `exact_names`, there are no parts, and a pattern without wildcards names one file: `a.csv` is not `A.CSV`.
    """

    def __init__(self, patterns: Sequence[str], *, exact_names: bool = False) -> None:
        self._exact = {each for each in patterns if exact_names and "*" not in each and "?" not in each}
        loose = [each.lower() for each in patterns or ["*"] if each not in self._exact]
        self._with_parts = [PartPattern(each) for each in patterns if PART.search(each) and not exact_names]
        plain = [each.replace("[", "[[]") for each in loose if exact_names or not PART.search(each)]
        self._plain = re.compile("|".join(fnmatch.translate(each) for each in plain or [""]))
        self._unfinished = tuple(end for end in _UNFINISHED if not any(each.endswith(end) for each in loose))

    def match(self, name: str) -> bool:
        name = shown(name)
        lower = name.lower()
        if name in self._exact or lower.endswith(self._unfinished):
            return name in self._exact
        return bool(self._plain.match(lower)) or any(each.matches(name) for each in self._with_parts)

    def parts_of(self, name: str) -> dict[str, str]:
        """By the first pattern with parts that matches. Raises `Rejected` if they are ambiguous."""
        return next((each.read(name) for each in self._with_parts if each.matches(name)), {})
