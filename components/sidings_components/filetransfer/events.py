"""Lets the system's file events bring a scan forward. They are never trusted to say that a file is whole."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from sidings.api import may_lease_any_file, watch_folder
from sidings_components.filetransfer.claims import PREFIX
from sidings_components.filetransfer.writers import Writers

if TYPE_CHECKING:
    from watchdog.observers.inotify_c import InotifyEvent


class FolderEvents:
    """Wakes the source once for a burst of events, so that a thousand files do not cause a thousand scans."""

    def __init__(self, folder: Path, subfolders: bool, wake: Callable[[], None]) -> None:
        self._folder, self._subfolders, self._wake = folder, subfolders, wake
        self._with_writes = not may_lease_any_file()
        self._watches: dict[int, tuple[Path, Callable[[], None]]] = {}
        """By the system's number: the folder, and what ends its watch."""
        self._lock = threading.Lock()
        self._inode: int | None = None
        self._heard = False
        self._armed = True
        self.writers = Writers()

    def listen(self) -> bool:
        """Call it before each scan. True during a burst: it then stays silent, and the caller scans again soon."""
        with suppress(OSError):
            if (inode := self._folder.stat().st_ino) != self._inode:
                self.stop()
                with self._lock:
                    self._inode = inode
                    self._watch(self._folder)
        heard, self._heard = self._heard, False
        self._armed = not heard
        return heard

    def stop(self) -> None:
        with self._lock:
            for _, end in self._watches.values():
                end()
            self._watches, self._inode, self.writers = {}, None, Writers()

    def _watch(self, top: Path) -> None:
        folders = [top]
        while folders:
            # Without events, as when the system's limit on watches is reached, the timed scans still find everything.
            with suppress(OSError):
                number, end = watch_folder(folder := folders.pop(), self, with_writes=self._with_writes)
                if number in self._watches:  # It was renamed.
                    self._watches[number][1]()
                self._watches[number] = folder, end
                if self._subfolders:
                    with os.scandir(folder) as entries:
                        below = [Path(each) for each in entries if each.is_dir(follow_symlinks=False)]
                    folders += [each for each in below if not each.name.startswith(PREFIX)]

    def _notice(self) -> None:
        self._heard = True
        if self._armed:
            self._armed = False
            self._wake()

    # watchdog calls the rest, on the thread that all folders share.

    def on_event(self, event: InotifyEvent) -> None:
        name = os.fsdecode(event.name)
        # Claims are our own doing: a file that cannot be taken would have us scan without a pause.
        has_arrived = (event.is_create or event.is_moved_to) and not name.startswith(PREFIX)
        with self._lock:
            if event.wd not in self._watches:
                return
            folder, _ = self._watches[event.wd]
            if not event.is_directory and self._with_writes:
                self.writers.note(folder / name, event)
            elif event.is_directory and has_arrived and self._subfolders:
                self._watch(folder / name)
        if has_arrived:
            self._notice()

    def on_watch_deleted(self, wd: int) -> None:
        with self._lock:
            # A folder that is made anew may get the same inode.
            if (gone := self._watches.pop(wd, None)) and gone[0] == self._folder:
                self._inode = None

    def on_queue_overflow(self) -> None:
        """The next scan starts afresh."""
        self._inode, self.writers = None, Writers()

    def on_events_lost(self) -> None:
        self._notice()
