"""Keeps a group's messages in the endpoint's state, and writes them as one file when the last has come."""

from __future__ import annotations

import io
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from pathlib import PurePath
from tempfile import TemporaryFile
from typing import Any

from sidings.api import Context, Element, Exchange, Message, Rejected, Step, child_elements, local_name
from sidings_components.records.settings import Write
from sidings_kit.groups.engine import DEFAULT_GROUP, Group, Register, identifying_value
from sidings_kit.records.faults import counted
from sidings_kit.records.formats import find_format
from sidings_kit.records.keyed import NAME_LIMIT

_IDLE, _SWEEP = "idle ", "sweep "
_DELETES_PER_STEP = 2000
_ROWS_PER_WRITE = 1000


class OpenFile(Group, kw_only=True):
    source: str
    """The name of the file that its records came from, if any."""
    order_key: str
    properties: dict[str, Any]
    names: list[str]
    expected: int = 0
    """How many messages end it, if that is known."""
    due: datetime | None = None


class Joiner:
    def __init__(self, settings: Write, context: Context) -> None:
        self._settings, self._context = settings, context

    def add(self, exchange: Exchange, step: Step) -> None:
        settings, message, register = self._settings, exchange.message, Register(step.state, OpenFile)
        records, name = _records_of(message), self._group_of(exchange)
        self._try_out(records)
        group = register.get(name) or register.add(self._new_group(name, exchange, step.now))
        group.names = _names_of(records, group.names)
        group.messages += 1
        step.state.put(("message", group.serial, group.messages), Message(message.content, message.media_type))
        if group.messages == group.expected or (settings.end_when and settings.end_when.is_true(message)):
            self.finish(group, step)
            return
        if settings.end_idle:
            group.due = step.now + settings.end_idle
            step.set_timer(_IDLE + name, group.due)
        register.save(group)

    def handle_timer(self, name: str, step: Step) -> None:
        if name.startswith(_SWEEP):
            _sweep(int(name.removeprefix(_SWEEP)), step)
        elif group := Register(step.state, OpenFile).get(name.removeprefix(_IDLE)):
            self.finish(group, step)

    def finish(self, group: OpenFile, step: Step) -> str:
        form = find_format(self._settings.format)
        stem = PurePath(group.source.removesuffix(".gz") or "records").stem
        rows = _rows(group, step)
        with TemporaryFile() as stream:
            with form.writer(stream, group.names, self._settings) as writer:
                while some := list(islice(rows, _ROWS_PER_WRITE)):
                    writer.write(some)
                    step.progress()
            stream.seek(0)
            file = self._context.attach(stem + "".join(form.suffixes[:1]), stream, form.media_type)
        step.send("out", Message(properties=group.properties, attachments=(file,)), order_key=group.order_key)
        Register(step.state, OpenFile).remove(group)
        if group.due:
            step.cancel_timer(_IDLE + group.name)
        _sweep(group.serial, step)
        summary = f"{counted(writer.rows, 'record')} as {file.name}"
        step.note(f"Wrote {summary}" + (f", and guarded {counted(writer.guarded, 'cell')}." if writer.guarded else "."))
        return summary

    def _group_of(self, exchange: Exchange) -> str:
        if path := self._settings.group_path:
            return identifying_value(path, exchange.message, "group")
        alone = DEFAULT_GROUP if self._settings.has_own_end else exchange.id
        return str(exchange.message.environment.get("Records/File", alone))

    def _new_group(self, name: str, exchange: Exchange, now: datetime) -> OpenFile:
        settings, about = self._settings, exchange.message.environment
        count = about.get("Records/Count", 0 if settings.has_own_end else 1)
        return OpenFile(
            name=name,
            opened=now,
            source=str(about.get("Records/Name", "")),
            order_key=exchange.order_key,
            properties=exchange.message.properties,
            names=[],
            expected=0 if settings.group_path or settings.end_when or not isinstance(count, int) else count,
        )

    def _try_out(self, records: list[dict[str, Any]]) -> None:
        """A value that cannot be written must hold its own message, where it can be corrected."""
        names = _names_of(records, [])
        writer = find_format(self._settings.format).writer(io.BytesIO(), names, self._settings)
        try:
            writer.write([[each.get(name) for name in names] for each in records])
        finally:
            writer.release()


def _rows(group: OpenFile, step: Step) -> Iterator[list[Any]]:
    for _, message in step.state.scan(("message", group.serial), Message):
        for record in _records_of(message):
            yield [record.get(name) for name in group.names]


def _sweep(serial: int, step: Step) -> None:
    keys = [key for key, _ in islice(step.state.scan(("message", serial), Message), _DELETES_PER_STEP)]
    for key in keys:
        step.state.delete(key)
    if len(keys) == _DELETES_PER_STEP:
        step.set_timer(f"{_SWEEP}{serial}", step.now)


def _names_of(records: list[dict[str, Any]], known: list[str]) -> list[str]:
    names = list(dict.fromkeys([*known, *(name for each in records for name in each)]))
    if len(names) > NAME_LIMIT:
        raise Rejected(f"The records have more than {NAME_LIMIT:,} names of fields.")
    return names


def _records_of(message: Message) -> list[dict[str, Any]]:
    if message.is_json:
        records = message.json if isinstance(message.json, list) else [message.json]
    else:
        children = child_elements(root := message.xml)
        is_list = local_name(root) == "records" or (len(children) and all(map(len, children)))
        records = list(map(_fields_of, children if is_list else [root]))
    if not all(isinstance(each, dict) and each for each in records):
        raise Rejected("To be written, a message must be a record with named fields, or a list of such records.")
    return records


def _fields_of(record: Element) -> dict[str, Any]:
    fields: dict[str, Any] = {str(name).rpartition("}")[2]: value for name, value in record.items()}
    for child in child_elements(record):
        if (name := local_name(child)) in fields or child_elements(child) or child.items():
            raise Rejected(f"{name} is not one plain value, so it cannot be a field. Flatten it first, as with xslt.")
        fields[name] = str(child.xpath("string()")) or None
    return fields
