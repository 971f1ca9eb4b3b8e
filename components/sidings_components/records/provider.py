"""The endpoint, which either splits or writes."""

from __future__ import annotations

from sidings.api import Context, Exchange, Step
from sidings_components.records import splitting
from sidings_components.records.joining import Joiner, OpenFile
from sidings_components.records.settings import RecordsSettings, Write
from sidings_kit.groups.engine import GroupingEngine, Waiting, refuse_calls


class RecordsProvider(GroupingEngine[RecordsSettings, OpenFile]):
    group_class = OpenFile
    needs_outputs = ("out",)

    def __init__(self, settings: RecordsSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._splitter = splitting.Splitter(settings, context)
        self._joiner = Joiner(settings.write or Write(), context)
        # A file must not be written with its records out of order, or without one that is held.
        self.strict_order = bool(settings.write)

    def handle(self, exchange: Exchange, step: Step) -> None:
        refuse_calls(exchange, "records step")
        if self.settings.write:
            self._joiner.add(exchange, step)
        else:
            self._splitter.split(exchange, step)

    def handle_timer(self, name: str, step: Step) -> None:
        if name == splitting.TIMER:
            splitting.send_more(step)
        else:
            self._joiner.handle_timer(name, step)

    def waiting(self, group: OpenFile) -> Waiting:
        missing = group.expected and f"{group.expected - group.messages:,} more of {group.source}"
        return Waiting(missing or "its last message", group.due)

    def close_now(self, group: OpenFile, step: Step) -> str:
        return f"wrote {self._joiner.finish(group, step)}"

    def if_closed(self, group: OpenFile) -> str:
        return "The records that have come are written as a file."
