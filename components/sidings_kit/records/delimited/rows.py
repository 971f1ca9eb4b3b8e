"""Splits blocks into rows with the standard library. This path defines what a file means, and finds its faults."""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence

from sidings_kit.records.batches import BadRow, Source
from sidings_kit.records.delimited.layout import BLANKS, Layout, is_blank
from sidings_kit.records.delimited.text import Blocks
from sidings_kit.records.faults import Flaw, Unreadable, counted, quoted
from sidings_kit.records.rules import ReadingRules
from sidings_kit.records.scanning import Rows
from sidings_kit.records.values.kinds import Text
from sidings_kit.records.values.numbers import Number

_LINE_ENDS = re.compile(r"[\r\n]+")
_DIGITS = re.compile(r"-?[0-9]+(\.[0-9]+)?")


class RowSplitter:
    def __init__(self, blocks: Blocks, layout: Layout, rules: ReadingRules) -> None:
        self._blocks = blocks
        self._layout = layout
        self._rules = rules
        self._field_limit, self._row_limit = rules.limits
        # A lone name may well be a value too.
        self._header = "".join(layout.header).rstrip("\r\n") if len(layout.names) > 1 else ""
        self.skipped = 0
        """The lines so far that are empty, or that the setting skip matches."""
        self.usual_width: int | None = None
        """How many fields the rows have, counting empty ones that trail. Known after the first rows."""

    def split(self, block: bytes) -> Rows:
        records, sources, ending = self._records(block)
        if self.usual_width is None and records:
            self.usual_width = self._find_usual_width(records)
        width = len(self._layout.names)
        needs_a_look = self._layout.must_be_empty or b"\0" in block or self.may_repeat_header(block)
        rows = Rows([], [], ending)
        for cells, source in zip(records, sources, strict=True):
            if len(cells) != width or needs_a_look or len(source.text) > self._field_limit:
                if self._rules.short_rows:
                    cells += [""] * (width - len(cells))
                if flaws := self._repeated_header(source) or self._flaws(cells, source.line):
                    rows.bad.append(BadRow(source, flaws))
                    continue
                del cells[width:]
            rows.sources.append(source)
        return rows

    def may_repeat_header(self, block: bytes) -> bool:
        return bool(self._header) and self._header.encode() in block

    def _repeated_header(self, source: Source) -> list[Flaw]:
        """In a table of text, nothing else would keep it out."""
        if source.text.removeprefix("\ufeff").rstrip("\r\n") != self._header:
            return []
        return [Flaw(source.line, "", "the header comes again, as where files were joined. Remove this line.")]

    def _records(self, block: bytes) -> tuple[list[list[str]], list[Source], Unreadable | None]:
        raw_lines = block.splitlines(keepends=True)
        lines = list(map(bytes.decode, raw_lines))
        syntax, first = self._layout.syntax, self._blocks.line
        spaced_quote = f" {syntax.quote}" if syntax.quote and f" {syntax.quote}".encode() in block else ""
        records: list[list[str]] = []
        sources: list[Source] = []
        done = 0
        try:
            for end, cells in syntax.records(lines, strict=True):
                text = lines[done] if end == done + 1 else "".join(lines[done:end])
                if len(text) * 4 > self._row_limit and len(text.encode()) > self._row_limit:
                    return records, sources, self._blocks.too_long(first + done)
                if end > done + 1 and (swallowed := self._swallowed_rows(cells, first + done)):
                    return records, sources, Unreadable(syntax.located(swallowed, text))
                if spaced_quote and cells and spaced_quote in text:
                    cells = self._without_spaced_quotes(cells, text)
                if (cells and cells[0].strip(BLANKS)) or not is_blank(cells):
                    records.append(cells)
                    sources.append(Source(first + done, text, cells))
                else:
                    self.skipped += 1
                done = end
        except csv.Error as error:
            if "end of data" not in str(error):
                cause = "a quoted field goes on after its closing quote, or was never closed. Double a quote in a field"
                return records, sources, _wrong_quote(first + done, f"{cause}, or set escape", "escape")
            if self._blocks.at_end:
                return records, sources, _wrong_quote(first + done, "a quote is opened and never closed")
        unfinished = b"".join(raw_lines[done:])
        if len(unfinished) > self._row_limit:
            return records, sources, self._blocks.too_long(first + done)
        self._blocks.advance(done, unfinished, syntax.quote.encode() if unfinished and not syntax.escape else b"")
        return records, sources, None

    def _without_spaced_quotes(self, cells: list[str], record: str) -> list[str]:
        syntax = self._layout.syntax
        has_one = any(each.startswith(" ") and each.lstrip(" ").startswith(syntax.quote) for each in cells)
        return syntax.cells_between_spaces(record) if has_one and not syntax.is_spaced else cells

    def _swallowed_rows(self, cells: Sequence[str], line: int) -> Flaw | None:
        """A field that begins with a quote, as in `"Big Sky poster`, runs on to one that ends with one, as in `12"`."""
        separator, width = self._layout.syntax.separator, len(cells)
        for index, cell in enumerate(cells if width > 1 and not self._rules.quote else ()):
            if cell.count(separator) >= width - 1 and len(parts := _LINE_ENDS.split(cell)) > 1:
                rows = [each.split(separator) for each in parts]
                rows[0][:0], rows[-1] = cells[:index], [*rows[-1], *cells[index + 1 :]]
                if all(len(each) == width and all(self._layout.typed_cells(each)) for each in rows):
                    cause = (
                        f"a quoted field runs over {len(rows)} lines that are each a whole row. Set quote to none if "
                        'quotes are text in this file, or to " if the field is meant so.'
                    )
                    return Flaw(line, "", cause, ["quote"], index + 1)
        return None

    def _flaws(self, cells: Sequence[str], line: int) -> list[Flaw]:
        names = self._layout.names
        if len(cells) < len(names):
            cause = (
                f"the row has {counted(len(cells), 'field')}, not {len(names)}, and ends before this column. "
                "If rows leave out their last empty fields, set short-rows. If it is not a row, match it with skip."
            )
            return [Flaw(line, names[len(cells)] or f"#{len(cells) + 1}", cause, ["short-rows", "skip"])]
        if len(cells) > len(names) and not self._only_trails(cells):
            cause = (
                f"the row has {len(cells)} fields, not {len(names)}. {self._layout.syntax.too_many_fields} "
                f"If it is a column without a name, name it #{len(cells)} in the setting ignore or rename."
            )
            if len(names) == 1 and self._layout.header:
                cause += f" If {quoted(names[0])} is a title, match it with the setting skip."
            return [Flaw(line, "", cause, ["ignore", "rename"])]
        flaws = []
        for index, (name, cell) in enumerate(zip(names, cells, strict=False)):
            field = index + 1
            if index in self._layout.must_be_empty and cell.strip(BLANKS):
                cause = f"is in a column that has no name. Name it #{field} in the setting ignore or rename."
                flaws.append(Flaw(line, str(field), f"{quoted(cell)} {cause}", ["ignore", "rename"], field))
            elif "\0" in cell:
                flaws.append(Flaw(line, name, f"{quoted(cell)} holds a NUL character.", field=field))
            elif len(cell) > self._field_limit:
                cause = f"{quoted(cell)} has {len(cell)} characters, and field-limit is {self._field_limit}."
                flaws.append(Flaw(line, name, cause, ["field-limit"], field))
        return flaws

    def _only_trails(self, cells: Sequence[str]) -> bool:
        extra = cells[len(self._layout.names) :]
        # White space there was written as padding. It is no empty cell that was pushed out.
        return is_blank(extra) and (len(cells) == self.usual_width or all(extra) or not self._may_have_shifted(cells))

    def _may_have_shifted(self, cells: Sequence[str]) -> bool:
        """Whether an empty last cell was perhaps pushed out by a separator that was not quoted, as in `4,99,`."""
        columns = self._layout.columns
        last = cells[len(columns) - 1]
        if len(columns) < 2:
            return False
        if not last or (columns[-1] and not columns[-1].nullable):
            return False
        before = columns[-2]
        return before is None or isinstance(before.kind, Text) or self._may_be_split_number(cells)

    def _may_be_split_number(self, cells: Sequence[str]) -> bool:
        width = len(self._layout.columns)
        before = self._layout.columns[-2]
        is_number = before is not None and isinstance(before.kind, Number) and self._layout.syntax.separator == ","
        return is_number and "." not in cells[width - 2] and bool(_DIGITS.fullmatch(cells[width - 1]))

    def _find_usual_width(self, records: Sequence[Sequence[str]]) -> int:
        width = len(self._layout.names)
        widths = set(map(len, records))
        if len(widths) > 1 or min(widths) <= width:
            return width
        _, header = self._layout.syntax.first_record(self._layout.header)
        all_split = all(self._may_have_shifted(each) and self._may_be_split_number(each) for each in records)
        return width if all_split and len(header) not in widths else widths.pop()


def _wrong_quote(line: int, cause: str, *settings: str) -> Unreadable:
    return Unreadable(Flaw(line, "", f"{cause}. If no field is quoted, set quote to none.", [*settings, "quote"]))
