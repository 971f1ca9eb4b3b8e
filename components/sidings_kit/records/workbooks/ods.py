"""Finds the marks of the sheets of an OpenDocument workbook."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import product
from zipfile import ZipFile

from lxml import etree

from sidings.api import Element
from sidings_kit.records.unpacking import too_large
from sidings_kit.records.workbooks.marks import Marks, check_extent, error_cell, is_total, unsaved

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"
_CALC_TYPE = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}value-type"
_VALUE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value"
_TEXT_VALUE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}string-value"
_DRAWING = "{urn:oasis:names:tc:opendocument:xmlns:drawing:1.0}*"
_TEXT = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}"
_PARAGRAPH, _SPACES = f"{_TEXT}p", f"{_TEXT}s"
_WHITE_SPACE = {_SPACES: " ", f"{_TEXT}tab": "\t", f"{_TEXT}line-break": "\n"}
_ERROR = re.compile(r"#[A-Z/0]+[!?]?|Err:[0-9]+")
_CODE = re.compile(r"0[0-9][-0-9 ./]*|[A-Za-z]+-?[0-9][-0-9]+|[0-9]+(?:-[0-9]+)+")


class OdsParts:
    """calamine reads all sheets when it opens the file, so all are measured first."""

    def __init__(self, archive: ZipFile, limit: int) -> None:
        self._marks: dict[str, Marks] = {}
        row = rows = columns = cells_before = characters = 0
        name = ""
        with archive.open("content.xml") as stream:
            tags = (f"{_TABLE}table", f"{_TABLE}table-row")
            for event, element in etree.iterparse(stream, ("start", "end"), tag=tags, resolve_entities=False):
                if event == "start" and element.tag == tags[0]:
                    name, cells_before = element.get(f"{_TABLE}name", ""), cells_before + rows * columns
                    self._marks[name], row, rows, columns = Marks(), 0, 0, 0
                elif event == "end" and element.tag == tags[1]:
                    down = range(row, row := row + _count(element, "rows-repeated"))
                    for across, cell in _filled(element):
                        rows, columns = row, max(columns, across.stop)
                        check_extent(name, rows + cells_before // columns, columns)
                        characters += len(down) * len(across) * _length(cell)
                        if characters > limit:
                            raise too_large(limit)
                        _mark(self._marks[name], down, across, cell)
                    element.clear()
                    while element.getprevious() is not None and (parent := element.getparent()) is not None:
                        del parent[0]

    def marks(self, sheet: str) -> Marks:
        return self._marks[sheet]


def _filled(row: Element) -> Iterator[tuple[range, Element]]:
    column = 0
    for cell in row:
        across = range(column, column := column + _count(cell, "columns-repeated"))
        if len(cell) or cell.get(_TYPE) or cell.get(f"{_TABLE}formula"):
            yield across, cell


def _length(cell: Element) -> int:
    """A run of spaces is stored as a count."""
    spaces = sum(_number(count) for each in cell.iter(_SPACES) for count in each.values())
    return spaces + sum(map(len, [*cell.itertext(), *cell.values()]))


def _mark(marks: Marks, down: range, across: range, cell: Element) -> None:
    formula, kind = cell.get(f"{_TABLE}formula"), cell.get(_TYPE)
    shown = "".join(str(text) for each in cell.iterfind(_PARAGRAPH) for text in each.itertext())
    spans = _count(cell, "rows-spanned"), _count(cell, "columns-spanned")
    if spans != (1, 1):
        marks.merged.append(((down.start, across.start), (down.start + spans[0] - 1, across.start + spans[1] - 1)))
    if cell.get(_CALC_TYPE) == "error" or (formula and _ERROR.fullmatch(shown)):
        broken = error_cell(shown)
    elif formula and not kind and not len(cell):
        broken = unsaved(formula.partition("=")[2])
    else:
        if formula and is_total(_as_in_excel(formula), across.start):
            marks.totals[down.start] += across
        # calamine takes the paragraphs of a drawing, and the empty one of a picture, for the cell's own.
        if kind == "string" and cell.find(_DRAWING) is not None and cell.get(_TEXT_VALUE) is None:
            text = "\n".join(map(_text, cell.iterfind(_PARAGRAPH)))
            for row, column in product(down, across):
                marks.texts[row][column] = text
        if kind == "float" and _is_code(shown, cell.get(_VALUE, "nan")):
            for row, column in product(down, across):
                marks.codes[row][column] = re.sub("[0-9]", "\0", shown)
        return
    for row, column in product(down, across):
        marks.broken[row][column] = broken


def _as_in_excel(formula: str) -> str:
    """of:=SUBTOTAL(9;[.C2:.C9]) is SUBTOTAL(9,C2:C9)."""
    return re.sub(r"\[\.|(?<=:)\.|\]", "", formula.partition("=")[2]).replace(";", ",")


def _is_code(shown: str, value: str) -> bool:
    """01.00 is none if its value is 1."""
    return bool(_CODE.fullmatch(shown)) and float(re.sub("[^0-9]", "", shown)) == float(value)


def _text(element: Element) -> str:
    if space := _WHITE_SPACE.get(str(element.tag)):
        return space * _number(element.get(f"{_TEXT}c", "1"))
    return (element.text or "") + "".join(_text(each) + (each.tail or "") for each in element)


def _count(element: Element, what: str) -> int:
    return max(_number(element.get(f"{_TABLE}number-{what}", "1")), 1)


def _number(text: str) -> int:
    if not re.fullmatch(r"\s*\+?[0-9]{1,18}\s*", text):
        raise ValueError(f"{text[:20]} stands where a count belongs")
    return int(text)
