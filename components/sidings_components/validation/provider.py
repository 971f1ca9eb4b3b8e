"""The operations of a validation unit."""

from sidings.api import (
    JSON,
    Context,
    Exchange,
    Fault,
    Message,
    Provider,
    Settings,
    Step,
    UnitFile,
    guess_media_type,
    setting,
)
from sidings_components.validation.findings import Schema, as_text
from sidings_components.validation.xml_schema import XmlSchema


class ValidationSettings(Settings):
    """Checks each message against a JSON Schema or an XML Schema 1.0."""

    schema: UnitFile = setting("The path in the unit of the main schema: a JSON Schema or an XSD.")


class Validator(Provider[ValidationSettings]):
    def __init__(self, settings: ValidationSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._schema: Schema
        if guess_media_type(settings.schema.path.read_bytes()) == JSON or settings.schema.path.suffix == ".json":
            # The library takes a while to import.
            from sidings_components.validation.json_schema import JsonSchema

            self._schema = schema = JsonSchema(settings.schema.path, context)
            self.notices = schema.notices
        else:
            self._schema = XmlSchema(settings.schema.path, context, settings.declared.namespace)

    def handle(self, exchange: Exchange, step: Step) -> None:
        message = exchange.message
        findings = self._schema.findings(message)
        if exchange.operation == "validate":
            step.respond(self._schema.report(message, findings, as_fault=False))
        elif not findings:
            step.respond(message)
        else:
            fault = self._schema.report(Message(environment=message.environment), findings, as_fault=True)
            raise Fault(fault, f"Not valid by {self.settings.schema.path.name}: {as_text(findings)}")
