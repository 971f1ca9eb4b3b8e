"""From a sample to the settings of a job, which are then tried on the whole sample."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click
import sqlalchemy as sa

from sidings.api import Rejected
from sidings_components.job.catalogs.standard import Catalog
from sidings_components.job.rules import DeclaredColumn, Rules
from sidings_components.job.sampling.column_types import Trial, tried, type_for
from sidings_components.job.sampling.sample import Sample, read_sample
from sidings_components.job.tables import NoTable, Table, declared_table, find_table
from sidings_kit.databases.connections import Database
from sidings_kit.records.batches import BadRow
from sidings_kit.records.delimited.layout import LayoutFinder
from sidings_kit.records.faults import Flaw, Unreadable, quoted
from sidings_kit.records.file import FileReader, InputFile
from sidings_kit.records.matching import Matcher, find_column, plain_name
from sidings_kit.records.rules import Rename
from sidings_kit.records.values.columns import Column, Undecided

_LONGEST_NAME = 60
_FAULTS_SHOWN = 5
# MySQL's limit on a row is 65,535 bytes, at four to a character.
_VARCHARS_TOGETHER = 15_000
_SPELLINGS = {"date-order": "order of day and month", "decimal-mark": "decimal mark"}


@dataclass(frozen=True)
class Proposal:
    rules: Rules
    open_settings: dict[str, list[str]]
    """Those that the user must choose, each with its choices."""
    doubts: Sequence[str]
    faults: Sequence[str]
    """Why the sample would be refused as things stand."""


def propose(path: Path, url: sa.URL, given: Rules) -> Proposal:
    """Raises `Rejected` if the sample cannot be read at all."""
    file = InputFile(click.format_filename(path.name), path.stat().st_size, "", lambda: path.open("rb"))
    try:
        sample = read_sample(file, given)
        if sample.has_header_line and _header_is_a_row(sample):
            sample = read_sample(file, replace(sample.rules, header=False))
            sample = replace(sample, doubts=["What the fields are called, as it has no header.", *sample.doubts])
    except Unreadable as unreadable:
        raise Rejected("\n".join(each.describe(file.name) for each in unreadable.flaws)) from None
    rules, doubts = _with_currency(sample), list(sample.doubts)
    if sample.has_header_line and (numbers := [each.name for each in sample.fields if each.name.isdecimal()]):
        doubts.append(f"Whether the line with {quoted(numbers[0])} is the header. If there is none, give --no-header.")
    matched: Sequence[Column | None]
    if table := _existing_table(url, rules):
        columns = table.columns(rules)
        in_turn = [each for each in columns if not each.optional]
        matched = in_turn if rules.header is False else [find_column(columns, each.name) for each in sample.fields]
    else:
        rules = _with_columns(sample, rules, doubts)
        matched = list(_declared_columns(rules))
    fields = sample.fields if table else [each for each in sample.fields if not each.is_blank]
    trials = [
        (column.name, tried(column.kind, field.values, rules, is_typed=sample.is_typed))
        for field, column in zip(fields, matched, strict=False)
        if column and column.kind and column.kind.setting
    ]
    rules, open_settings = _with_spellings(rules, trials, doubts)
    faults = _faults(file, table.columns(rules) if table else _declared_columns(rules), rules)
    return Proposal(rules, open_settings, doubts, [each.describe(file.name) for each in faults])


def _declared_columns(rules: Rules) -> list[Column]:
    return [Column(each.name, Catalog.kind(each.type, rules)) for each in declared_table(rules).columns]


def _existing_table(url: sa.URL, rules: Rules) -> Table | None:
    with closing(Database(url, creates_file=False)) as database:
        try:
            return find_table(database, rules, may_create=False)
        except NoTable:
            return None


def _header_is_a_row(sample: Sample) -> bool:
    """Whether it has a number or a date wherever the rows have, and so differs from them in nothing."""

    def is_text(values: Sequence[str]) -> bool:
        type_, _ = type_for("", values, sample.rules, is_typed=False)
        return type_.startswith(("VARCHAR", "TEXT"))

    typed = [each for each in sample.fields if each.values and not is_text(each.values[:100])]
    return bool(typed) and not any(is_text([each.name, *each.values[:100]]) for each in typed)


def _with_currency(sample: Sample) -> Rules:
    """One sign alone is noise. Several tell amounts apart, so those stay text."""
    amounts = (re.fullmatch(r"-?\s*(\D?)\s*[-\d.,\s]+(\D?)", each) for f in sample.fields for each in f.values)
    signs = {sign for each in amounts if each for sign in each.groups() if sign and unicodedata.category(sign) == "Sc"}
    return (
        replace(sample.rules, currency=tuple(signs)) if len(signs) == 1 and not sample.rules.currency else sample.rules
    )


def _with_columns(sample: Sample, rules: Rules, doubts: list[str]) -> Rules:
    columns: dict[str, DeclaredColumn] = {}
    renames: list[Rename] = []
    empty: list[str] = []
    room = _VARCHARS_TOGETHER
    alike = Counter(plain_name(each.name) for each in sample.fields)
    for place, field in enumerate(sample.fields, 1):
        if field.is_blank:
            continue
        name = _column_name(field.name) or f"field{place}"
        while plain_name(name) in columns:
            name = f"{name[: _LONGEST_NAME - 6]}_{place}"
        if plain_name(name) != plain_name(field.name) and rules.header is not False:
            by_name = field.name.isprintable() and "${" not in field.name and alike[plain_name(field.name)] == 1
            renames.append(Rename(from_=field.name if field.name and by_name else f"#{place}", to=name))
        type_, doubt = type_for(name, field.values, rules, is_typed=sample.is_typed)
        if size := re.fullmatch(r"VARCHAR\((\d+)\)", type_):
            room -= int(size[1])
            type_ = type_ if room >= 0 else "TEXT"
        columns[plain_name(name)] = DeclaredColumn(name=name, type=type_)
        doubts += filter(None, [doubt])
        empty += [] if field.values else [name]
    if empty:
        doubts.append(f"The types of the columns that are empty throughout, which are text: {', '.join(empty)}.")
    return replace(rules, column=tuple(columns.values()), rename=tuple(renames))


def _column_name(header: str) -> str:
    """In lower case with underscores, so that SQL needs no quotes for it."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", header)
    letters = "".join(each for each in unicodedata.normalize("NFKD", spaced) if not "\u0300" <= each <= "\u036f")
    name = re.sub(r"[\W_]+", "_", unicodedata.normalize("NFC", letters).casefold()).strip("_")
    return name.encode()[:_LONGEST_NAME].decode(errors="ignore")


def _with_spellings(
    rules: Rules, trials: Sequence[tuple[str, Trial]], doubts: list[str]
) -> tuple[Rules, dict[str, list[str]]]:
    """A setting holds for the whole file, so one column can settle another."""
    found: dict[str, Any] = {}
    open_settings = {}
    for setting, what in _SPELLINGS.items():
        own = [(name, each) for name, each in trials if each.reader.kind.setting == setting]
        if not own:
            continue
        possible = [way for way in own[0][1].reader.kind.spellings if all(way in each.spellings for _, each in own)]
        unclear = [(name, each.ambiguous) for name, each in own if each.ambiguous]
        if len(possible) == 1:
            found[setting.replace("-", "_")] = possible[0]
        elif not possible:
            doubts.append(f"The {what}, in which its columns differ. Each column of each file must show its own.")
        elif unclear:
            open_settings[setting], (name, value) = possible, unclear[0]
            choices = " or ".join(possible)
            doubts.append(f"The {what}: {quoted(value)} in {name} reads either way. Set {setting} to {choices}.")
    return replace(rules, **found), open_settings


def _faults(file: InputFile, columns: Sequence[Column], rules: Rules) -> list[Flaw]:
    flaws: list[Flaw] = []

    def reject(bad: BadRow) -> None:
        flaws.extend(bad.flaws)
        if len(flaws) >= _FAULTS_SHOWN:
            raise Unreadable

    try:
        reader = FileReader(file, LayoutFinder(Matcher(rules.table or "", columns, rules)), "")
        while True:
            try:
                deque(reader.batches(reject), maxlen=0)
                break
            except Undecided as doubt:
                flaws.clear()
                reader.settle(doubt)
    except Unreadable as unreadable:
        flaws += unreadable.flaws
    return flaws[:_FAULTS_SHOWN]
