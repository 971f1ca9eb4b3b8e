"""Reads delimited text."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import TYPE_CHECKING, BinaryIO

from sidings_kit.records.batches import Source
from sidings_kit.records.delimited.layout import TITLE_LIMIT, Layout, LayoutFinder
from sidings_kit.records.delimited.rows import RowSplitter
from sidings_kit.records.delimited.syntax import Syntax
from sidings_kit.records.delimited.text import Blocks, open_blocks
from sidings_kit.records.encodings import find_encoding
from sidings_kit.records.faults import Flaw, Unreadable
from sidings_kit.records.rules import ROW_LIMIT
from sidings_kit.records.scanning import Checked, Content, Rows, Scanner, SourceWriter, TextWriter
from sidings_kit.records.trailer import trailer_of

if TYPE_CHECKING:
    from sidings_kit.records.arrow import FastPath
    from sidings_kit.records.delimited.arrow import ArrowReader


class DelimitedScanner(Scanner):
    may_end_in_total = may_have_trailer = True

    def __init__(self, content: Content, finder: LayoutFinder) -> None:
        super().__init__(content, finder)
        with content.open() as stream:
            self.encoding = find_encoding(stream, self.rules.encoding)
        try:
            self._layout = layout = self._find_layout(finder)
        except Unreadable as unreadable:
            unreadable.encoding = self.encoding
            raise
        self.names, self.columns, self.header_lines = layout.names, layout.columns, int(bool(layout.header))

    def scan(self, fast: FastPath | None) -> Generator[Rows | Checked]:
        """One for each block, if only an empty one."""
        arrow, last_block, has_rows = None, b"", False
        with self._body() as (blocks, splitter):
            while block := blocks.take():
                last_block = block
                if fast and not arrow and splitter.usual_width and self._layout.syntax.suits_arrow:
                    arrow = self._arrow_reader(splitter.usual_width, fast)
                is_plain = len(block) <= min(self.rules.limits) and not splitter.may_repeat_header(block)
                if arrow and is_plain and (taken := arrow.read(block, blocks.line)):
                    blocks.advance(taken.lines, block[taken.size :])
                    splitter.skipped += taken.empty_lines
                    has_rows = True
                    yield Checked(taken.batch, taken.last_cells)
                else:
                    rows = splitter.split(block)
                    has_rows = has_rows or bool(rows.sources)
                    yield rows
        self.trailer = blocks.trailer
        self.skipped = len(self._layout.titles) + splitter.skipped + blocks.trailer_lines
        self.has_line_end = not (has_rows and self._ends_in_a_row(last_block))

    def sources_at(self, lines: Iterable[int]) -> Generator[Source]:
        """A row begins on each, so the lines between are only counted."""

        def noted(raw: bytes) -> str:
            taken.append(raw.decode())
            return taken[-1]

        with self._body() as (blocks, _splitter):
            following = blocks.line
            rest = chain.from_iterable(block.splitlines(keepends=True) for block in iter(blocks.take, b""))
            for line in lines:
                taken: list[str] = []
                _, cells = next(self._layout.syntax.records(map(noted, islice(rest, line - following, None))))
                following = line + len(taken)
                yield Source(line, "".join(taken), cells)

    def located(self, flaw: Flaw, source: Source) -> Flaw:
        return self._layout.syntax.located(flaw, source.text)

    def source_writer(self, stream: BinaryIO) -> SourceWriter:
        return TextWriter(stream, self.encoding, "".join([self._mark, *self._layout.titles, *self._layout.header]))

    def _layout_of(self, lines: Sequence[str], finder: LayoutFinder) -> Layout:
        return finder.find(lines)

    def _find_layout(self, finder: LayoutFinder) -> Layout:
        with open_blocks(self.content, self.encoding, self.rules) as blocks:
            top = _top(blocks)
            self._mark = "\ufeff" if blocks.has_mark else ""
        lines = [each.decode() for each in top]
        if not blocks.at_end or len(top) > 2 * TITLE_LIMIT or "".join(lines).strip(" \t\r\n\x1a,;|"):
            return self._layout_of(lines, finder)
        if trailer := trailer_of(self.rules.trailer):
            if not blocks.trailer:
                raise trailer.missing()
            return self._layout_of([*lines, ""], finder)
        if self.rules.allow_empty:
            return Layout(Syntax(","), titles=lines)
        cause = "the file is empty. Check that its export worked. If that means no rows, set allow-empty."
        raise Unreadable(Flaw(None, "", cause, ["allow-empty"]))

    @contextmanager
    def _body(self) -> Iterator[tuple[Blocks, RowSplitter]]:
        with open_blocks(self.content, self.encoding, self.rules) as blocks:
            head = [*self._layout.titles, *self._layout.header]
            size, top = len("".join(head).encode()), b""
            while not blocks.at_end and len(top) < size:
                top += blocks.take()
            blocks.advance(len(head), top[size:])
            yield blocks, RowSplitter(blocks, self._layout, self.rules)

    def _ends_in_a_row(self, last_block: bytes) -> bool:
        """A footer that the setting skip matches shows that the rows above it are whole."""
        rest = last_block[max(last_block.rfind(b"\n"), last_block.rfind(b"\r")) + 1 :].decode()
        return bool(rest.strip() and not rest.endswith("\x1a") and not self._layout.syntax.skips(rest))

    def _arrow_reader(self, width: int, fast: FastPath) -> ArrowReader:
        from sidings_kit.records.delimited.arrow import ArrowReader

        return ArrowReader(self._layout, width, fast)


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
