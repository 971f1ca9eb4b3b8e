"""Keeps the files that were taken, in `archive/mail-<endpoint>/<day>/<origin>/` in the home."""

import os
from contextlib import suppress
from datetime import date
from hashlib import sha256

from sidings.api import Context, Outage, crash_point, derived_id, sync_folder
from sidings_kit.folders.archive_days import DayFolders
from sidings_kit.folders.names import is_plain, tagged
from sidings_kit.folders.syncing import make_folder


class Archive:
    def __init__(self, context: Context, days: int) -> None:
        self._context, self._days = context, days
        self._root = context.home / "archive" / f"mail-{derived_id(context.address.key)[:8]}"
        self._day_folders = DayFolders(self._root)
        self._pruned_on: date | None = None
        self._pruned_at = context.monotonic()

    def store(self, origin: str, name: str, content: bytes) -> None:
        """Nothing is replaced, and doing it again after a crash adds no second copy."""
        tag = sha256(content).hexdigest()[:16]
        try:
            folder = self._day_folders.open(self._context.now().date()) / (origin if is_plain(origin) else "unnamed")
            make_folder(folder)
            path = folder / name
            if not is_plain(name) or (path.exists() and path.read_bytes() != content):
                path = folder / tagged(name.lstrip("."), tag)
            with (partial := folder / ".sidings.part").open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            with crash_point("the rename of a mailed file into the archive"):
                partial.replace(path)
            sync_folder(folder)
        except OSError as error:
            raise Outage(f"Cannot keep {name} in {self._root}: {error}. Mail waits on its server.") from None

    def prune(self) -> None:
        """Once a day, deletes the days that are past keeping."""
        today, now = self._context.now().date(), self._context.monotonic()
        if self._days and today != self._pruned_on and self._root.is_dir():
            with suppress(OSError):
                self._day_folders.prune(today, ran_for=int((now - self._pruned_at) // 86400), keep=self._days)
            self._pruned_on, self._pruned_at = today, now
