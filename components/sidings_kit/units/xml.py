"""Reads stylesheets, schemas and WSDLs, which may refer to each other and to nothing outside their unit."""

from __future__ import annotations

from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit
from urllib.request import url2pathname

from lxml import etree

from sidings.api import BadXml, DescriptorError, Element, Problem, parse_xml, xml_parser

XSD = "{http://www.w3.org/2001/XMLSchema}"
SCHEMA_IMPORTS = {f"{XSD}{tag}": "schemaLocation" for tag in ("import", "include", "redefine")}


class UnitXml:
    """Each method raises `DescriptorError`, and calls files as the unit's author does."""

    def __init__(self, root: Path, label: str) -> None:
        self.root = root.resolve()
        self._label = label

    def parse(self, path: Path) -> Element:
        """The tree loads whatever it imports through this unit too."""
        parser = xml_parser()
        parser.resolvers.add(_Resolver(self))
        return etree.fromstring(self.read(path), parser, base_url=path.resolve().as_uri())

    def read(self, path: Path) -> bytes:
        content = path.read_bytes()
        try:
            parse_xml(content)
        except BadXml as error:
            raise DescriptorError(Problem(self._name(path), error.line, f"not usable as XML: {error.cause}")) from None
        return content

    def find(self, url: str) -> Path | None:
        parts = urlsplit(url)
        if parts.scheme != "file" or parts.netloc or "\0" in (name := url2pathname(parts.path)):
            return None
        path = Path(name).resolve()
        return path if path.is_relative_to(self.root) and path.is_file() else None

    def follow(self, element: Element, attribute: str) -> Path:
        """The file that an import names."""
        location = element.get(attribute, "").strip()
        if path := self.find(urljoin(element.base or "", location)):
            return path
        raise DescriptorError(self.problem(element, _not_in_unit(location)))

    def with_imports(self, path: Path, attributes: dict[str, str]) -> dict[Path, Element]:
        """A document and all that it leads to. `attributes` tells, for each tag that imports, where it names a file."""
        documents: dict[Path, Element] = {}
        waiting = [path.resolve()]
        for each in waiting:
            if each not in documents:
                documents[each] = root = self.parse(each)
                for element in root.iter(*attributes):
                    if element.get(attribute := attributes[str(element.tag)]):
                        waiting.append(self.follow(element, attribute))
        return documents

    def problem(self, element: Element, text: str, *, notice: bool = False) -> Problem:
        return Problem(self.shown(element.getroottree().docinfo.URL or ""), element.sourceline, text, notice)

    def refusal(self, error: etree.XSLTParseError | etree.XMLSchemaParseError, main: Path) -> DescriptorError:
        """What a compiler had to say."""
        placed = [entry for entry in error.error_log if entry.line > 0 and self.find(entry.filename or "")]
        if not placed:
            return DescriptorError(Problem(self._name(main), None, self.shown(str(error))))
        # libxslt's message is its last, and libxml2's its first.
        entry = placed[-1 if isinstance(error, etree.XSLTParseError) else 0]
        return DescriptorError(Problem(self.shown(entry.filename or ""), entry.line, self.shown(str(error))))

    def shown(self, text: str) -> str:
        """The text without the place where the unit happens to be unpacked."""
        return text.replace(self.root.as_uri(), self._label).replace(str(self.root), self._label)

    def _name(self, path: Path) -> str:
        return f"{self._label}/{path.resolve().relative_to(self.root).as_posix()}"


class OutsideUnit(Exception):
    pass


def _not_in_unit(location: str) -> str:
    return f'"{location}" is not a file in the unit. Put a copy in the unit, and name it by a relative path.'


class _Resolver(etree.Resolver):
    def __init__(self, unit: UnitXml) -> None:
        self._unit = unit

    def resolve(self, system_url: str | None, public_id: str | None, context: Any, /) -> Any:
        # To return nothing would let libxml2 look for itself.
        if (path := self._unit.find(system_url or "")) is None:
            raise OutsideUnit(_not_in_unit((system_url or "").rpartition("/")[2]))
        return self.resolve_string(self._unit.read(path), context, base_url=path.as_uri())
