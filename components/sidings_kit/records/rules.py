"""The settings that say how a file is read."""

from __future__ import annotations

import re
from typing import Literal
from zoneinfo import ZoneInfo

from sidings.api import Settings, extensions, setting, suggestion
from sidings_kit.records.trailer import trailer_of
from sidings_kit.records.values.date_formats import names_a_day

FIELD_LIMIT = 2**20
ROW_LIMIT = 4 * 2**20
UNPACKED_BYTES = 64 * 2**20
UNPACKED_RATIO = 200
SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|"}


def format_names() -> list[str]:
    return [getattr(each, "name", "") for each in extensions("sidings_formats")]


def no_such_format(name: str, known: list[str]) -> str:
    return f'"{name}" is not a format.{suggestion(name, known)} There are: {", ".join(known)}.'


class Rename(Settings):
    """A header that differs from its column's name by more than case, spacing or accents."""

    from_: str = setting("The name in the file, or a field's place, such as `#4`.")
    to: str = setting("The column of the table.")


class Empty(Settings):
    """What an empty cell of a column loads as, in place of NULL."""

    column: str = setting("The column of the table.")
    value: str = setting("Written as a cell would be. By default, text of no characters.", default="")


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

    def pick(self, text: str) -> str | None:
        """None if the pattern does not match."""
        found = re.search(self.pattern or "(?s)(.*)", text)
        return found and (found[1] or "")


class ReadingRules(Settings):
    """None means not said, so that one set of rules can override another, setting by setting."""

    format: str | None = setting(
        "`csv`, `fixed`, `xlsx`, `xls`, `ods`, `json`, `jsonl`, `xml`, `parquet`, or one that a plugin brings. "
        "By default the file's content or name gives it.",
        default=None,
    )
    sheet: str | None = setting("Which sheet of a workbook. By default, the one that fits.", default=None)
    record: str | None = setting("Where the records are in JSON or XML, such as `data/orders`.", default=None)
    width: tuple[int, ...] = setting("For fixed width: how many characters each field has, in turn.", default=())
    trailer: str | None = setting(
        "The line that must end each file. In it, `{rows}` is the count of rows, `{sum:COLUMN}` is a column's sum, "
        "and `{any}` is any text.",
        default=None,
    )
    allow_empty: bool | None = setting("Takes a file of no bytes as a file of no rows.", default=None)
    encoding: str | None = setting("Needed if not UTF-8, UTF-16 or Windows-1252.", default=None)
    separator: str | None = setting(
        "One or more characters, or `comma`, `semicolon`, `tab` or `bar`. By default the header gives it.",
        default=None,
        spaces=True,
    )
    quote: str | None = setting('The quote character, or `none`. By default `"`.', default=None)
    escape: str | None = setting("A character, such as `\\`, that escapes the next.", default=None)
    skip: tuple[str, ...] = setting(
        "A regular expression. A line in which it is found is not a row: a comment, a rule or a footer.", default=()
    )
    short_rows: bool | None = setting("A row that ends early has empty cells for the rest.", default=None)
    header: bool | None = setting("False if no line names the columns.", default=None)
    field: tuple[str, ...] = setting(
        "Without a header: the name of each field in turn. By default, the table's columns in order.", default=()
    )
    rename: tuple[Rename, ...] = setting("Maps a name in the file to a column.", default=())
    ignore: tuple[str, ...] = setting(
        "A column of the file that is not loaded, or one of the table that files leave out. `#4` is the fourth "
        "field, and `*` is each that the table lacks.",
        default=(),
    )
    fill: tuple[Fill, ...] = setting("Fills a column from the file's name, origin or receipt.", default=())
    null: tuple[str, ...] = setting("A cell that is written exactly so is NULL, in any column.", default=())
    empty: tuple[Empty, ...] = setting("What an empty cell of a column loads as.", default=())
    as_written: tuple[str, ...] = setting(
        'A text column, or `*`, whose cells load as they stand, even `5.01235E+12`, `\\N`, `="007"`, '
        "`'=1` and `Total`.",
        default=(),
    )
    date_format: tuple[str, ...] = setting(
        "For a spelling of dates that the loader does not know, in strptime's codes, such as `%d%m%Y`.", default=()
    )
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
    unpacked_limit: int | None = setting(
        f"The most bytes that a packed file or a workbook may unpack to. By default {UNPACKED_RATIO} times its size, "
        f"or {UNPACKED_BYTES} if that is more.",
        default=None,
    )

    def __post_init__(self) -> None:
        self._check_format()
        if self.encoding:
            try:
                "a".encode(self.encoding)
            except LookupError:
                raise self.error("encoding", f'"{self.encoding}" is not an encoding, such as cp1250.') from None
        self._check_marks()
        for pattern in self.skip:
            try:
                re.compile(pattern)
            except re.error as error:
                raise self.error("skip", f'"{pattern}" is not a regular expression: {error}.') from None
        for each in self.date_format:
            if not names_a_day(each):
                raise self.error("date_format", f'"{each}" does not give a year, a month and a day, as %d%m%Y does.')
        if self.time_zone:
            try:
                ZoneInfo(self.time_zone)
            except (KeyError, ValueError, OSError):
                raise self.error("time_zone", f'"{self.time_zone}" is not a time zone, such as Europe/Paris.') from None
        for name in ("field_limit", "row_limit", "unpacked_limit"):
            if (limit := getattr(self, name)) is not None and limit < 1:
                raise self.error(name, "a limit must be at least 1.")

    def _check_format(self) -> None:
        if self.format and self.format not in (known := format_names()):
            raise self.error("format", no_such_format(self.format, known))
        if any(each < 1 for each in self.width):
            raise self.error("width", "a width must be at least 1.")
        try:
            trailer_of(self.trailer)
        except ValueError as error:
            raise self.error("trailer", str(error)) from None

    def _check_marks(self) -> None:
        quote, escape = self.quote_mark, self.escape_mark
        if len(quote) > 1 or quote.isspace():
            raise self.error("quote", "the quote must be one character, or none.")
        if len(escape) > 1 or escape.isspace():
            raise self.error("escape", "the escape must be one character, such as \\.")
        if set(self.separator_mark or "") & {quote, escape, "\r", "\n"}:
            raise self.error("separator", "the separator cannot hold the quote, the escape or a line end.")

    @property
    def limits(self) -> tuple[int, int]:
        """Of a field, and of a row."""
        field_limit = self.field_limit or FIELD_LIMIT
        return field_limit, self.row_limit or max(ROW_LIMIT, 4 * field_limit)

    def most_unpacked(self, packed: int) -> int:
        return self.unpacked_limit or max(UNPACKED_BYTES, UNPACKED_RATIO * packed)

    @property
    def quote_mark(self) -> str:
        return "" if (self.quote or "").lower() == "none" else self.quote or '"'

    @property
    def escape_mark(self) -> str:
        """A quote that escapes a quote needs no setting."""
        return "" if self.escape in (None, self.quote_mark) else str(self.escape)

    @property
    def separator_mark(self) -> str | None:
        return "\t" if self.separator == "\\t" else SEPARATORS.get(self.separator or "", self.separator)

    def check_together(self) -> None:
        """For rules that are complete, with no more overrides to come."""
        if self.field and self.header is not False:
            raise self.error("field", "fields are named only for files without a header. Set header to false.")
