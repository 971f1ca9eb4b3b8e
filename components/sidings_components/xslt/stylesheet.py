"""A unit's stylesheet: checked once, and compiled for each thread that runs it."""

import re
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from lxml import etree

from sidings.api import XML, DescriptorError, Element, Message, Problem, local_name, parse_xml, xml_parser
from sidings_components.xslt import decimals
from sidings_kit.units.xml import OutsideUnit, UnitXml

XSL = "{http://www.w3.org/1999/XSL/Transform}"
_IMPORTS = {f"{XSL}import": "href", f"{XSL}include": "href"}
_REGEXP = "http://exslt.org/regular-expressions"
_ACCESS = etree.XSLTAccessControl(
    read_file=True, write_file=False, create_dir=False, read_network=False, write_network=False
)
_VERSION_1 = re.compile(
    "apply-imports|apply-templates|attribute|attribute-set|call-template|choose|comment|copy|copy-of|decimal-format|"
    "element|fallback|for-each|if|import|include|key|message|namespace-alias|number|otherwise|output|param|"
    "preserve-space|processing-instruction|sort|strip-space|stylesheet|template|text|transform|value-of|variable|"
    "when|with-param"
)
# libxslt passes over these without a word, and so would give another result.
_LATER_ATTRIBUTES = {"separator", "tunnel", "use-when", "xpath-default-namespace", "use-character-maps", "expand-text"}
_MAY_SELECT = re.compile("apply-templates|copy-of|for-each|param|sort|value-of|variable|with-param")
# For these, libxslt writes into the input's tree, which other steps may be reading.
_MARKS_INPUT = "//*[local-name() = 'strip-space' or local-name() = 'key'] | //@*[contains(., 'generate-id')]"
_ROOT_FIRST = re.compile(rb"(<\?xml [^>]*>)?\s*<[^!?]")
# Even in plain text, libxslt writes this for a character that the encoding lacks.
_REFERENCE = re.compile(rb"&#([0-9]{3,7}|x[0-9A-F]{2,6});")
_AFTERTHOUGHTS = ("XPath evaluation returned", "Undefined variable", "Templates:", "Variables:", "#", "name ", "match ")


class TransformFailed(Exception):
    def __init__(self, reason: str, details: str = "") -> None:
        super().__init__(reason)
        self.details = details


class Stylesheet:
    def __init__(self, unit: UnitXml, path: Path) -> None:
        self._unit, self._path = unit, path
        documents = list(unit.with_imports(path, _IMPORTS).values())
        if errors := [problem for root in documents for problem in self._beyond_version_1(root)]:
            raise DescriptorError(*errors)
        self.notices = [
            unit.problem(root, f"it declares XSLT {version}, and runs as 1.0: value-of takes one node.", notice=True)
            for root in documents
            if (version := root.get("version", "1.0")) not in ("1", "1.0", "1.1")
        ]
        self._output = {
            name: value
            for root in documents[::-1]
            for each in root.iterfind(f"{XSL}output")
            for name, value in each.items()
        }
        self._marks_input = any(root.xpath(_MARKS_INPUT) for root in documents)
        self._writes_markup = any(root.xpath("//@disable-output-escaping") for root in documents)
        # lxml registers these functions anew for each message.
        self._uses_regexp = any(root.xpath("//namespace::*[. = $uri]", uri=_REGEXP) for root in documents)
        self._per_thread = threading.local()
        self._compile()

    def apply(self, message: Message, parameters: Mapping[str, str]) -> tuple[bytes, str]:
        """The result and its media type."""
        transform: Any = getattr(self._per_thread, "transform", None) or self._compile()
        source = parse_xml(message.content) if self._marks_input else message.xml
        try:
            result = transform(source, **{name: _as_text(name, value) for name, value in parameters.items()})
        except etree.XSLTApplyError as error:
            raise _explained(error, list(transform.error_log)) from None
        except (decimals.BadNumber, OutsideUnit, DescriptorError, etree.XPathError, TypeError) as error:
            raise TransformFailed(str(error)) from None
        output, root = bytes(result), result.getroot()
        method = self._output.get("method") or ("html" if root is not None and root.tag == "html" else "xml")
        encoding = self._output.get("encoding", "utf-8")
        if method == "text" and not encoding.lower().startswith("utf") and (found := _REFERENCE.search(output)):
            raise TransformFailed(f"The result has the character {found[0].decode()}, which {encoding} lacks.")
        if method in ("text", "html"):
            media_type = self._output.get("media-type", "text/plain" if method == "text" else "text/html")
            return output, f"{media_type}; charset={encoding}"
        try:
            if self._writes_markup or not _is_alone(root, output):
                etree.fromstring(output, xml_parser())
        except etree.XMLSyntaxError as error:
            hint = "Does a template match this message and its namespace?" if root is None else error.msg
            raise TransformFailed(f"The result is not XML with one root element. {hint}") from None
        return output, self._output.get("media-type", XML)

    def _compile(self) -> etree.XSLT:
        try:
            tree = self._unit.parse(self._path)
            transform = etree.XSLT(
                tree, access_control=_ACCESS, extensions=decimals.FUNCTIONS, regexp=self._uses_regexp
            )
        except etree.XSLTParseError as error:
            raise self._unit.refusal(error, self._path) from None
        self._per_thread.transform = transform
        return transform

    def _beyond_version_1(self, root: Element) -> Iterator[Problem]:
        for element in root.iter(f"{XSL}*"):
            name = local_name(element)
            later = _LATER_ATTRIBUTES if _MAY_SELECT.fullmatch(name) else _LATER_ATTRIBUTES | {"select"}
            if not _VERSION_1.fullmatch(name) and element.find(f"{XSL}fallback") is None:
                yield self._unit.problem(element, f"xsl:{name} is not in XSLT 1.0, which is what runs here.")
            elif found := sorted(later.intersection(element.keys())):
                yield self._unit.problem(element, f'"{found[0]}" on xsl:{name} is not in XSLT 1.0, which runs here.')


def _is_alone(root: Element | None, output: bytes) -> bool:
    """Whether the result is plainly one element, which saves parsing it."""
    if root is None or root.tail or root.getnext() is not None:
        return False
    return bool(_ROOT_FIRST.match(output))


def _as_text(name: str, value: str) -> object:
    try:
        return etree.XSLT.strparam(value)
    except ValueError:
        raise TransformFailed(f'The value for the parameter "{name}" has characters that XML does not allow.') from None


def _explained(error: etree.XSLTApplyError, log: list[Any]) -> TransformFailed:
    """An xsl:message that ends the run has no place in the log, and speaks for itself."""
    said = list(
        dict.fromkeys(each.message.strip() for each in log if not each.line and each.message != "unknown error")
    )
    details = "\n".join(said[-20:])
    placed = next((each for each in log if each.line), None)
    if placed is None or not said:
        return TransformFailed(str(error).strip(), details)
    cause = next((each for each in reversed(said) if not each.startswith(_AFTERTHOUGHTS)), said[-1])
    return TransformFailed(f"{placed.filename.rpartition('/')[2]}, line {placed.line}: {cause}", details)
