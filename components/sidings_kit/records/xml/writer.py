"""Writes XML: a `record` for each row, with an element for each value."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import BinaryIO

from lxml import etree

from sidings.api import Element
from sidings_kit.records.writing import RecordWriter, Row, WritingRules, as_text

_NOT_IN_A_NAME = re.compile(
    r"[^-.0-9A-Za-z_\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u02ff\u0370-\u037d\u037f-\u1fff\u3001-\ud7ff]"
)


class XmlWriter(RecordWriter):
    def __init__(self, stream: BinaryIO, names: Sequence[str], rules: WritingRules) -> None:
        super().__init__(stream, [_tag(each) for each in names], rules)
        self.require_distinct_names()

    def write_batch(self, rows: Sequence[Row]) -> None:
        self.stream.write(b"" if self.rows else b"<records>\n")
        for index, row in enumerate(rows):
            self.stream.write(etree.tostring(self.element(row, index), encoding="utf-8") + b"\n")

    def finish(self) -> None:
        self.stream.write(b"</records>\n" if self.rows else b"<records/>\n")

    def element(self, row: Row, index: int = 0) -> Element:
        record = etree.Element("record")
        for column, (tag, value) in enumerate(zip(self.names, row, strict=True)):
            try:
                etree.SubElement(record, tag).text = None if value is None else as_text(value)
            except ValueError:
                raise self.refusal(index, column, "has a control character, which XML cannot hold") from None
        return record


def _tag(name: str) -> str:
    tag = _NOT_IN_A_NAME.sub("_", name)
    return tag if tag[:1].isalpha() or tag.startswith("_") else f"_{tag}"
