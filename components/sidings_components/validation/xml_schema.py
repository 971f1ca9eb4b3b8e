"""Checks XML against an XML Schema 1.0."""

import threading
from collections.abc import Sequence
from pathlib import Path

from lxml import etree
from lxml.builder import ElementMaker

from sidings.api import BadXml, Context, Message, parse_xml
from sidings_components.validation.findings import CAUSE_LENGTH, FINDINGS_SHOWN, Finding, as_text
from sidings_kit.units.xml import SCHEMA_IMPORTS, UnitXml


class XmlSchema:
    def __init__(self, path: Path, context: Context, namespace: str) -> None:
        self._path = path
        self._unit = UnitXml(context.unit_root, context.unit_name)
        # libxml2 only warns of an import that it cannot load.
        self._unit.with_imports(path, SCHEMA_IMPORTS)
        self._make = ElementMaker(namespace=namespace, nsmap={None: namespace})
        self._per_thread = threading.local()
        self._compile()

    def findings(self, message: Message) -> list[Finding]:
        schema = getattr(self._per_thread, "schema", None) or self._compile()
        try:
            # A tree of its own, since libxml2 marks the ids in the one that it checks.
            if schema.validate(parse_xml(message.content)):
                return []
        except BadXml as error:
            return [Finding(f"line {error.line}", error.cause)]
        entries = list(schema.error_log)
        findings = [Finding(f"line {entry.line}", entry.message[:CAUSE_LENGTH]) for entry in entries[:FINDINGS_SHOWN]]
        if len(entries) > len(findings):
            findings.append(Finding("", f"and {len(entries) - len(findings):,} more"))
        return findings

    def report(self, message: Message, findings: Sequence[Finding], *, as_fault: bool) -> Message:
        make, text = self._make, as_text(findings)
        if as_fault:
            return message.with_xml(make.validationFault(make.message(text)))
        verdict = [make.valid("false"), make.comment(text)] if findings else [make.valid("true")]
        return message.with_xml(make.validateResponse(*verdict))

    def _compile(self) -> etree.XMLSchema:
        # The error would come with all that this thread has ever logged.
        etree.clear_error_log()
        try:
            schema = self._per_thread.schema = etree.XMLSchema(self._unit.parse(self._path))
        except etree.XMLSchemaParseError as error:
            raise self._unit.refusal(error, self._path) from None
        return schema
