"""Proposes a column's type from its values. The loader's own readers say which values fit."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from sidings_components.job.rules import Rules
from sidings_kit.records.faults import Unreadable, quoted
from sidings_kit.records.values.columns import Column, ColumnReader, Conventions, Undecided
from sidings_kit.records.values.dates import Day, TimeOfDay, Timestamp
from sidings_kit.records.values.kinds import Kind, Unfit
from sidings_kit.records.values.numbers import DOUBLE_DIGITS, Exact
from sidings_kit.records.values.typed import Code, JsonText, Numeral

_TEXT_SIZES = (50, 100, 255)
_MOST_DIGITS = 38
# Leading zeros, a telephone's plus, or a long run of digits.
_CODE = re.compile(r'\s*(="|0[0-9]|\+[0-9 ]{7,}$|[0-9]{12,}\s*$|[0-9]{3} [0-9]{3} [0-9]{3}$)')
_NAME_OF_A_CODE = re.compile(r"code(_|$)|(^|_)(zip|plz|sku|ean|gtin|upc|isbn|iban|phone|tel|account|ref|no|nr)(_|$)")
_NAME_OF_A_DATE = re.compile(r"date|datum|fecha|(^|_)(day|on)$")


@dataclass
class Trial:
    """A column's values, read as one kind."""

    reader: ColumnReader
    unfit: list[str] = field(default_factory=list)
    ambiguous: str = ""
    """A value that reads in two ways."""

    @property
    def spellings(self) -> set[str]:
        """Those that its values leave possible."""
        return {*self.reader.possible, *(["YMD"] if self.reader.may_begin_with_year() else [])}


def tried(kind: Kind, values: Sequence[str], rules: Rules, *, is_typed: bool) -> Trial:
    if isinstance(kind, Day) and rules.date_format:
        kind = kind.with_formats(rules.date_format)
    spelling = {"date-order": rules.date_order, "decimal-mark": rules.decimal_mark}.get(kind.setting)
    reader = ColumnReader(Column("", kind), kind, Conventions(spelling, is_typed=is_typed))
    trial = Trial(reader)
    for each in values:
        reader.observe(each, None)
    for each in values:
        try:
            (reader.read_typed if is_typed else reader.read)(each, None)
        except Undecided:
            trial.ambiguous = trial.ambiguous or each
        except (Unfit, Unreadable):
            trial.unfit.append(each)
            if len(trial.unfit) > len(values) // 2:
                break
    if doubt := reader.may_begin_with_year():
        trial.ambiguous = doubt[0]
    return trial


def type_for(name: str, values: Sequence[str], rules: Rules, *, is_typed: bool) -> tuple[str, str]:
    """The type, and what is in doubt about it."""
    if not values:
        return "TEXT", ""
    if all(each.strip().lower() in ("true", "false") for each in values):
        return "BOOLEAN", ""
    doubt = ""
    for type_, kind in _candidates(name, values, rules, is_typed=is_typed):
        trial = tried(kind, values, rules, is_typed=is_typed)
        if not trial.unfit and (type_ := type_ or _number_type(values, trial)):
            return type_, ""
        if 0 < len(trial.unfit) <= len(values) // 2 and not doubt:
            doubt = f"The type of {name}. It is text only because {quoted(trial.unfit[0])} is not {kind.noun}."
        elif type_ == "TIMESTAMP" and all(kind.parse(each, trial.reader.possible[0]) for each in values):
            doubt = f"The type of {name}. It is text, as TIMESTAMP may not keep all of {quoted(trial.unfit[0])}."
    longest = max(map(len, values))
    sizes = [] if any(isinstance(each, JsonText) for each in values) else _TEXT_SIZES
    return next((f"VARCHAR({size})" for size in sizes if 2 * longest <= size), "TEXT"), doubt


def _candidates(name: str, values: Sequence[str], rules: Rules, *, is_typed: bool) -> list[tuple[str, Kind]]:
    """A number's type depends on its digits, and is left empty."""
    number: list[tuple[str, Kind]] = [("", Exact(rules.currency, None, None))]
    times: list[tuple[str, Kind]] = [
        ("DATE", Day(rules.date_order)),
        ("TIMESTAMP", Timestamp(rules.date_order, rules.time_zone, 0, keeps_zone=False)),
        ("TIME", TimeOfDay(0)),
    ]
    is_code = any(isinstance(each, Code) or _CODE.match(each) for each in values)
    if all(re.fullmatch(r"\s*[0-9]+\s*", each) for each in values):
        # 20260102 is a date only by its column's name, and a code may have leading zeros in the next file.
        times = times if _NAME_OF_A_DATE.search(name) or rules.date_format else []
        is_text = is_typed and not any(isinstance(each, Numeral) for each in values)
        is_code = is_code or is_text or bool(_NAME_OF_A_CODE.search(name))
    return times + ([] if is_code else number)


def _number_type(values: Sequence[str], trial: Trial) -> str:
    """Empty if some database would not keep them."""
    numbers: list[Decimal] = []
    for each in values:
        reader = trial.reader.for_cell(each)
        numbers += filter(
            lambda found: found is not None, (reader.kind.parse(each.strip(), s) for s in reader.possible)
        )
    written = [f"{each.copy_abs():f}".partition(".") for each in numbers]
    if not written or any(len((whole + fraction).strip("0")) > DOUBLE_DIGITS for whole, _, fraction in written):
        return ""
    digits, scale = max(len(each[0]) for each in written), max(len(each[2]) for each in written)
    if not scale and digits <= DOUBLE_DIGITS:
        return "BIGINT"
    precision = max(digits + 4, 10) + max(scale, 2)
    return f"DECIMAL({precision}, {max(scale, 2)})" if precision <= _MOST_DIGITS else ""
