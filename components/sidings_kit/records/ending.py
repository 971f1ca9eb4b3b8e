"""What the last row of a file can give away: that it is a total, or that it was cut short."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal

from sidings_kit.records.values.numbers import Exact

_TOTAL = re.compile(
    r"\W*(?:(?:grand|gran|sous|sub|net)[- ]?)?"
    r"(?:totals?|totaux|total[ei]|totales|totais|(?:eind)?totaal|sum|summe|somme|suma|somma|soma|som"
    r"|(?:end|gesamt)(?:summe|betrag|ergebnis)|gesamt|insgesamt)"
    r"(?: (?:général|general|generale|geral|complessivo))?\b\W*(?P<rest>.*)",
    re.IGNORECASE | re.DOTALL,
)
_ANY_NUMBER = Exact(("€", "$", "£"), None, None)
_DECIMALS = re.compile(r"[.,]([0-9]+)\W*$")
_ENOUGH_VALUES = 10
# A total of amounts that were rounded one by one may be off by half a cent for each, up to so many.
_ROUNDED_AMOUNTS = 100


def total_label(cells: Sequence[str]) -> int | None:
    """The index of the first cell that calls its row a total."""
    return next((index for index, cell in enumerate(cells) if _TOTAL.fullmatch(cell)), None)


def is_total(last: Sequence[str], label: int, above: Iterable[Sequence[str]]) -> bool:
    """Whether the numbers of the last row are the sums of those above. Reads `above` once."""
    claims = {
        (index, spelling): number
        for index, cell in enumerate(last)
        for spelling in _ANY_NUMBER.spellings
        if (number := _ANY_NUMBER.parse(cell.strip(), spelling))
    }
    sums, count = dict.fromkeys(claims, Decimal(0)), 0
    for cells in above if claims else ():
        # Subtotals are left out, and a product that happens to be called Total is not.
        if not (found := _TOTAL.fullmatch(cells[label])) or found["rest"]:
            count += 1
            for index, spelling in claims:
                sums[index, spelling] += _ANY_NUMBER.parse(cells[index].strip(), spelling) or 0
    agreeing = {index for (index, spelling), claim in claims.items() if _agrees(claim, sums[index, spelling], count)}
    numbers = len({index for index, _ in claims})
    # A total may hold an average or a rate too. "Total 5W-30 oil" is one only if all its numbers are sums.
    is_plain_label = not ((found := _TOTAL.fullmatch(last[label])) and found["rest"])
    return bool(agreeing) and (2 * len(agreeing) >= numbers if is_plain_label else len(agreeing) == numbers)


def _agrees(claim: Decimal, actual: Decimal, count: int) -> bool:
    exponent = int(claim.as_tuple().exponent)
    slack = Decimal(1).scaleb(min(exponent, -2)) * min(count, _ROUNDED_AMOUNTS) / 2 if exponent < 0 else 0
    return abs(claim - actual) <= slack


def lost_decimals(last: str, above: Iterable[str]) -> int:
    """How many decimals all the values above have, if there are ten or more and the last has fewer. Else 0."""
    usual, count = None, 0
    for value in above:
        if not value.strip() and last.strip():
            continue
        if _decimals(value) <= _decimals(last) or usual not in (None, _decimals(value)):
            return 0
        usual, count = _decimals(value), count + 1
    return usual if usual and count >= _ENOUGH_VALUES else 0


def _decimals(value: str) -> int:
    found = _DECIMALS.search(value[-40:])
    return len(found[1]) if found else 0
