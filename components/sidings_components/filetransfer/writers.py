"""Who is writing a file, judged from the system's events. It stands in where the node may not ask for a lease."""

from collections import Counter
from pathlib import Path

from watchdog import events


class Writers:
    """A file is being written from a change made while it is open, until it is closed."""

    EVENTS = (
        events.FileOpenedEvent,
        events.FileModifiedEvent,
        events.FileClosedEvent,
        events.FileClosedNoWriteEvent,
        events.FileDeletedEvent,
    )

    def __init__(self) -> None:
        self._opens: Counter[str] = Counter()
        self._written: set[str] = set()

    def __contains__(self, path: Path) -> bool:
        return str(path) in self._written

    def note(self, event: events.FileSystemEvent) -> None:
        path = str(event.src_path)
        match event:
            case events.FileOpenedEvent():
                self._opens[path] += 1
            case events.FileModifiedEvent() if path in self._opens:
                self._written.add(path)
            case events.FileClosedNoWriteEvent() if self._opens[path] > 1:
                self._opens[path] -= 1
            case events.FileClosedEvent() | events.FileClosedNoWriteEvent() | events.FileDeletedEvent():
                self._forget(path)
            case events.FileMovedEvent() if path in self._opens:
                self._opens[str(event.dest_path)] = self._opens[path]
                if path in self._written:
                    self._written.add(str(event.dest_path))
                self._forget(path)
            case events.EventsLostEvent():
                self._opens, self._written = Counter(), set()

    def _forget(self, path: str) -> None:
        self._opens.pop(path, None)
        self._written.discard(path)
