"""Finds the marks of an xlsx sheet. It searches the XML, since parsing it would take longer than all the rest."""

from __future__ import annotations

import html
import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache
from zipfile import ZipFile

from lxml import etree

from sidings.api import Element, parse_xml
from sidings_kit.records.unpacking import too_large
from sidings_kit.records.workbooks.marks import CELL_LIMIT, Marks, Place, check_extent, code_pattern, is_total, unsaved

_READ_BYTES = 2**22
_PREFIX = re.compile(rb"<(\w+:|)worksheet\b")
_REFERENCE = re.compile(rb"""\sr=["']([A-Z]{1,3})([0-9]{1,9})["']""")
_ANY_REFERENCE = re.compile(r"([A-Z]{0,9})([0-9]{0,18})")
_SHARED_TEXT = re.compile(rb"<(?:\w+:)?si\b")
_SHARED_CELL = re.compile(rb"""t=["']s["'][^>]*>\s*<(?:\w+:)?v>([0-9]+)""")
_FILLED_TO = re.compile(rb"""\sref=["'][A-Z]+[0-9]+:([A-Z]{1,3})[0-9]""")
_IS_TEXT = re.compile(rb"""\st=["']str["']""")
_WIDE = re.compile(rb""" r=["']([A-Z]{2,})[0-9]+["'][^>]*(?<!/)>""")
_HIGH = re.compile(rb""" r=["'][A-Z]+([0-9]{6,})["'][^>]*(?<!/)>""")
_NARROW_COLUMNS, _LOW_ROWS = 26, 99_999


class XlsxParts:
    def __init__(self, archive: ZipFile, limit: int) -> None:
        self._archive, self._limit = archive, limit
        book_name = {kind: path for _, kind, path in self._related("")}["officeDocument"]
        book, related = self._part(book_name), list(self._related(book_name))
        paths = {name: path for name, _, path in related}
        self._sheets = {
            sheet.get("name"): paths[str(value)]
            for sheet in book.iter("{*}sheet")
            for name, value in sheet.items()
            if name.endswith("}id")
        }
        # XlsxWriter computes nothing. It saves 0 for each formula, and asks for this.
        self._doubts_zeros = any(each.get("fullCalcOnLoad") in ("1", "true") for each in book.iter("{*}calcPr"))
        styles = [self._part(path) for _, kind, path in related if kind == "styles"]
        self._codes = _code_patterns(styles[0]) if styles else {}
        texts = (path for _, kind, path in related if kind == "sharedStrings")
        self._text_sizes = [len(each) for path in texts for each in _SHARED_TEXT.split(archive.read(path))[1:]]

    def marks(self, sheet: str) -> Marks:
        marks, prefix, is_unusual = Marks(), None, False
        rows, columns = _LOW_ROWS, _NARROW_COLUMNS
        longest_text, shared = max(self._text_sizes, default=0), 0
        for piece in self._pieces(self._sheets[sheet]):
            shared += piece.count(b'"s"') + piece.count(b"'s'")
            if prefix is None:
                prefix = found[1] if (found := _PREFIX.search(piece)) else b""
            self._find_formulas(piece, prefix, marks)
            self._find_codes(piece, prefix, marks)
            columns = max([columns, *(_column(each) + 1 for each in set(_WIDE.findall(piece)))])
            rows = max([rows, *map(int, set(_HIGH.findall(piece)))])
            # The rough measure knows only the usual way to write a cell.
            is_unusual = is_unusual or bool(re.search(rb'<%bc(?! r="[A-Z]{1,3}[0-9]+")[\s/>]' % prefix, piece))
        if is_unusual or rows * columns > CELL_LIMIT:
            check_extent(sheet, *self._extent(sheet))
        if shared * longest_text > self._limit and self._text_bytes(sheet) > self._limit:
            raise too_large(self._limit)
        return marks

    def _text_bytes(self, sheet: str) -> int:
        """A text is stored once, and calamine copies it for each cell that has it."""
        numbers = (each for piece in self._pieces(self._sheets[sheet]) for each in _SHARED_CELL.findall(piece))
        return sum(self._text_sizes[int(each)] for each in numbers)

    def _extent(self, sheet: str) -> Place:
        """Slow, so only for a sheet that the rough measure did not clear. A row or cell with no name is the next."""
        rows = columns = row = 0
        with self._archive.open(self._sheets[sheet]) as stream:
            for _, element in etree.iterparse(stream, tag="{*}row", resolve_entities=False):
                row, column = int(_parts_of(element)[1] or row + 1), 0
                for cell in element:
                    letters, digits = _parts_of(cell)
                    column = _column(letters.encode()) + 1 if letters else column + 1
                    if len(cell):
                        rows, columns = max(rows, int(digits or row)), max(columns, column)
                element.clear()
                while element.getprevious() is not None and (parent := element.getparent()) is not None:
                    del parent[0]
        return rows, columns

    def _find_formulas(self, piece: bytes, prefix: bytes, marks: Marks) -> None:
        formula = rb"<%bf(?:\s[^>]*?)?(?:/>|>([^<]*)</%bf>)\s*(?:<%bv(?:\s[^>]*)?>([^<]*)</)?" % (
            prefix,
            prefix,
            prefix,
        )
        for found in re.finditer(formula, piece):
            is_saved = found[2] and not (self._doubts_zeros and found[2] == b"0")
            if is_saved and not (found[1] and b"SU" in found[1].upper()):
                continue
            tag = piece[piece.rfind(b"<", 0, found.start()) : found.start()]
            is_cell = tag.startswith(b"<%bc" % prefix) and tag[len(prefix) + 2 :][:1] in b" \t\r\n>"
            has_value = piece.startswith((b"<%bis" % prefix, b"<%bv" % prefix), found.end()) or found[2] is not None
            if is_cell and is_saved:
                row, column = _place(tag)
                if is_total(found[1].decode(errors="replace"), column):
                    # A formula that was dragged across is stored in its first cell alone.
                    last = _column(filled[1]) if (filled := _FILLED_TO.search(found[0])) else column
                    marks.totals[row] += range(column, last + 1)
            elif is_cell and not (has_value and not found[2] and (_IS_TEXT.search(tag) or b"inlineStr" in tag)):
                row, column = _place(tag)
                marks.broken[row][column] = unsaved(html.unescape((found[1] or b"").decode(errors="replace")))

    def _find_codes(self, piece: bytes, prefix: bytes, marks: Marks) -> None:
        if not self._codes:
            return
        styled = rb"""<%bc\b[^>]*?\ss=["'](%b)["'][^>]*(?<!/)>""" % (prefix, b"|".join(self._codes))
        for found in re.finditer(styled, piece):
            row, column = _place(found[0])
            marks.codes[row][column] = self._codes[found[1]]

    def _pieces(self, path: str) -> Iterator[bytes]:
        """Each ends with a whole row."""
        with self._archive.open(path) as stream:
            rest = bytearray()
            while more := stream.read(_READ_BYTES):
                cut = more.rfind(b"row>") + 4
                if cut >= 4:
                    yield bytes(rest) + more[:cut]
                    rest, more = bytearray(), more[cut:]
                rest += more
            yield bytes(rest)

    def _part(self, path: str) -> Element:
        return parse_xml(self._archive.read(path))

    def _related(self, path: str) -> Iterator[tuple[str, str, str]]:
        """The id, kind and path of each part that this one refers to."""
        folder, name = posixpath.split(path)
        actual = {each.lower(): each for each in self._archive.namelist()}
        for each in self._part(posixpath.join(folder, "_rels", f"{name}.rels")).iter("{*}Relationship"):
            target = posixpath.normpath(posixpath.join("/", folder, each.get("Target", ""))).lstrip("/")
            yield each.get("Id", ""), each.get("Type", "").rpartition("/")[2], actual.get(target.lower(), target)


def _code_patterns(styles: Element) -> dict[bytes, str]:
    """By the number of the style."""
    formats = styles.iterfind("{*}numFmts/{*}numFmt")
    patterns = {each.get("numFmtId"): code_pattern(each.get("formatCode", "")) for each in formats}
    used = enumerate(patterns.get(each.get("numFmtId")) for each in styles.iterfind("{*}cellXfs/{*}xf"))
    return {b"%d" % number: pattern for number, pattern in used if pattern}


def _parts_of(element: Element) -> tuple[str, str]:
    """The letters and the digits of a row's or a cell's name. Either may be empty."""
    letters, digits = _ANY_REFERENCE.findall(element.get("r", "").upper())[0]
    return letters, digits


def _place(tag: bytes) -> Place:
    if not (found := _REFERENCE.search(tag)):
        raise ValueError("a cell with a formula or a code does not say where it is")
    return int(found[2]) - 1, _column(found[1])


@lru_cache(maxsize=1024)
def _column(letters: bytes) -> int:
    return sum((each - ord("A") + 1) * 26**power for power, each in enumerate(letters[::-1])) - 1
