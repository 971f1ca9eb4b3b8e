"""What calamine does not tell of a sheet: formulas with no saved value, totals, and numbers shown as codes."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, field

from sidings_kit.records.faults import Flaw, Unreadable, quoted
from sidings_kit.records.values.typed import Broken

CELL_LIMIT = 20_000_000
"""calamine takes 32 bytes for each cell of the rectangle that a sheet uses, empty or not."""

Place = tuple[int, int]
"""A row and a column, from 0."""

_FORMAT_TOKEN = re.compile(r'\[[^]]*\]|[_*].|"([^"]*)"|\\(.)|(.)', re.DOTALL)
_NOT_OF_A_CODE = set(".,%/?@Ee")
_SUM = re.compile(r"\+?(?:ROUND\()?(?:SUM\(|SUBTOTAL\((?:9|109),)([A-Z]+)[0-9]+:\1[0-9]+\)(?:,[0-9]+\))?")
_TABLE_TOTAL = re.compile(r"SUBTOTAL\(1[01][0-9],[\w.]*\[[^][@]+\]\)")


@dataclass
class Marks:
    broken: defaultdict[int, dict[int, Broken]] = field(default_factory=lambda: defaultdict(dict))
    """By row and column, as the next two are."""
    codes: defaultdict[int, dict[int, str]] = field(default_factory=lambda: defaultdict(dict))
    """Patterns, in which a NUL stands for each digit."""
    texts: defaultdict[int, dict[int, str]] = field(default_factory=lambda: defaultdict(dict))
    """In place of those that calamine misreads."""
    totals: defaultdict[int, list[int]] = field(default_factory=lambda: defaultdict(list))
    """By row, the columns in which it adds up other rows."""
    merged: list[tuple[Place, Place]] = field(default_factory=list)


def unsaved(formula: str) -> Broken:
    return Broken(f"={formula}", "is a formula with no saved value. Open the workbook, and save it again")


def error_cell(text: str) -> Broken:
    return Broken(text, "is an error of the spreadsheet. If it stands for no value, name it in the setting null")


def is_total(formula: str, column: int) -> bool:
    """Whether it only adds up its own column. A sum of another column or sheet is a value like any other."""
    found = _SUM.fullmatch(re.sub(r"[$ ]", "", formula).upper())
    return f"{found[1]}1" == cell_name(0, column) if found else bool(_TABLE_TOTAL.fullmatch(formula))


def code_pattern(number_format: str) -> str:
    """Empty unless the format pads a whole number with zeros, as 00000, 000-000 and 0# ## do."""
    pattern = ""
    for literal, escaped, bare in _FORMAT_TOKEN.findall(number_format.split(";")[-1 if "<" in number_format else 0]):
        if bare in _NOT_OF_A_CODE or bare.isalpha():
            return ""
        is_digit = bare == "0" or (bare == "#" and "\0" in pattern)
        pattern += "\0" if is_digit else "" if bare == "#" else literal + escaped + bare
    return pattern.strip() if pattern.count("\0") > 1 or re.match("0+\0", pattern) else ""


def shown_as(pattern: str, digits: str) -> str:
    first, *parts = pattern.split("\0")
    digits = digits.zfill(len(parts))
    spare = len(digits) - len(parts)
    return first + digits[:spare] + "".join(digit + part for digit, part in zip(digits[spare:], parts, strict=True))


def cell_name(row: int, column: int) -> str:
    letters = ""
    while column >= 0:
        letters, column = chr(ord("A") + column % 26) + letters, column // 26 - 1
    return f"{letters}{row + 1}"


def check_extent(sheet: str, rows: int, columns: int) -> None:
    if rows * columns > CELL_LIMIT:
        cause = (
            f"the sheet reaches {cell_name(rows - 1, columns - 1)}, which makes more than {CELL_LIMIT:,} cells. "
            "Delete stray cells, or save it as CSV."
        )
        raise Unreadable(Flaw(None, "", cause, place=f"sheet {quoted(sheet)}"))
