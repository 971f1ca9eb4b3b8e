"""Reads a whole file before anything is sent, so that a fault holds all of it. Then sends it bit by bit."""

from __future__ import annotations

import io
import struct
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from itertools import islice
from tempfile import SpooledTemporaryFile
from typing import Any, BinaryIO, cast

import msgspec
from lxml import etree

from sidings.api import CONTENT_LIMIT, JSON, XML, Context, Exchange, Message, Rejected, Step
from sidings_components.records.settings import RecordsSettings
from sidings_kit.groups.engine import BYTES_PER_STEP, SENDS_PER_STEP
from sidings_kit.records.batches import BadRow
from sidings_kit.records.delimited.layout import LayoutFinder
from sidings_kit.records.faults import FAULT_LIMIT, Flaw, Refused, Unreadable, counted
from sidings_kit.records.file import FileReader, InputFile
from sidings_kit.records.matching import OpenMatcher
from sidings_kit.records.values.columns import ColumnReader, Undecided
from sidings_kit.records.values.typed import Boolean, JsonText, Numeral
from sidings_kit.records.writing import JSON_ENCODER, WritingRules
from sidings_kit.records.xml.writer import XmlWriter

TIMER = "send"
_LENGTH = struct.Struct(">I")


class _Backlog(msgspec.Struct):
    """A stored format. The message's attachment has the contents that are to be sent, each after its length."""

    message: Message
    order_key: str
    count: int
    sent: int = 0
    offset: int = 0


class Splitter:
    def __init__(self, settings: RecordsSettings, context: Context) -> None:
        self._settings, self._context = settings, context
        self._finder = LayoutFinder(OpenMatcher(settings))

    def split(self, exchange: Exchange, step: Step) -> None:
        file, given = _file_of(exchange, step), exchange.message
        with SpooledTemporaryFile(BYTES_PER_STEP) as spooled:
            contents = cast(BinaryIO, spooled)
            count = self._read(file, exchange.id, contents, step)
            about = {"Records/File": exchange.id, "Records/Name": file.name, "Records/Count": count}
            media_type = JSON if self._settings.as_ == "json" else XML
            model = Message(b"", media_type, given.properties, given.environment | about)
            backlog = _Backlog(model, exchange.order_key or f"records:{exchange.id}", count)
            last = step.state.get(("last",), int) or 0
            if step.state.get(("backlog", last), msgspec.Raw) is None and _send(backlog, contents, step):
                return
            contents.seek(0)
            backlog.message = model.with_attachments(self._context.attach("records", contents))
        step.state.put(("last",), last + 1)
        step.state.put(("backlog", last + 1), backlog)
        step.set_timer(TIMER, step.now)

    def _read(self, file: InputFile, receipt: str, contents: BinaryIO, step: Step) -> int:
        """Returns how many messages there are."""
        flaws: list[Flaw] = []

        def reject(bad: BadRow) -> None:
            flaws.extend(bad.flaws)
            if len(flaws) >= FAULT_LIMIT:
                raise Unreadable

        try:
            reader = FileReader(file, self._finder, receipt)
            while True:
                try:
                    count = self._spool(self._records(reader, reject), contents)
                    break
                except Undecided as doubt:
                    flaws.clear()
                    reader.settle(doubt)
            if not flaws and not reader.has_line_end and (sign := reader.sign_of_cut()):
                flaws.append(Flaw(None, "", f"it may be cut short: its last line has no line end, and {sign}."))
        except Unreadable as unreadable:
            raise Refused(file.name, [*flaws, *unreadable.flaws], unreadable.encoding, "Nothing was sent.") from None
        if flaws:
            raise Refused(file.name, flaws, reader.encoding, "Nothing was sent.")
        step.note(" ".join([f"{file.name} makes {counted(count, 'message')}.", *reader.notices()]))
        return count

    def _records(self, reader: FileReader, reject: Callable[[BadRow], None]) -> Iterator[bytes]:
        columns = reader.cells.columns
        names = [each.name for each in columns]
        xml = XmlWriter(io.BytesIO(), names, WritingRules()) if self._settings.as_ == "xml" else None
        for batch in reader.batches(reject, fast=False):
            for row in zip(*map(batch.values, range(len(names))), strict=True):
                if xml:
                    yield etree.tostring(xml.element(row), encoding="utf-8")
                    xml.rows += 1
                else:
                    yield JSON_ENCODER.encode(dict(zip(names, map(_for_json, row, columns), strict=True)))

    def _spool(self, records: Iterator[bytes], contents: BinaryIO) -> int:
        contents.seek(0)
        contents.truncate()
        count = 0
        while some := list(islice(records, self._settings.batch or 1)):
            content = self._listed(some) if self._settings.batch else some[0]
            if len(content) > CONTENT_LIMIT:
                raise Rejected(f"A message would have more than {CONTENT_LIMIT:,} bytes. Lower the setting batch.")
            contents.write(_LENGTH.pack(len(content)) + content)
            count += 1
        return count

    def _listed(self, records: Sequence[bytes]) -> bytes:
        return (
            b"[%b]" % b",".join(records)
            if self._settings.as_ == "json"
            else b"<records>%b</records>" % b"".join(records)
        )


def send_more(step: Step) -> None:
    for key, backlog in islice(step.state.scan(("backlog",), _Backlog), 1):
        with backlog.message.attachments[0].open() as contents:
            if _send(backlog, contents, step):
                step.state.delete(key)
            else:
                step.state.put(key, backlog)
        step.set_timer(TIMER, step.now)


def _send(backlog: _Backlog, contents: BinaryIO, step: Step) -> bool:
    """One step's share. True if that was all."""
    model, start = backlog.message, contents.seek(backlog.offset)
    for _ in range(SENDS_PER_STEP):
        if backlog.sent == backlog.count or backlog.offset - start > BYTES_PER_STEP:
            break
        content = contents.read(*_LENGTH.unpack(contents.read(_LENGTH.size)))
        backlog.sent, backlog.offset = backlog.sent + 1, contents.tell()
        about = {"Records/Number": backlog.sent, "Records/Last": backlog.sent == backlog.count}
        message = Message(content, model.media_type, model.properties, model.environment | about)
        step.send("out", message, order_key=backlog.order_key)
    return backlog.sent == backlog.count


def _file_of(exchange: Exchange, step: Step) -> InputFile:
    message = exchange.message
    if len(message.attachments) > 1:
        raise Rejected(f"A records step splits one file, and the message has {len(message.attachments)}.")
    for file in message.attachments:
        return InputFile(file.name, file.size, file.sha256, file.open, exchange.origin, lambda _: step.progress())
    name = str(message.environment.get("File/Name", "the content"))
    return InputFile(name, len(message.content), "", lambda: io.BytesIO(message.content), exchange.origin)


def _for_json(cell: str | None, column: ColumnReader) -> Any:
    if cell is None:
        return None
    is_number = (isinstance(cell, Numeral) or not column.is_text) and Decimal(cell).is_finite()
    return msgspec.Raw(cell.encode()) if is_number or isinstance(cell, Boolean | JsonText) else str(cell)
