"""What a resequencer's unit can set."""

from __future__ import annotations

from datetime import timedelta

from sidings.api import Message, MessagePath, Rejected, setting
from sidings_kit.groups.numbering import NumberingSettings, whole_number


class ResequenceSettings(NumberingSettings):
    """Puts the numbered messages of each group back in order."""

    number_path: MessagePath = setting("Where a message has its number.")
    start_when: MessagePath | None = setting(
        "In place of `start`: a flag that is true in a group's first message.", default=None
    )
    start_wait: timedelta | None = setting(
        "In place of `start`: how long a new group gathers before its lowest number counts as the first.", default=None
    )
    missing_timeout: timedelta | None = setting(
        "How long to wait for the next number before the rest leave by `expire`. Unset, for ever.", default=None
    )
    late_timeout: timedelta = setting(
        "How long a group that has ended with numbers missing still recognises them.", default=timedelta(hours=1)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("start_wait", "missing_timeout", "late_timeout")
        starts = [name for name in ("start", "start_when", "start_wait") if name in self.declared.lines]
        if len(starts) > 1:
            raise self.error(starts[1], 'give only one of "start", "start-when" and "start-wait".')

    @property
    def has_fixed_start(self) -> bool:
        return not (self.start_when or self.start_wait)

    def number_of(self, message: Message) -> int:
        text = self.number_path.text(message)
        if text is None:
            raise Rejected(f"The message has no sequence number: {self.number_path} selects nothing.")
        return whole_number(text, self.number_path)
