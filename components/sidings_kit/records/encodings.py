"""Which encoding a file has."""

from __future__ import annotations

import codecs
import re
from contextlib import suppress
from functools import partial
from typing import BinaryIO

from sidings_kit.records.faults import Flaw, Unreadable, quoted

WESTERN = "cp1252"

_SAMPLE_BYTES = 2**15
_READ_BYTES = 2**19
_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
_CODE_PAGES = [
    "cp1252",
    "cp1250",
    "cp1254",
    "cp1257",
    "iso8859-15",
    "cp850",
    "mac_roman",
    "cp932",
    "gb18030",
    "cp949",
    "big5",
]
_OTHER_ALPHABETS = ["cp1251", "cp1253", "cp1255", "cp1256"]
# A text in one of those has whole words that are not ASCII. Left in, they would take the end of "café" for their own.
_FOREIGN_WORD = re.compile(rb"[\xc0-\xff]{2}(?![a-z])")
# chardet knows the letters of prose. Separators, numbers and signs only mislead it.
_BETWEEN_WORDS = re.compile(
    rb"""[0-9,;|"\t\r\n]+
    | (?<![A-Za-z\x80-\xff]) [\xa0\xa3\xbc-\xbe] (?![A-Za-z\x80-\xff])  # a hard space, a pound or a fraction, alone
    | (?<![\x80-\xff]) [\x80\x85\x91-\x94\x96\x97\x99\xae\xb0] (?![a-z\x80-\xff])  # punctuation and signs after a word
    | (?<![\x80-\xff]) \x92 (?![\x80-\xff])  # an apostrophe""",
    re.VERBOSE,
)
# Another reading must beat Windows-1252 by this much. test_encodings.py measures both kinds of error.
_CLEARLY_HIGHER = 1.25
_OTHER_FORMATS = {
    b"PK\x03\x04": "a workbook",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"%PDF-": "a PDF",
}


def shown_name(encoding: str) -> str:
    return re.sub(r"^cp(?=125)", "Windows-", encoding)


def find_encoding(stream: BinaryIO, declared: str | None) -> str:
    """Unicode, Windows-1252 or the one declared. Raises `Unreadable` for a file that seems to have another."""
    start = stream.read(_SAMPLE_BYTES)
    for signature, described in _OTHER_FORMATS.items():
        if start.startswith(signature):
            raise Unreadable(Flaw(None, "", f"the file is {described}, not delimited text. Save it as CSV."))
    if start.startswith(codecs.BOM_UTF8):
        return "utf-8"
    if declared:
        return "utf-8" if _is_resaved_as_utf_8(declared, start, stream) else _with_byte_order(declared, start)
    # UTF-16 has a NUL in each line, and cannot be cut into lines before it is decoded.
    sample = start if b"\0" in start else _first_lines_not_ascii(start, stream)
    # Read as UTF-8, a file that has a stray byte further down is refused with the place of that byte.
    with suppress(UnicodeDecodeError):
        if b"\0" not in sample:
            b"".join(sample.splitlines()[:1]).decode()
            return "utf-8"

    import chardet

    words = sample if b"\0" in sample else _BETWEEN_WORDS.sub(b" ", sample)
    candidates = _UNICODE + _CODE_PAGES + (_OTHER_ALPHABETS if _FOREIGN_WORD.search(sample) else [])
    readings = chardet.detect_all(words, ignore_threshold=True, include_encodings=candidates)
    scores = {codecs.lookup(each["encoding"] or "utf-8").name: each["confidence"] for each in reversed(readings)}
    best = max(reversed(scores), key=scores.__getitem__)
    if words.isascii() and not sample.isascii() and b"\0" not in sample:
        best = WESTERN
    if best in _UNICODE:
        return _with_byte_order(best, start)
    if scores.get(best, 0) > scores.get(WESTERN, 0) * _CLEARLY_HIGHER:
        _refuse_if_it_differs(sample, best)
    return WESTERN


def _is_resaved_as_utf_8(declared: str, start: bytes, stream: BinaryIO) -> bool:
    """A code page that is set for a shop would garble its files from the day on which its program is updated."""
    if codecs.lookup(declared).name.startswith("utf"):
        return False
    try:
        letters = "".join(each for each in _first_lines_not_ascii(start, stream).decode() if not each.isascii())
    except UnicodeDecodeError:
        return False
    # A few bytes can be valid UTF-8 by chance, but then they do not give letters of that code page, of one byte each.
    return any(len(each.encode(declared, "ignore")) == 1 for each in set(letters)) or len(set(letters)) > 5


def _with_byte_order(encoding: str, start: bytes) -> str:
    name = codecs.lookup(encoding).name.removesuffix("-sig")
    if name != "utf-16":
        return name
    return "utf-16-be" if start.startswith((codecs.BOM_UTF16_BE, b"\0")) else "utf-16-le"


def _first_lines_not_ascii(start: bytes, stream: BinaryIO) -> bytes:
    """However late they come."""
    sample, rest = bytearray(), start
    for more in iter(partial(stream.read, _READ_BYTES), None):
        block = rest + more
        # A line that the read has cut waits for its end, unless it is very long.
        cut = max(block.rfind(b"\n"), block.rfind(b"\r")) + 1 if more else 0
        block, rest = (block[:cut], block[cut:]) if cut else (block, b"")
        if not block.isascii():
            sample += b"".join(each for each in block.splitlines(keepends=True) if not each.isascii())
        if not more or len(sample) >= _SAMPLE_BYTES:
            break
    return bytes(sample[: sample.find(b"\n", _SAMPLE_BYTES) + 1 or None])


def _refuse_if_it_differs(sample: bytes, other: str) -> None:
    for word in re.split(rb"[\x00-\x2f;]", sample):
        western, theirs = word.decode(WESTERN, "replace"), word.decode(other, "replace")
        if western != theirs:
            name = shown_name(other)
            cause = (
                f"the file seems to be in {name}, which reads {quoted(theirs)} where Windows-1252 reads "
                f"{quoted(western)}. Set encoding to {name.lower()}, or to windows-1252 if that reading is right."
            )
            raise Unreadable(Flaw(None, "", cause, ["encoding"]), encoding=other)
