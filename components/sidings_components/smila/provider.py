"""What a router and a listener both do with an exchange: keep each record in order, and answer a caller."""

from __future__ import annotations

from typing import Any, TypeVar

from lxml import etree

from sidings.api import Exchange, Fault, Message, Outage, Pattern, Provider, Rejected, Step, redact
from sidings_components.smila.blackboard import order_key
from sidings_components.smila.records.messages import read_records, write_records
from sidings_components.smila.records.record import Record
from sidings_components.smila.settings import RuleSettings

SettingsT = TypeVar("SettingsT", bound=RuleSettings)
SOURCE_ID = "DataSourceID"
_FAULTS = "urn:sidings:router"
# These belong to the one message that brought the record.
_NOT_PASSED_ON = ("JMSMessageID", "JMSReplyTo", "sidings-id", "operation")


def passed_on(properties: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in properties.items() if name not in _NOT_PASSED_ON}


def own_properties(record: Record) -> dict[str, str]:
    return ({SOURCE_ID: record.source} if record.source else {}) | record.message_properties()


class RecordProvider(Provider[SettingsT]):
    def route(self, record: Record, exchange: Exchange, step: Step) -> Record:
        """Runs the tasks of the record's rule, and returns the record as they left it."""
        raise NotImplementedError

    def handle(self, exchange: Exchange, step: Step) -> None:
        if exchange.pattern is not Pattern.IN_ONLY:
            self._answer(exchange, step)
            return
        records = read_records(exchange.message)
        if len(records) == 1 and exchange.strict and exchange.order_key == order_key(records[0].id):
            self.route(records[0], exchange, step)
            return
        # Each comes back under its id, so that it is held alone, and then keeps only its own later changes waiting.
        itself = self.context.address.own
        for record in records:
            message = exchange.message if len(records) == 1 else _part_of(exchange.message, record)
            step.send(itself, message, operation=exchange.operation, order_key=order_key(record.id), strict=True)
        step.note(f"{len(records)} record{'' if len(records) == 1 else 's'}")

    def _answer(self, exchange: Exchange, step: Step) -> None:
        try:
            routed = [self.route(record, exchange, step) for record in read_records(exchange.message)]
            step.reply(write_records(routed, with_files=False))
        except (Fault, Outage):
            raise
        except Rejected as error:
            raise _fault(str(error)) from None
        except Exception as error:
            raise _fault(": ".join([*getattr(error, "__notes__", ()), type(error).__name__, str(error)])) from error


def _part_of(whole: Message, record: Record) -> Message:
    return write_records([record]).with_properties(whole.properties).with_environment(whole.environment)


def _fault(reason: str) -> Fault:
    element = etree.Element(f"{{{_FAULTS}}}fault", nsmap={None: _FAULTS})
    element.text = "".join(each if each.isprintable() else " " for each in redact(reason))
    return Fault(Message().with_xml(element), reason)
