"""One file, read against one table."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import pairwise
from typing import TYPE_CHECKING, BinaryIO

from sidings_kit.records import ending
from sidings_kit.records.batches import BadRow, Batch, ListBatch, Source
from sidings_kit.records.cells import Cells
from sidings_kit.records.delimited.layout import TITLE_LIMIT, Layout, LayoutFinder
from sidings_kit.records.delimited.rows import Rows, RowSplitter
from sidings_kit.records.delimited.syntax import Syntax
from sidings_kit.records.delimited.text import Blocks
from sidings_kit.records.encodings import WESTERN, find_encoding, shown_name
from sidings_kit.records.faults import FAULT_LIMIT, Flaw, Unreadable, counted, quoted
from sidings_kit.records.rules import ROW_LIMIT
from sidings_kit.records.values.columns import Undecided

if TYPE_CHECKING:
    from sidings_kit.records.delimited.arrow import ArrowReader

ARROW_FROM_BYTES = 2 * 2**20
"""Below this size, importing pyarrow takes longer than it saves."""


@dataclass(frozen=True)
class InputFile:
    name: str
    size: int
    sha256: str
    open: Callable[[], BinaryIO]
    origin: str = ""
    progress: Callable[[int], None] = lambda _offset: None


class FileReader:
    """Each pass starts from the top. What the columns have shown of their spelling is kept between passes."""

    def __init__(self, file: InputFile, finder: LayoutFinder, receipt: str) -> None:
        """Reads as far as the header. Raises `Unreadable`."""
        self._file = file
        self._rules = rules = finder.matcher.rules
        with file.open() as stream:
            self.encoding = find_encoding(stream, rules.encoding)
        try:
            self.layout = self._find_layout(finder)
            sources = {"file-name": file.name, "origin": file.origin, "receipt": receipt}
            self.cells = Cells(finder.matcher, self.layout.columns, sources)
        except Unreadable as unreadable:
            unreadable.encoding = self.encoding
            raise
        self.skipped = 0
        """After a pass: how many lines were neither the header nor rows."""
        self.has_line_end = True
        """After a pass: False if the file ends inside its last row's line."""
        self._last_cells: Sequence[str] = ()

    def batches(self, reject: Callable[[BadRow], None], *, fast: bool = True) -> Generator[Batch]:
        """One for each block, if only an empty one. Raises `Unreadable`, or `Undecided`, which needs `settle`."""
        arrow, last_block, faults = None, b"", 0
        fast = fast and self._suits_arrow()

        def locate_and_reject(bad: BadRow) -> None:
            nonlocal faults
            faults += 1
            reject(BadRow(bad.source, self._located(bad.source, *bad.flaws)) if faults <= FAULT_LIMIT else bad)

        with self._body() as (blocks, splitter):
            while block := blocks.take():
                last_block = block
                if fast and not arrow and splitter.usual_width:
                    arrow = self._arrow_reader(splitter.usual_width)
                is_plain = len(block) <= min(self._rules.limits) and not splitter.may_repeat_header(block)
                if arrow and is_plain and (taken := arrow.read(block)):
                    blocks.advance(taken.lines, block[taken.size :])
                    splitter.skipped += taken.empty_lines
                    self._last_cells = taken.last_cells
                    yield taken.batch
                else:
                    yield self._checked(splitter.split(block), locate_and_reject)
        self.skipped = len(self.layout.titles) + splitter.skipped
        self.has_line_end = not self._ends_in_a_row(last_block)
        self._refuse_year_first()
        self._refuse_total()

    def settle(self, doubt: Undecided) -> None:
        """Reads on until the column shows its spelling."""
        index = next(index for index, reader in self.cells.readers if reader is doubt.reader)
        flaw = doubt.reader.ambiguity(doubt.text, doubt.line)
        for cells, source in self._rows():
            doubt.reader.observe(cells[index], source.line)
            if not doubt.reader.is_ambiguous(doubt.text):
                return
            if source.line == doubt.line:
                [flaw] = self._located(source, flaw._replace(field=index + 1))
        raise Unreadable(flaw._replace(cause=doubt.reader.ambiguity(doubt.text, doubt.line).cause))

    def sign_of_cut(self) -> str:
        """After a pass that found no line end: what is odd about the last value, if anything."""
        last = self._last_cells[-1]
        with closing(self._rows()) as rows:
            usual = ending.lost_decimals(last, (cells[-1] for (cells, _), _ in pairwise(rows)))
        return f"its last value is {quoted(last)}, where all above it have {counted(usual, 'decimal')}" if usual else ""

    @property
    def detected_encoding(self) -> str:
        """Its name, unless it is Unicode or a setting gave it."""
        return shown_name(WESTERN) if self.encoding == WESTERN and not self._rules.encoding else ""

    def as_written(self, text: str) -> bytes:
        return text.encode(self.encoding)

    @property
    def head(self) -> str:
        return "".join([self._mark, *self.layout.titles, *self.layout.header])

    def _find_layout(self, finder: LayoutFinder) -> Layout:
        with self._blocks() as blocks:
            top = _top(blocks)
            self._mark = "\ufeff" if blocks.has_mark else ""
        lines = [each.decode() for each in top]
        if not blocks.at_end or len(top) > 2 * TITLE_LIMIT or "".join(lines).strip(" \t\r\n\x1a,;|"):
            return finder.find(lines)
        if self._rules.allow_empty:
            return Layout(Syntax(","), titles=lines)
        cause = "the file is empty. Check that its export worked. If that means no rows, set allow-empty."
        raise Unreadable(Flaw(None, "", cause, ["allow-empty"]))

    @contextmanager
    def _blocks(self) -> Iterator[Blocks]:
        with self._file.open() as stream:
            _, row_limit = self._rules.limits
            yield Blocks(stream, self.encoding, row_limit, self._file.progress, declared=bool(self._rules.encoding))

    @contextmanager
    def _body(self) -> Iterator[tuple[Blocks, RowSplitter]]:
        with self._blocks() as blocks:
            head = [*self.layout.titles, *self.layout.header]
            size, top = len("".join(head).encode()), b""
            while not blocks.at_end and len(top) < size:
                top += blocks.take()
            blocks.advance(len(head), top[size:])
            yield blocks, RowSplitter(blocks, self.layout, self._rules)

    def _rows(self) -> Generator[tuple[list[str], Source]]:
        """A slow pass of its own, for what few files need."""
        with self._body() as (blocks, splitter):
            while block := blocks.take():
                rows = splitter.split(block)
                yield from zip(rows.cells, rows.sources, strict=True)
                if rows.ending:
                    raise rows.ending

    def _checked(self, rows: Rows, reject: Callable[[BadRow], None]) -> ListBatch:
        batch, bad_rows, stop = self.cells.read(rows.cells, rows.sources)
        for bad in sorted([*rows.bad, *bad_rows]):
            if not stop or bad.source < stop.source:
                reject(bad)
        if stop and isinstance(stop.error, Unreadable):
            raise Unreadable(*self._located(stop.source, *stop.error.flaws))
        if error := stop.error if stop else rows.ending:
            raise error
        self._last_cells = rows.cells[-1] if rows.cells else self._last_cells
        return batch

    def _located(self, source: Source, *flaws: Flaw) -> list[Flaw]:
        return [self.layout.syntax.located(each, source.text) for each in flaws]

    def _ends_in_a_row(self, last_block: bytes) -> bool:
        """A trailer that the setting skip matches shows that the rows above it are whole."""
        rest = last_block[max(last_block.rfind(b"\n"), last_block.rfind(b"\r")) + 1 :].decode()
        is_row = rest.strip() and not rest.endswith("\x1a") and not self.layout.syntax.skips(rest)
        return bool(is_row and self._last_cells)

    def _refuse_year_first(self) -> None:
        for index, reader in self.cells.readers:
            if doubt := reader.may_begin_with_year():
                text, flaw = doubt
                source = next(source for cells, source in self._rows() if cells[index] == text)
                raise Unreadable(*self._located(source, flaw._replace(line=source.line, field=index + 1)))

    def _refuse_total(self) -> None:
        last = self._last_cells
        label = ending.total_label(last)
        if label is None or self.cells.is_as_written(self.layout.columns[label]):
            return
        if ending.is_total(last, label, (cells for (cells, _), _ in pairwise(self._rows()))):
            [(_, source)] = deque(self._rows(), maxlen=1)
            cause = (
                f"the last row is called {quoted(last[label])}, and holds the sums of the rows above. Remove it, or "
                "match it with the setting skip. If it is a row like the others, name the column in as-written."
            )
            flaw = Flaw(source.line, self.layout.names[label], cause, ["skip", "as-written"], label + 1)
            raise Unreadable(*self._located(source, flaw))

    def _suits_arrow(self) -> bool:
        syntax = self.layout.syntax
        is_usual = syntax.quote.isascii() and not syntax.is_spaced
        return self._file.size >= ARROW_FROM_BYTES and is_usual and find_spec("pyarrow") is not None

    def _arrow_reader(self, width: int) -> ArrowReader:
        from sidings_kit.records.delimited.arrow import ArrowReader

        return ArrowReader(self.layout, width, self.cells.readers, self.cells.constants)


def _top(blocks: Blocks) -> list[bytes]:
    """Enough lines to find the header in."""
    lines: list[bytes] = []
    size = 0
    while len(lines) <= 2 * TITLE_LIMIT and size < ROW_LIMIT and not blocks.at_end:
        block = blocks.take()
        lines += block.splitlines(keepends=True)
        size += len(block)
        blocks.advance_over(block, len(block))
    return lines[: 2 * TITLE_LIMIT + 1]
