"""Reads JSON Lines. A line that is not JSON is a bad row, and the lines after it can still be read."""

from __future__ import annotations

import json
import re
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, BinaryIO

from sidings_kit.records.delimited.text import Blocks, open_blocks
from sidings_kit.records.encodings import find_encoding
from sidings_kit.records.faults import Flaw, Unreadable
from sidings_kit.records.json.fields import DECODER, TOO_DEEP, record_of
from sidings_kit.records.keyed import KeyedScanner, Record, too_long
from sidings_kit.records.scanning import Checked, Rows, SourceWriter, TextWriter

if TYPE_CHECKING:
    from sidings_kit.records.arrow import FastPath
    from sidings_kit.records.json.arrow import ArrowLines

# A row of JSON is about three times as long as one of CSV, and batches should be as large.
_BLOCKS_TOGETHER = 2


class JsonLinesScanner(KeyedScanner):
    may_have_trailer = True

    def prepare(self) -> None:
        with self.content.open() as stream:
            self.encoding = find_encoding(stream, self.rules.encoding)
        self._skips = [re.compile(each) for each in self.rules.skip]

    def records(self) -> Generator[Record]:
        with open_blocks(self.content, self.encoding, self.rules) as blocks:
            while block := self._take(blocks, 1):
                yield from self._records(block, blocks)

    def scan(self, fast: FastPath | None) -> Generator[Rows | Checked]:
        self.skipped = 0
        arrow = self._arrow_lines(fast) if fast and not self._skips else None
        with open_blocks(self.content, self.encoding, self.rules) as blocks:
            while block := self._take(blocks, _BLOCKS_TOGETHER if arrow else 1):
                if arrow and (batch := arrow.read(block, blocks.line)):
                    blocks.advance(len(batch))
                    yield Checked(batch)
                else:
                    yield from self.rows_of(self._records(block, blocks))
        self.trailer = blocks.trailer
        self.skipped += blocks.trailer_lines

    def source_writer(self, stream: BinaryIO) -> SourceWriter:
        return TextWriter(stream, self.encoding, "")

    def _take(self, blocks: Blocks, count: int) -> bytes:
        block = b""
        for _ in range(count):
            # What is given back comes again, with more.
            blocks.advance(0, block)
            try:
                block = blocks.take()
            except Unreadable as unreadable:
                [flaw] = unreadable.flaws
                if flaw.line and "row-limit" in flaw.settings:
                    raise too_long(flaw.line, self.rules.limits[1]) from None
                raise
        return block

    def _records(self, block: bytes, blocks: Blocks) -> Iterator[Record]:
        lines = block.splitlines(keepends=True)
        for line, text in enumerate(map(bytes.decode, lines), blocks.line):
            bare = text.strip(" \t\r\n\x1a\ufeff")
            if not bare or (self._skips and any(each.search(text.rstrip("\r\n")) for each in self._skips)):
                self.skipped += 1
                continue
            try:
                record = record_of(line, text, DECODER.decode(bare), self.stays_whole)
            except RecursionError:
                record = Record(line, text, {}, TOO_DEEP)
            except json.JSONDecodeError as error:
                if not text.endswith(("\n", "\r")):
                    raise Unreadable(Flaw(line, "", "the last line is not valid JSON. It may be cut short.")) from None
                record = Record(line, text, {}, f"the line is not valid JSON, from character {error.pos + 1}.")
            yield record
        blocks.advance(len(lines))

    def _arrow_lines(self, fast: FastPath) -> ArrowLines | None:
        from sidings_kit.records.json.arrow import ArrowLines

        is_flat = not any("." in each for each in self.names)
        return ArrowLines(self, fast) if is_flat else None
