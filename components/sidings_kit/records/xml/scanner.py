"""Reads the records of an XML document one by one, without holding the document."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import Any, BinaryIO

from lxml import etree

from sidings.api import Element
from sidings_kit.records.faults import Flaw, Unreadable, quoted
from sidings_kit.records.keyed import KeyedScanner, Record, too_long
from sidings_kit.records.scanning import SourceWriter, TextWriter
from sidings_kit.records.values.typed import Broken

_READ_BYTES = 2**16
_LAST_KNOWN_LINE = 65535
_OF_THE_SCHEMA = "{http://www.w3.org/2001/XMLSchema-instance}"


class XmlScanner(KeyedScanner):
    def prepare(self) -> None:
        self._path = [each.rpartition(":")[2] for each in (self.rules.record or "").split("/") if each]
        self._above: list[str] = []
        """The names of the elements around the first record."""
        self._usual = ""

    def records(self) -> Generator[Record]:
        inside: list[str] = []
        record: Any = None
        is_bare, has_others, has_parent = True, False, False
        for event, element in self._events():
            if record is not None and element is not record:
                continue
            if event == "start":
                inside.append(_local(element.tag))
                if self._is_record(inside, element):
                    record, is_bare, self._above = element, False, self._above or inside[:-1]
                has_parent = has_parent or self._is_parent(inside)
                has_others = has_others or self._is_parent(inside[:-1])
                continue
            if element is record:
                yield self._record(record)
                record = None
            elif len(inside) == 1 and is_bare and (has_others or not has_parent or (element.text or "").strip()):
                cause = f"there is no record at {quoted(self.rules.record or inside[0])}. Check the setting record."
                raise Unreadable(Flaw(None, "", cause, ["record"]))
            inside.pop()
            self._unfinished = 0
            element.clear()
            while inside and element.getprevious() is not None:
                del element.getparent()[0]

    def source_writer(self, stream: BinaryIO) -> SourceWriter:
        head, foot = "".join(f"<{each}>" for each in self._above), "".join(f"</{each}>" for each in self._above[::-1])
        return TextWriter(stream, "utf-8", f"\ufeff{head}\n", foot=f"{foot}\n")

    def _is_parent(self, inside: list[str]) -> bool:
        """Whether records belong directly in this element."""
        parents = self._path[:-1]
        return inside[-len(parents) :] == parents if parents else len(inside) == 1

    def _is_record(self, inside: list[str], element: Element) -> bool:
        if self._path:
            return inside[-len(self._path) :] == self._path
        if len(inside) != 2:
            return False
        self._usual = self._usual or inside[1]
        if inside[1] != self._usual:
            cause = (
                f"{inside[0]} holds both {self._usual} and {inside[1]}. "
                f"Say where the records are in the setting record, as in {'/'.join(inside)}."
            )
            raise Unreadable(Flaw(element.sourceline, "", cause, ["record"]))
        return True

    def _record(self, element: Any) -> Record:
        fields: dict[str, str] = {}
        self._gather(element, "", fields)
        text = etree.tostring(element, encoding="unicode", with_tail=False)
        return Record(_line_of(element), text, fields)

    def _gather(self, element: Element, path: str, fields: dict[str, str]) -> None:
        below = f"{path}." if path else ""
        for name, value in element.items():
            if not name.startswith(_OF_THE_SCHEMA):
                _put(fields, below + _local(name), value)
        if not len(element):
            if path or (element.text or "").strip():
                _put(fields, path or _local(element.tag), element.text or "")
        elif text := "".join([element.text or "", *(each.tail or "" for each in element)]).strip():
            _put(fields, path or _local(element.tag), Broken(text, "is mixed with elements"))
        for child in element:
            name = below + _local(child.tag)
            if len(child) and self.matcher.speaks_of(name):
                _put(fields, name, Broken("", "holds elements, and no value of its own"))
            elif self.matcher.is_ignored_by_name(name):
                _put(fields, name, "")
            else:
                self._gather(child, name, fields)

    def _events(self) -> Iterator[tuple[str, Any]]:
        _, limit = self.rules.limits
        self._unfinished = offset = 0
        line = 1
        with self.content.open() as stream:
            data = stream.read(_READ_BYTES)
            parser = etree.XMLPullParser(
                ("start", "end"),
                encoding=None if data.startswith(b"\xef\xbb\xbf") else self.rules.encoding,
                resolve_entities="internal",
                no_network=True,
                remove_comments=True,
                remove_pis=True,
            )
            try:
                while data:
                    # Blank lines before the declaration are common, and not allowed.
                    parser.feed(data.lstrip() if not offset and data.lstrip().startswith(b"<?xml") else data)
                    offset, self._unfinished = offset + len(data), self._unfinished + len(data)
                    self.content.progress(offset)
                    for event in parser.read_events():
                        yield event
                        line = event[1].sourceline or line
                    if self._unfinished > limit + _READ_BYTES:
                        raise too_long(line, limit)
                    data = stream.read(_READ_BYTES)
                parser.close()
            except etree.XMLSyntaxError as error:
                said = error.msg.partition(", line ")[0].partition(", use XML_PARSE")[0].partition(", see xml")[0]
                cause = f"the file is not valid XML{'' if data else ', as when it is cut short'}: {said.strip()}."
                raise Unreadable(Flaw(error.lineno, "", cause)) from None
            yield from parser.read_events()


def _line_of(element: Element) -> int:
    line = element.sourceline or 1
    # Beyond this line, libxml2 gives the line on which the next text ends.
    following = element.text if element.text or len(element) else element.tail
    return line if line < _LAST_KNOWN_LINE else line - (following or "").count("\n")


def _local(name: Any) -> str:
    return str(name).rpartition("}")[2]


def _put(fields: dict[str, str], name: str, value: str) -> None:
    fields[name] = Broken(value, "is one of several values of this name") if name in fields else value
