"""What a unit can set."""

from __future__ import annotations

import dataclasses
from datetime import timedelta
from typing import Literal

from sidings.api import MessagePath, Rejected, setting
from sidings_kit.records.formats import find_format
from sidings_kit.records.rules import ReadingRules
from sidings_kit.records.writing import WritingRules


class Write(WritingRules):
    """Writes messages as one file, in place of splitting."""

    format: str = setting("`csv`, `xlsx`, `json`, `jsonl`, `xml` or `parquet`.", default="csv")
    group_path: MessagePath | None = setting(
        "Where a message names its group, which becomes one file. Unset, the file that it was split from.", default=None
    )
    end_when: MessagePath | None = setting("A flag that is true in a file's last message.", default=None)
    end_idle: timedelta | None = setting("A file ends when nothing has come for this long.", default=None)

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            if not find_format(self.format).writer_class:
                raise self.error("format", f"the format {self.format} cannot be written.")
        except Rejected as unknown:
            raise self.error("format", str(unknown)) from None
        if self.end_idle == timedelta(0):
            raise self.error("end_idle", '"end-idle" must be more than 0.')
        if self.group_path and not self.has_own_end:
            raise self.error("group_path", 'say when a group ends, with "end-when" or "end-idle".')

    @property
    def has_own_end(self) -> bool:
        return bool(self.end_when or self.end_idle)


class RecordsSettings(ReadingRules):
    """Splits a file into a message for each record or batch. With `write`, it writes messages as one file."""

    as_: Literal["json", "xml"] = setting("The form of the messages.", default="json")
    batch: int | None = setting("Sends lists of up to so many records, in place of single records.", default=None)
    write: Write | None = setting("Writes messages as one file, in place of splitting.", default=None)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_together()
        if self.batch is not None and self.batch < 1:
            raise self.error("batch", '"batch" must be at least 1.')
        for each in dataclasses.fields(self) if self.write else ():
            if each.name != "write" and each.name in self.declared.lines:
                name = each.name.strip("_").replace("_", "-")
                raise self.error(each.name, f'"{name}" is for splitting. A setting for writing goes inside "write".')
