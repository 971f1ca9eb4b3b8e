"""What a job notes of a load, beside the file that it keeps. A stored format: add fields with defaults."""

from __future__ import annotations

from datetime import datetime

import msgspec


class Notes(msgspec.Struct, frozen=True, omit_defaults=True):
    time: datetime
    """Of its first load."""
    receipt: str
    target: str
    """As the settings had it."""
    label: str
    """As receipts have it."""
    taken: int | None = None
    folder: str = ""
    parts: dict[str, str] = {}
    marks: list[str] = []
    """The columns that were filled with its name, origin or receipt."""
    replace_by: list[str] = []
    was_confirmed: bool = False
    only_new: bool = False
    rejected: int = 0
    bad_lines: list[int] = []
    """Where rows are added: those that the reader or the database rejected. They may have been sent again."""
    ruled_lines: list[int] = []
    """Likewise, those that a rule rejected."""
    is_repeat: bool = False
    """A replay found that another file had brought its rows, and `receipt` is that file's."""
