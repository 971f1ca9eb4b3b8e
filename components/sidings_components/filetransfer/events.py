"""Lets the system's file events bring a scan forward. They are never trusted to say that a file is whole."""

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

from sidings.api import may_lease_any_file
from sidings_components.filetransfer.claims import PREFIX
from sidings_components.filetransfer.writers import Writers

_ARRIVALS: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileMovedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.EventsLostEvent,
]


class Doorbell(events.FileSystemEventHandler):
    """Rings once for a burst of events, so that a thousand files do not cause a thousand scans."""

    def __init__(self, folder: Path, subfolders: bool, wake: Callable[[], None]) -> None:
        self._folder = folder
        self._subfolders = subfolders
        self._wake = wake
        self._observer: BaseObserver | None = None
        self._inode: int | None = None
        self._heard = False
        self._armed = True
        self.writers = Writers()

    def dispatch(self, event: events.FileSystemEvent) -> None:
        self.writers.note(event)
        if isinstance(event, Writers.EVENTS):
            return
        if PREFIX in str(event.dest_path or event.src_path):
            return  # Our own doing: a file that cannot be taken would have us scan without a pause.
        self._heard = True
        if self._armed:
            self._armed = False
            self._wake()

    def listen(self) -> bool:
        """Call it before each scan. True during a burst: it then stays silent, and the caller scans again soon."""
        # Without events, as when the system's limit on watches is reached, the timed scans still find everything.
        with suppress(OSError):
            if (inode := self._folder.stat().st_ino) != self._inode:
                self.stop()
                self._inode = inode
                observer = Observer()
                wanted = [*_ARRIVALS, *(() if may_lease_any_file() else Writers.EVENTS)]
                observer.schedule(self, str(self._folder), recursive=self._subfolders, event_filter=wanted)
                observer.start()
                self._observer = observer
        heard, self._heard = self._heard, False
        self._armed = not heard
        return heard

    def stop(self) -> None:
        if self._observer:
            # After a file has left the folder, watchdog takes half a second to stop.
            threading.Thread(target=self._observer.stop, name="stop watching", daemon=True).start()
        self._observer = self._inode = None
        self.writers = Writers()
