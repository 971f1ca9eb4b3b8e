"""The settings that say how a file is read and loaded."""

from __future__ import annotations

import dataclasses
import re
from pathlib import Path
from typing import Literal
from zoneinfo import ZoneInfo

from sidings.api import Settings, setting

FIELD_LIMIT = 2**20
ROW_LIMIT = 4 * 2**20
SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|"}


class DeclaredColumn(Settings):
    """A column of the table that the job creates if it is missing."""

    name: str = setting("The column's name.")
    type: str = setting(
        "VARCHAR(n), CHAR(n), TEXT, SMALLINT, INTEGER, BIGINT, DECIMAL(p, s), DOUBLE, BOOLEAN, DATE, TIME or TIMESTAMP."
    )
    required: bool = setting("Makes it NOT NULL.", default=False)


class Rename(Settings):
    """A header that differs from its column's name by more than case, spacing or accents."""

    from_: str = setting("The name in the file.")
    to: str = setting("The column of the table.")


class Fill(Settings):
    """A column that gets the same value in each row of a file."""

    column: str = setting("The column of the table.")
    from_: Literal["file-name", "origin", "receipt"] = setting("Where the value comes from.")
    pattern: str | None = setting("A regular expression whose first group picks a part of it.", default=None)

    def __post_init__(self) -> None:
        try:
            groups = re.compile(self.pattern or "()").groups
        except re.error as error:
            raise self.error("pattern", f"the pattern is not a regular expression: {error}.") from None
        if not groups:
            raise self.error("pattern", "the pattern needs a group in parentheses, as in ([a-z]+)-.")


class Rules(Settings):
    """How a file is read and loaded. None means not said, so that `files` can override one rule at a time."""

    table: str | None = setting("The table, as `name` or `schema.name`.", default=None)
    column: tuple[DeclaredColumn, ...] = setting("The columns with which a missing table is created.", default=())
    mode: Literal["insert", "upsert", "replace"] | None = setting(
        "`insert`, the default, adds rows. `upsert` updates those whose key exists. `replace` first deletes what "
        "earlier files of this name and origin loaded.",
        default=None,
    )
    key: tuple[str, ...] = setting(
        "A column of the key that `upsert` matches, if not the primary key. A created table gets it as its own.",
        default=(),
    )
    allow_repeats: bool | None = setting("Loads the same bytes from the same origin again.", default=None)
    rejects: Path | None = setting(
        "Loads the good rows of a faulty file, and writes the others below this folder.", default=None
    )
    encoding: str | None = setting("Needed if not UTF-8, UTF-16 or Windows-1252.", default=None)
    separator: str | None = setting(
        "One character, or `comma`, `semicolon`, `tab` or `bar`. By default the header gives it.", default=None
    )
    header: bool | None = setting("False if no line names the columns.", default=None)
    field: tuple[str, ...] = setting(
        "Without a header: the name of each field in turn. By default, the table's columns in order.", default=()
    )
    rename: tuple[Rename, ...] = setting("Maps a name in the file to a column.", default=())
    ignore: tuple[str, ...] = setting(
        "A column of the file that is not loaded, or one of the table that files leave out.", default=()
    )
    fill: tuple[Fill, ...] = setting("Fills a column from the file's name, origin or receipt.", default=())
    date_order: Literal["DMY", "MDY", "YMD"] | None = setting("How to read 03/04/2026.", default=None)
    decimal_mark: Literal["point", "comma"] | None = setting("How to read 1,234 and 1.234.", default=None)
    currency: tuple[str, ...] = setting("A sign or code that amounts may carry, such as € or EUR.", default=())
    time_zone: str | None = setting(
        "Such as Europe/Paris. Needed where a time has an offset and its column has none, or the reverse.",
        default=None,
    )
    field_limit: int | None = setting(f"The most characters in a field: {FIELD_LIMIT} by default.", default=None)
    row_limit: int | None = setting(
        f"The most bytes in a row. By default {ROW_LIMIT}, or four times `field-limit` if that is more.", default=None
    )

    def __post_init__(self) -> None:
        if self.encoding:
            try:
                "a".encode(self.encoding)
            except LookupError:
                raise self.error("encoding", f'"{self.encoding}" is not an encoding, such as cp1250.') from None
        mark = self.separator_mark
        if mark and (len(mark) != 1 or mark in '"\r\n'):
            raise self.error("separator", f"the separator must be one character, or one of: {', '.join(SEPARATORS)}.")
        if self.time_zone:
            try:
                ZoneInfo(self.time_zone)
            except (KeyError, ValueError, OSError):
                raise self.error("time_zone", f'"{self.time_zone}" is not a time zone, such as Europe/Paris.') from None
        for name, limit in (("field_limit", self.field_limit), ("row_limit", self.row_limit)):
            if limit is not None and limit < 1:
                raise self.error(name, "a limit must be at least 1.")

    @property
    def separator_mark(self) -> str | None:
        return SEPARATORS.get(self.separator or "", self.separator)

    def check_together(self) -> None:
        """For rules that are complete, with no more overrides to come."""
        if self.field and self.header is not False:
            raise self.error("field", "fields are named only for files without a header. Set header to false.")
        if self.mode != "replace":
            return
        if not self.marks_of_file:
            raise self.error(
                "mode",
                "replace must know which rows a file loaded. Fill a column from the receipt, or one from the "
                "file-name and one from the origin.",
            )
        if self.rejects:
            raise self.error("rejects", "replace cannot go with rejects: the fixed rows would replace the good ones.")

    @property
    def marks_of_file(self) -> list[Fill]:
        """The filled columns by which a file's rows can be found again."""
        whole = {fill.from_: fill for fill in self.fill if not fill.pattern}
        if "receipt" in whole:
            return [whole["receipt"]]
        return list(whole.values()) if len(whole) == 2 else []

    def overridden_by(self, other: Rules) -> Rules:
        names = [each.name for each in dataclasses.fields(Rules)]
        said = [{name: getattr(rules, name) for name in names} for rules in (self, other)]
        return Rules(**said[0] | {name: value for name, value in said[1].items() if value not in (None, ())})
