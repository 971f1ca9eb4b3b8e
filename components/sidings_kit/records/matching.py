"""Says which field of a file fills which column of a table."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

from sidings.api import suggestion
from sidings_kit.records.faults import FAULT_LIMIT, Flaw, Unreadable, quoted
from sidings_kit.records.rules import ReadingRules
from sidings_kit.records.trailer import trailer_of
from sidings_kit.records.values.columns import Column
from sidings_kit.records.values.kinds import Text
from sidings_kit.records.values.numbers import Exact

_LONGEST_NAME = 200
_PLACE = re.compile(r"#([1-9][0-9]{0,3})")


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """What is left of a name without its case, spacing, punctuation and accents."""
    letters = unicodedata.normalize("NFKD", name[:_LONGEST_NAME].casefold())
    return "".join(each for each in letters if each.isalnum() or each in "%#") or name.strip()


def find_column(columns: Iterable[Column], name: str) -> Column | None:
    alike = [each for each in columns if plain_name(each.name) == plain_name(name)]
    return next((each for each in alike if each.name == name.strip()), alike[0] if len(alike) == 1 else None)


class Matcher:
    """For all the files that go to one table by one set of rules."""

    is_open = False
    """There is no table, and each field is a column."""

    def __init__(self, table: str, columns: Sequence[Column], rules: ReadingRules) -> None:
        self.table = table
        self.columns = columns
        self.rules = rules
        self._renamed = {plain_name(each.from_): self.column(each.to, "rename") for each in rules.rename}
        self._ignored = {plain_name(each) for each in rules.ignore}
        self._filled = [self.column(each.column, "fill") for each in rules.fill]
        self.wanted = [
            each for each in columns if each not in self._filled and plain_name(each.name) not in self._ignored
        ]
        self.needed = [each for each in self.wanted if not each.optional]
        self._known = {plain_name(each.name) for each in columns} | self._ignored | self._renamed.keys()
        self.places = {int(found[1]) for each in self._known if (found := _PLACE.fullmatch(each))}
        """Those of the fields that a setting names by their place, counted from 1."""

    def column(self, name: str, setting: str) -> Column:
        if column := find_column(self.columns, name):
            return column
        hint = suggestion(name, (each.name for each in self.columns))
        cause = f"the setting {setting} names {quoted(name)}, which is not a column of {self.table}.{hint}"
        raise Unreadable(Flaw(None, "", cause, [setting]))

    def known_names(self, cells: Sequence[str]) -> int:
        return len(self._known.intersection(map(plain_name, set(cells))))

    def speaks_of(self, name: str) -> bool:
        """Whether a column or a setting has this name."""
        return plain_name(name) in self._known

    def is_ignored_by_name(self, name: str) -> bool:
        return plain_name(name) in self._ignored

    def ignores(self, name: str) -> bool:
        return self.is_ignored_by_name(name) or ("*" in self._ignored and not self.speaks_of(name))

    def must_be_empty(self, names: Sequence[str]) -> list[int]:
        """The indexes of the fields that have no name, and that no setting speaks of."""
        nameless = [index for index, name in enumerate(names) if not name and index + 1 not in self.places]
        return [] if "*" in self._ignored else nameless

    def match(self, names: Sequence[str], line: int | None) -> list[Column | None]:
        """None for a field that is not loaded."""
        matched: list[Column | None] = []
        flaws = self._ignored_twice(names, line)
        for field, name in enumerate(names, 1):
            key = f"#{field}" if field in self.places else plain_name(name)
            column = self._renamed.get(key) or find_column(self.columns, name)
            if not key or key in self._ignored or (column is None and "*" in self._ignored):
                column = None
            elif objection := self._objection(name, field, column, matched):
                flaws.append(Flaw(line, "", f"{quoted(name)} {objection}", ["ignore", "rename"], field))
            matched.append(column)
            if len(flaws) >= FAULT_LIMIT:
                raise Unreadable(*flaws)
        for each in self.needed:
            if each not in matched:
                cause = "the file has no such column. Add it, or map a field to it with the setting rename"
                way_out = ". To leave it NULL, name it in the setting ignore." if each.nullable else "."
                flaws.append(Flaw(line, each.name, cause + way_out, ["rename", "ignore"][: 1 + each.nullable]))
        if not flaws and not any(matched):
            flaws.append(Flaw(line, "", "every column of the file is in the setting ignore.", ["ignore"]))
        if flaws:
            raise Unreadable(*flaws)
        return matched

    def _ignored_twice(self, names: Sequence[str], line: int | None) -> list[Flaw]:
        """Whoever ignores one of two fields of a name wants the other in the table."""
        flaws = []
        for column in self.columns:
            if (key := plain_name(column.name)) in self._ignored and column not in self._filled:
                fields = [at for at, name in enumerate(names, 1) if plain_name(name) == key and at not in self.places]
                if len(fields) > 1:
                    cause = (
                        f"{len(fields)} fields are named {quoted(names[fields[0] - 1])}, and all would be ignored. "
                        f"In the setting ignore, name each by its place: {' or '.join(f'#{each}' for each in fields)}."
                    )
                    flaws.append(Flaw(line, column.name, cause, ["ignore"], fields[1]))
        return flaws

    def _objection(self, name: str, field: int, column: Column | None, matched: Sequence[Column | None]) -> str:
        if column is None:
            hint = suggestion(name[:_LONGEST_NAME].lower(), (each.name for each in self.wanted))
            return (
                f"is not a column of {self.table}.{hint} Correct it, or use the setting rename or ignore, "
                "where * ignores all such."
            )
        if column in matched:
            places = f"#{matched.index(column) + 1} or #{field}"
            return f"is a second field for the column {column.name}. Name {places} in the setting ignore or rename."
        if column in self._filled:
            return "is filled by the job, so the file must not have it. Name it in the setting ignore or rename."
        if column.kind is None:
            return "is a generated or binary column, which a file cannot fill. Name it in the setting ignore or rename."
        return ""


class OpenMatcher(Matcher):
    """For records that go to no table. Each field is text, unless the trailer adds it up."""

    is_open = True

    def __init__(self, rules: ReadingRules) -> None:
        trailer = trailer_of(rules.trailer)
        self._summed = set(map(plain_name, trailer.summed if trailer else ()))
        super().__init__("the records", [], rules)

    def column(self, name: str, setting: str) -> Column:
        return Column(name, Exact(self.rules.currency, None, None) if plain_name(name) in self._summed else Text())

    def known_names(self, cells: Sequence[str]) -> int:
        return sum(bool(each.strip()) for each in cells)

    def match(self, names: Sequence[str], line: int | None) -> list[Column | None]:
        matched: list[Column | None] = []
        taken = {each.name for each in self._filled}
        for field, name in enumerate(names, 1):
            key = f"#{field}" if field in self.places else plain_name(name)
            is_left_out = not key or key in self._ignored or ("*" in self._ignored and key not in self._renamed)
            matched.append(column := None if is_left_out else self._renamed.get(key) or self.column(name, ""))
            if column and column.name in taken:
                cause = f"{quoted(column.name)} names two fields. Name #{field} in the setting ignore or rename."
                raise Unreadable(Flaw(line, "", cause, ["ignore", "rename"], field))
            taken.update([column.name] if column else ())
        if not any(matched):
            raise Unreadable(Flaw(line, "", "the records have no field that is not ignored.", ["ignore"]))
        return matched
