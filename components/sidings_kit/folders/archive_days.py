"""The default archive's folder for each day, and which of them are old, by a clock that may be wrong.

Each day on which the node runs has a folder, so the days that are missing are the gaps of a `ClockHistory`.
"""

import re
import shutil
from contextlib import suppress
from datetime import date, timedelta
from itertools import pairwise
from pathlib import Path

from sidings.api import ClockHistory
from sidings_kit.folders.syncing import make_folder

_DAY = 86400
_WRITTEN_AFTER = ".written-after-"


class DayFolders:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._opened: date | None = None

    def open(self, day: date) -> Path:
        folder = self._root / day.isoformat()
        make_folder(folder)
        # If the clock has gone back, what goes into the folder is younger than its name.
        if day != self._opened and (newest := max(_days_in(self._root), default=day)) > day:
            (folder / f"{_WRITTEN_AFTER}{newest}").touch()
        self._opened = day
        return folder

    def prune(self, today: date, *, ran_for: int, keep: int) -> None:
        """`ran_for` is how many whole days the node has run since the last pruning."""
        for back in range(min(ran_for, keep + 1) + 1):
            make_folder(self._root / str(today - timedelta(days=back)))
        days = [day for day in _days_in(self._root) if day <= today]
        old = _older_than(keep, days)
        for day in old:
            folder = self._root / day.isoformat()
            if all(each in old for each in _days_in(folder, _WRITTEN_AFTER) if each in days):
                shutil.rmtree(folder, ignore_errors=True)


def _older_than(keep: int, days: list[date]) -> list[date]:
    """As on the last of these days."""
    times = [day.toordinal() * _DAY for day in days]
    gaps = tuple((start, end) for start, end in pairwise(times) if end - start > _DAY)
    cutoff = ClockHistory(max(times, default=0), gaps).cutoff((keep + 0.5) * _DAY)
    return [day for day, time in zip(days, times, strict=True) if time < cutoff]


def _days_in(folder: Path, prefix: str = "") -> list[date]:
    days = []
    for entry in folder.glob(f"{prefix}*"):
        if re.fullmatch(r"\d{4}-\d\d-\d\d", name := entry.name.removeprefix(prefix)):
            with suppress(ValueError):
                days.append(date.fromisoformat(name))
    return sorted(days)
