"""Who is writing a file, judged from the system's events. It stands in where the node may not ask for a lease."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from watchdog.observers.inotify_c import InotifyEvent


@dataclass
class _OpenFile:
    opens: int = 0
    is_written: bool = False


class Writers:
    """A file is being written from a change made while it is open, until it is closed."""

    def __init__(self) -> None:
        self._open: dict[Path, _OpenFile] = {}
        self._renamed: dict[int, _OpenFile] = {}
        """The last open file that lost its name, by the cookie that the event of its new name has too."""

    def __contains__(self, path: Path) -> bool:
        return (file := self._open.get(path)) is not None and file.is_written

    def note(self, path: Path, event: InotifyEvent) -> None:
        if event.is_open:
            self._open.setdefault(path, _OpenFile()).opens += 1
        elif event.is_moved_to and event.cookie in self._renamed:
            self._open[path] = self._renamed.pop(event.cookie)
        elif (file := self._open.get(path)) is None:
            return
        elif event.is_modify:
            file.is_written = True
        elif event.is_close_nowrite and file.opens > 1:
            file.opens -= 1
        elif event.is_moved_from:
            self._renamed = {event.cookie: self._open.pop(path)}
        elif not event.is_create:
            del self._open[path]
