"""Formats, which plugins bring by the hook `sidings_formats`, and which of them a file has."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pkgutil import resolve_name
from typing import TYPE_CHECKING, BinaryIO

from sidings.api import BYTES, Rejected, extensions
from sidings_kit.records.rules import ReadingRules, no_such_format

if TYPE_CHECKING:
    from sidings_kit.records.delimited.layout import LayoutFinder
    from sidings_kit.records.scanning import Content, Scanner
    from sidings_kit.records.writing import RecordWriter, WritingRules

_START_BYTES = 4096


@dataclass(frozen=True)
class Format:
    name: str
    suffixes: Sequence[str] = ()
    media_type: str = BYTES
    signature: bytes = b"(?!)"
    """A regular expression that matches at the start of such a file."""
    is_binary: bool = False
    """Only the signature tells it, since many a CSV is named .xls."""
    scanner_class: type[Scanner] | str = ""
    """The class, or its name as `module:Class`, which is imported on first use. So is the next."""
    writer_class: type[RecordWriter] | str = ""

    @cached_property
    def has_signature(self) -> Callable[[bytes], object]:
        return re.compile(self.signature, re.DOTALL).match

    def scanner(self, content: Content, finder: LayoutFinder) -> Scanner:
        given = self.scanner_class
        if not given:
            raise Rejected(f"The format {self.name} cannot be read.")
        chosen: type[Scanner] = resolve_name(given) if isinstance(given, str) else given
        return chosen(content, finder)

    def writer(self, stream: BinaryIO, names: Sequence[str], rules: WritingRules) -> RecordWriter:
        given = self.writer_class
        if not given:
            raise Rejected(f"The format {self.name} cannot be written.")
        chosen: type[RecordWriter] = resolve_name(given) if isinstance(given, str) else given
        return chosen(stream, names, rules)


def all_formats() -> list[Format]:
    return [each for each in extensions("sidings_formats") if isinstance(each, Format)]


def find_format(name: str) -> Format:
    known = {each.name: each for each in all_formats()}
    if name not in known:
        raise Rejected(no_such_format(name, list(known)))
    return known[name]


def format_named_by(file_name: str) -> Format | None:
    return next((each for each in all_formats() if file_name.lower().endswith(tuple(each.suffixes))), None)


def format_of(content: Content, rules: ReadingRules) -> Format:
    """The one that the settings give, or else the content, or else the name."""
    with content.open() as stream:
        start = stream.read(_START_BYTES)
    # Without its byte order mark and its NULs, UTF-16 looks like any other text.
    text = start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    if not text and len(start) < _START_BYTES:
        return find_format("csv")
    if rules.format:
        return find_format(rules.format)
    signed = [each for each in all_formats() if each.has_signature(start if each.is_binary else text)]
    if signed and signed[0].is_binary:
        return signed[0]
    if rules.width:
        return find_format("fixed")
    if rules.separator or rules.header is False:
        signed = []  # A first cell may look like anything.
    named = format_named_by(content.name)
    if not (named and not named.is_binary and (not signed or named in signed)):
        named = signed[0] if signed else find_format("csv")
    return find_format("json") if named.name == "jsonl" and rules.record else named
