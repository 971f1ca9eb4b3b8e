"""A file as blocks of whole lines in UTF-8, whatever its encoding."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

from sidings_kit.records.batches import Source
from sidings_kit.records.faults import Flaw, Unreadable
from sidings_kit.records.rules import ReadingRules
from sidings_kit.records.scanning import Content
from sidings_kit.records.trailer import LONGEST_TRAILER, trailer_of

BLOCK_BYTES = 2**19

_BLOCK_LINES = 2**14
_FIRST_BYTES = 2**15
_SAMPLE_BYTES = 2**14
_HELD_BYTES = 8 * LONGEST_TRAILER
# What the accents and punctuation of UTF-8 look like to Windows-1252, where they are never meant.
_UTF_8_SEQUENCES = [
    re.compile(each)
    for each in (rb"\xc3[\x80-\xbf]", rb"\xc2[\xa0-\xbf]", rb"\xe2[\x80\x82][\x80-\xbf]", rb"\xc5[\x81\x82\x99]")
]


def count_lines(block: bytes) -> int:
    ends = block.count(b"\n")
    return ends + block.count(b"\r") - block.count(b"\r\n") if b"\r" in block else ends


@contextmanager
def open_blocks(content: Content, encoding: str, rules: ReadingRules) -> Iterator[Blocks]:
    with content.open() as stream:
        yield Blocks(stream, encoding, rules, content.progress)


class Blocks:
    """The reader takes a block, and gives back what it could not use yet. A trailer is in no block."""

    def __init__(self, stream: BinaryIO, encoding: str, rules: ReadingRules, progress: Callable[[int], None]) -> None:
        self.line = 1
        """The number of the first line of the block that was last taken, until `advance`."""
        self.encoding = encoding
        self.has_mark = False
        self.trailer: Source | None = None
        self.trailer_lines = 0
        """The trailer's own, and the empty ones below it."""
        self._expected = trailer_of(rules.trailer)
        self._stream = stream
        self._decoder = codecs.getincrementaldecoder(encoding)()
        _, self._row_limit = rules.limits
        self._progress = progress
        self._watches_for_utf_8 = encoding == "cp1252" and not rules.encoding
        self._offset = 0
        self._read_size = min(BLOCK_BYTES, _FIRST_BYTES)
        self._waiting = self._awaited = self._held_back = b""
        self._drained = False

    @property
    def at_end(self) -> bool:
        return self._drained and not self._waiting

    def take(self) -> bytes:
        """Whole lines, more than were given back. Empty at the end."""
        least = len(self._waiting)
        awaited, self._awaited = self._awaited, b""
        while not self._drained:
            data = self._waiting = self._waiting + self._without_trailer(self._read())
            # A last CR may be half of a CRLF.
            last = data.rfind(b"\n") + 1
            cut = max(last, data.rfind(b"\r", last, -1) + 1)
            if len(data) - cut > self._row_limit + 1:
                raise self.too_long(self.line + count_lines(data[:cut]))
            # Splitting a row that is still open again at every read would take quadratic time.
            if awaited and data.find(awaited, least) < 0:
                if cut > self._row_limit:
                    raise self.too_long(self.line)
            elif cut > (min(2 * least, self._row_limit) if awaited else least) and not self._drained:
                self._waiting = data[cut:]
                return data[:cut]
        block, self._waiting = self._waiting, b""
        return block

    def advance(self, lines: int, unused: bytes = b"", awaited: bytes = b"") -> None:
        """What is unused cannot be used before `awaited` comes."""
        self.line += lines
        self._awaited = awaited
        self._waiting = unused + self._waiting

    def advance_over(self, block: bytes, size: int) -> None:
        self.advance(count_lines(block[:size]), block[size:])

    def too_long(self, line: int) -> Unreadable:
        cause = (
            f"the row is longer than {self._row_limit} bytes. Look for a quote that is not closed, or raise row-limit. "
            "If no field is quoted, set quote to none."
        )
        return Unreadable(Flaw(line, "", cause, ["row-limit", "quote"]))

    def _without_trailer(self, data: bytes) -> bytes:
        if not self._expected:
            return data
        data = self._held_back + data
        if not self._drained:
            self._held_back = data[-_HELD_BYTES:]
            return data[:-_HELD_BYTES]
        end = len(data.rstrip(b" \t\r\n\x1a,;|"))
        start = max(data.rfind(b"\n", 0, end), data.rfind(b"\r", 0, end)) + 1
        lines = data[start:].splitlines()
        if not lines or not self._expected.matches(text := lines[0].decode(errors="replace")):
            return data
        self.trailer = Source(self.line + count_lines(self._waiting + data[:start]), text)
        self.trailer_lines = len(lines)
        return data[:start]

    def _read(self) -> bytes:
        raw = self._stream.read(self._read_size)
        self._drained = len(raw) < self._read_size
        # Memory goes by the row, so a file of short lines gets small blocks.
        sample = raw[-_SAMPLE_BYTES:]
        by_lines = _BLOCK_LINES * len(sample) // max(1, count_lines(sample))
        # The first block takes the slow path, so blocks start small.
        self._read_size = min(BLOCK_BYTES, 2 * self._offset or _FIRST_BYTES, by_lines)
        try:
            data = self._to_utf_8(raw)
        except UnicodeDecodeError as error:
            cause = f"is not valid {self.encoding.upper()}"
            raise self._undecodable(error.object, error.start, len(raw), cause) from None
        if self._watches_for_utf_8 and (found := [*filter(None, (each.search(raw) for each in _UTF_8_SEQUENCES))]):
            cause = "begins a UTF-8 letter, but earlier letters are Windows-1252"
            raise self._undecodable(raw, min(each.start() for each in found), len(raw), cause)
        if not self._offset and data.startswith(codecs.BOM_UTF8):
            self.has_mark, data = True, data.removeprefix(codecs.BOM_UTF8)
        self._offset += len(raw)
        self._progress(self._offset)
        return data

    def _to_utf_8(self, raw: bytes) -> bytes:
        if self.encoding != "utf-8":
            return self._decoder.decode(raw, self._drained).encode()
        self._decoder.decode(raw, self._drained)
        return raw

    def _undecodable(self, data: bytes, position: int, new_bytes: int, cause: str) -> Unreadable:
        before = data[:position].decode(self.encoding, "replace").encode()
        offset = self._offset + new_bytes - len(data) + position
        return Unreadable(
            Flaw(
                self.line + count_lines(self._waiting + self._held_back + before),
                "",
                f"byte 0x{data[position]:02X}, at offset {offset}, {cause}. "
                "Save the file in one encoding, or name it in the setting encoding.",
                ["encoding"],
            )
        )
