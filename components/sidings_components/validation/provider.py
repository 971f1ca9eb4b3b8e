"""The operations of a validation unit."""

import threading

from lxml import etree
from lxml.builder import ElementMaker

from sidings.api import (
    BadXml,
    Context,
    Exchange,
    Fault,
    Message,
    Provider,
    Settings,
    Step,
    UnitFile,
    parse_xml,
    setting,
)
from sidings_kit.units.xml import SCHEMA_IMPORTS, UnitXml

_FINDINGS_SHOWN = 20


class ValidationSettings(Settings):
    """Checks each message against an XML Schema 1.0."""

    schema: UnitFile = setting("The path in the unit of the main XSD.")


class Validator(Provider[ValidationSettings]):
    def __init__(self, settings: ValidationSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._unit = UnitXml(context.unit_root, context.unit_name)
        # libxml2 only warns of an import that it cannot load.
        self._unit.with_imports(settings.schema.path, SCHEMA_IMPORTS)
        self._make = ElementMaker(namespace=settings.declared.namespace, nsmap={None: settings.declared.namespace})
        self._per_thread = threading.local()
        self._compile()

    def handle(self, exchange: Exchange, step: Step) -> None:
        message, make = exchange.message, self._make
        findings = self._findings(message)
        if exchange.operation == "validate":
            verdict = [make.valid("false"), make.comment(findings)] if findings else [make.valid("true")]
            step.respond(message.with_xml(make.validateResponse(*verdict)))
        elif not findings:
            step.respond(message)
        else:
            fault = Message(environment=message.environment).with_xml(make.validationFault(make.message(findings)))
            raise Fault(fault, f"Not valid by {self.settings.schema.path.name}: {findings}")

    def _findings(self, message: Message) -> str:
        schema = getattr(self._per_thread, "schema", None) or self._compile()
        try:
            # A tree of its own, since libxml2 marks the ids in the one that it checks.
            if schema.validate(parse_xml(message.content)):
                return ""
        except BadXml as error:
            return f"line {error.line}: {error.cause}"
        entries = list(schema.error_log)
        lines = [f"line {entry.line}: {entry.message[:500]}" for entry in entries[:_FINDINGS_SHOWN]]
        if len(entries) > len(lines):
            lines.append(f"and {len(entries) - len(lines):,} more")
        return "\n".join(lines)

    def _compile(self) -> etree.XMLSchema:
        # The error would come with all that this thread has ever logged.
        etree.clear_error_log()
        try:
            schema = self._per_thread.schema = etree.XMLSchema(self._unit.parse(self.settings.schema.path))
        except etree.XMLSchemaParseError as error:
            raise self._unit.refusal(error, self.settings.schema.path) from None
        return schema
