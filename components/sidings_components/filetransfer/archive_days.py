"""The default archive's folder for each day, and which of them are old, by a clock that may be wrong.

Each day on which the node runs has a folder. Where days are missing, the node was off or the clock jumped, and nothing
tells which. So the longest such gap adds nothing to a folder's age, and the others add up to a week each.
"""

import re
import shutil
from contextlib import suppress
from datetime import date, timedelta
from itertools import pairwise
from pathlib import Path

from sidings_kit.folders.syncing import make_folder

_MOST_PER_GAP = 7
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
        ages = _ages(days) if days else {}
        for day in days:
            folder = self._root / day.isoformat()
            later = [each for each in _days_in(folder, _WRITTEN_AFTER) if each in ages] if ages[day] > keep else []
            if ages[max([day, *later])] > keep:
                shutil.rmtree(folder, ignore_errors=True)


def _ages(days: list[date]) -> dict[date, int]:
    """As on the last of these days."""
    ages, total, longest_gap = {days[-1]: 0}, 0, 0
    for later, day in pairwise(reversed(days)):
        step = min((later - day).days, _MOST_PER_GAP)
        total += step
        longest_gap = max(longest_gap, step if step > 1 else 0)
        ages[day] = total - longest_gap
    return ages


def _days_in(folder: Path, prefix: str = "") -> list[date]:
    days = []
    for entry in folder.glob(f"{prefix}*"):
        if re.fullmatch(r"\d{4}-\d\d-\d\d", name := entry.name.removeprefix(prefix)):
            with suppress(ValueError):
                days.append(date.fromisoformat(name))
    return sorted(days)
