"""Keeps the files that were taken."""

import errno
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path, PurePath

from sidings.api import Context, crash_point, derived_id, rename_new, sync_folder
from sidings_components.filetransfer.disk import write_synced
from sidings_components.filetransfer.reading import open_file
from sidings_components.filetransfer.settings import ArchiveSettings
from sidings_kit.folders.archive_days import DayFolders
from sidings_kit.folders.names import tagged
from sidings_kit.folders.syncing import make_folder

_TOP = PurePath()


class Archive:
    """A unit's `backup-directory`, or else `archive/<folder>-<endpoint>/<day>/` in the home."""

    def __init__(self, folder: PurePath, settings: ArchiveSettings, context: Context) -> None:
        self._context = context
        self._by_day = settings.local_backup is None
        self._days = settings.archive_days
        self._pruned_on: date | None = None
        self._pruned_at = context.monotonic()
        own_name = tagged(folder.name or "root", derived_id(context.address.key)[:8])
        self.root = settings.local_backup or context.home / "archive" / own_name
        self._day_folders = DayFolders(self.root)

    def store(self, files: Sequence[Path], subfolder: PurePath = _TOP) -> dict[Path, OSError]:
        """Moves files in, with one sync for all. Returns those that stay where they were, and why."""
        try:
            folder = (self._day_folders.open(self._context.now().date()) if self._by_day else self.root) / subfolder
            make_folder(folder)
        except OSError as error:
            return dict.fromkeys(files, error)
        failures, copied = {}, []
        for file in files:
            try:
                if not self._move(file, folder):
                    self._copy(file, folder)
                    copied.append(file)
            except OSError as error:
                failures[file] = error
        try:
            sync_folder(folder)
            # In the order given: a marker that outlasted its file would announce the next one of that name.
            while copied:
                with crash_point("the removal of a file that was copied to the archive"):
                    copied[0].unlink()
                copied.pop(0)
        except OSError as error:
            failures |= dict.fromkeys(copied, error)
        return failures

    def prune(self) -> None:
        """Once a day, deletes the days that are past keeping."""
        today = self._context.now().date()
        if not self._by_day or not self._days or today == self._pruned_on:
            return
        ran_for = int((self._context.monotonic() - self._pruned_at) // 86400)
        self._pruned_on, self._pruned_at = today, self._context.monotonic()
        with suppress(OSError):
            if self.root.is_dir():
                self._day_folders.prune(today, ran_for=ran_for, keep=self._days)

    def _move(self, file: Path, folder: Path) -> bool:
        """False if the archive is on another file system."""
        try:
            self._place(file, folder, file.name)
        except OSError as error:
            if error.errno == errno.EXDEV:
                return False
            raise
        return True

    def _copy(self, file: Path, folder: Path) -> None:
        partial = folder / f".sidings-{derived_id(str(file))}.part"
        try:
            with open_file(file) as source:
                write_synced(partial, source)
            with suppress(OSError):
                shutil.copystat(file, partial)
            self._place(partial, folder, file.name)
        except OSError:
            partial.unlink(missing_ok=True)
            raise

    def _place(self, file: Path, folder: Path, name: str) -> None:
        with crash_point("the rename into the archive"):
            try:
                rename_new(file, folder / name)
            except FileExistsError:
                rename_new(file, folder / dated(name, self._context.now()))


def dated(name: str, now: datetime) -> str:
    """The name for a file whose own is taken."""
    return tagged(name, f"{now:%Y%m%dT%H%M%S}-{os.urandom(4).hex()}")
