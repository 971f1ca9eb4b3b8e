"""Reads the records of a JSON document one by one, without holding the document."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Generator, Iterator, Sequence
from typing import Any, BinaryIO

from sidings_kit.records.encodings import find_encoding
from sidings_kit.records.faults import Flaw, Unreadable, quoted
from sidings_kit.records.json.fields import DECODER, TOO_DEEP, record_of
from sidings_kit.records.keyed import KeyedScanner, Record, too_long
from sidings_kit.records.scanning import Content, SourceWriter, TextWriter

_READ_BYTES = 2**18
_SPACE = re.compile("[ \t\r\n\ufeff]*")
_END_OF_NUMBER = re.compile(r"[^-+.0-9eE]")


class JsonScanner(KeyedScanner):
    def prepare(self) -> None:
        with self.content.open() as stream:
            self.encoding = find_encoding(stream, self.rules.encoding)
        path = re.sub(r"^\$|\[\*?\]", "", self.rules.record or "")
        self._path = [each for each in path.split("/" if "/" in path else ".") if each]

    def records(self) -> Generator[Record]:
        self._has_path = False
        with self.content.open() as stream:
            cursor = _Cursor(stream, self.encoding, self.content, self.rules.limits[1])
            while cursor.peek():
                yield from self._below(cursor, self._path)
        if not self._has_path:
            cause = f"there is nothing at {quoted(self.rules.record or '')}. Check the setting record."
            raise Unreadable(Flaw(None, "", cause, ["record"]))

    def source_writer(self, stream: BinaryIO) -> SourceWriter:
        head = "".join(f"{{{json.dumps(each)}: " for each in self._path)
        return TextWriter(stream, self.encoding, f"{head}[\n", ",", "]" + "}" * len(self._path) + "\n")

    def _below(self, cursor: _Cursor, path: Sequence[str]) -> Iterator[Record]:
        """An array on the way stands for each of its items."""
        self._has_path = self._has_path or not path
        for _ in cursor.items("[]") if cursor.peek() == "[" else [None]:
            if not path:
                yield record_of(*cursor.value(), self.stays_whole)
            elif cursor.peek() != "{":
                cursor.value()
            else:
                for _ in cursor.items("{}"):
                    if cursor.name() == path[0]:
                        yield from self._below(cursor, path[1:])
                    else:
                        cursor.skip()


class _Cursor:
    def __init__(self, stream: BinaryIO, encoding: str, content: Content, limit: int) -> None:
        self._stream, self._content, self._limit = stream, content, limit
        self._encoding, self._decoder = encoding, codecs.getincrementaldecoder(encoding)()
        self._text, self._at, self._line = "", 0, 1
        self._offset = 0
        self._drained = False

    def peek(self) -> str:
        """The next character that is not white space. Empty at the end."""
        while True:
            found = _SPACE.match(self._text, self._at)
            self._move_to(found.end() if found else self._at)
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def value(self) -> tuple[int, str, Any]:
        """With its line and its text."""
        self.peek()
        while True:
            try:
                value, end = DECODER.raw_decode(self._text, self._at)
                if self._drained or _END_OF_NUMBER.search(self._text, end):
                    break
            except json.JSONDecodeError as error:
                # Only an error near the end of what was read, or an open string, can be for lack of more.
                if self._drained or not (error.pos > len(self._text) - 16 or error.msg.startswith("Unterminated")):
                    self._move_to(error.pos)
                    raise self._malformed(error.msg.removesuffix(" starting at").removesuffix(" at")) from None
            except RecursionError:
                raise Unreadable(Flaw(self._line, "", TOO_DEEP)) from None
            if len(self._text) - self._at > self._limit:
                raise too_long(self._line, self._limit)
            self._read_more()
        if end - self._at > self._limit:
            raise too_long(self._line, self._limit)
        line, text = self._line, self._text[self._at : end]
        self._move_to(end)
        return line, text, value

    def skip(self) -> None:
        for _ in self.items("[]") if self.peek() == "[" else [None]:
            self.value()

    def name(self) -> Any:
        if self.peek() != '"':
            raise self._malformed("Expecting a name in quotes")
        *_, name = self.value()
        self._take(":")
        return name

    def items(self, brackets: str) -> Iterator[None]:
        """Stops before each item, which the caller reads."""
        self._take(brackets[0])
        if self.peek() == brackets[1]:
            self._take(brackets[1])
            return
        yield
        while self._take("," + brackets[1]) == ",":
            yield

    def _take(self, marks: str) -> str:
        if not (mark := self.peek()) or mark not in marks:
            raise self._malformed(f"Expecting {' or '.join(map(repr, marks))}")
        self._at += 1
        return mark

    def _move_to(self, at: int) -> None:
        self._line += self._text.count("\n", self._at, at)
        self._at = at

    def _read_more(self) -> bool:
        if self._drained:
            return False
        raw = self._stream.read(_READ_BYTES)
        self._drained, self._offset = not raw, self._offset + len(raw)
        self._content.progress(self._offset)
        try:
            self._text, self._at = self._text[self._at :] + self._decoder.decode(raw, self._drained), 0
        except UnicodeDecodeError as error:
            line = self._line + self._text.count("\n", self._at) + error.object.count(b"\n", 0, error.start)
            cause = f"a byte is not valid {self._encoding.upper()}. Save the file as UTF-8, or set encoding."
            raise Unreadable(Flaw(line, "", cause, ["encoding"])) from None
        return True

    def _malformed(self, said: str) -> Unreadable:
        rest = self._text[self._at : self._at + 30].partition("\n")[0]
        where = f"at {quoted(rest)}" if rest else "at its end, as when it is cut short"
        return Unreadable(Flaw(self._line, "", f"the file is not valid JSON {where}: {said[0].lower()}{said[1:]}."))
