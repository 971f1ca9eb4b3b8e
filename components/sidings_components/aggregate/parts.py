"""Cuts a request into its parts, by a path or by the unit's function."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import NamedTuple

import msgspec

from sidings.api import Context, Element, Message, MessagePath, Output, Rejected, suggestion
from sidings_components.aggregate.names import REQUESTS
from sidings_components.aggregate.settings import AggregateSettings
from sidings_kit.units.functions import NoSuchFunction

PART_LIMIT = 100_000
FAULT = "sidings-fault"
"""The header by which a reply on a queue says that its request failed."""
# A backend that saw these would answer the first sender, or drop all parts but one as repeats.
_OF_THE_WHOLE = ("JMSMessageID", "JMSCorrelationID", "JMSReplyTo", "sidings-id", FAULT)
_HOLDS_VALUES = MessagePath("normalize-space($Body) or $Body/*//*/@*")


class Part(NamedTuple):
    output: Output
    message: Message


class Splitter:
    def __init__(self, settings: AggregateSettings, context: Context) -> None:
        self._settings, self._context = settings, context
        try:
            self._function = settings.function.find(context) if settings.function else None
        except NoSuchFunction as error:
            raise settings.error("function", str(error)) from None

    def parts_of(self, request: Message) -> Iterable[Part]:
        headers = {name: value for name, value in request.properties.items() if name not in _OF_THE_WHOLE}
        bare = msgspec.structs.replace(request, properties=headers)
        if self._function is None:
            return (self._part(each, bare) for each in self._split(bare))
        given = self._function(bare)
        if not isinstance(given, Iterable) or isinstance(given, str | bytes | Mapping):
            raise Rejected(f"{self._settings.function} must yield the parts, or return a list of them.")
        # Each is written out as it comes, since a generator may go on to change what it has yielded.
        parts = [self._part(each, bare) for each in islice(given, PART_LIMIT + 1)]
        if len(parts) > PART_LIMIT:
            raise Rejected(f"{self._settings.function} gave more than {PART_LIMIT:,} parts.")
        return parts

    def _split(self, request: Message) -> list[Message]:
        path = self._settings.split
        assert path
        parts = path.split(request, PART_LIMIT)
        # An empty success would drop a request of another shape or namespace without a word.
        if not parts and request.content and _HOLDS_VALUES.xpath_boolean(request):
            raise Rejected(f"There is nothing to split: {path} selects nothing, yet the request is not empty.")
        return parts

    def _part(self, given: object, request: Message) -> Part:
        name, content = given if isinstance(given, tuple) else (REQUESTS, given)
        if (output := self._context.output(name)) is None:
            hint = suggestion(name, [each.name for each in self._context.outputs])
            raise Rejected(f'A part is for the output "{name}", which is not wired.{hint}')
        if isinstance(content, Message):
            return Part(output, msgspec.structs.replace(content, properties=dict(content.properties)))
        if isinstance(content, Element):
            return Part(output, request.with_xml(content))
        if isinstance(content, dict | list):
            return Part(output, request.with_json(content))
        raise Rejected(
            f"{self._settings.function} gave a part of type {type(content).__name__}. "
            "Give a Message, an element, a dict or a list."
        )
