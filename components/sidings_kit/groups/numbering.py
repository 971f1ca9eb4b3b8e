"""What `sequence` and `resequence` agree on: groups, their ends, and what they say of a message."""

from __future__ import annotations

import re
from datetime import timedelta

from sidings.api import Message, MessagePath, Rejected, Settings, setting
from sidings_kit.groups.engine import DEFAULT_GROUP, identifying_value

LARGEST = 2**63 - 1
_WHOLE = re.compile(r"[+-]?[0-9]{1,19}")


class NumberingSettings(Settings):
    group_path: MessagePath | None = setting("Where a message names its group. Unset, all are in one.", default=None)
    start: int = setting("A group's first number.", default=0)
    end: int | None = setting("The number that ends a group.", default=None)
    end_when: MessagePath | None = setting("A flag that is true in a group's last message.", default=None)
    end_idle: timedelta | None = setting("A group ends when nothing has come for this long.", default=None)

    def __post_init__(self) -> None:
        for name in ("start", "end"):
            if abs(getattr(self, name) or 0) > LARGEST:
                raise self.error(name, f'"{name}" must lie within ±{LARGEST:,}.')
        if self.end is not None and self.has_fixed_start and self.end < self.start:
            raise self.error("end", f'"end" is below "start", which is {self.start}.')
        self.require_positive("end_idle")

    @property
    def has_fixed_start(self) -> bool:
        return True

    def require_positive(self, *names: str) -> None:
        for name in names:
            if getattr(self, name) == timedelta(0):
                raise self.error(name, f'"{name.replace("_", "-")}" must be more than 0.')

    def group_of(self, message: Message) -> str:
        return identifying_value(self.group_path, message, "group") if self.group_path else DEFAULT_GROUP

    def says_last(self, message: Message) -> bool:
        return self.end_when is not None and self.end_when.is_true(message)


def whole_number(text: str, place: object) -> int:
    if not _WHOLE.fullmatch(text.strip()) or abs(int(text)) > LARGEST:
        raise Rejected(f"{text[:40]!r}, at {place}, is not a whole number within ±{LARGEST:,}.")
    return int(text)


def labelled(message: Message, group: str, number: int, *, is_first: bool, is_last: bool) -> Message:
    return message.with_environment(
        {"Sequence/Number": number, "Sequence/Group": group, "Sequence/Start": is_first, "Sequence/End": is_last}
    )
