"""Hands out the files of a remote folder on request."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

from sidings.api import Context
from sidings_components.filetransfer.archive import Archive
from sidings_components.filetransfer.claims import owner_name
from sidings_components.filetransfer.disk import cause
from sidings_components.filetransfer.reading import StillWritten
from sidings_components.filetransfer.remote.downloads import Downloads, check_unchanged
from sidings_components.filetransfer.remote.scan import RemoteFile, RemoteScanner
from sidings_components.filetransfer.scan import File
from sidings_components.filetransfer.settings import ArchiveSettings
from sidings_kit.folders import RemoteFolder
from sidings_kit.folders.names import Wildcards

T = TypeVar("T")


class RemoteFetcher:
    def __init__(self, remote: RemoteFolder, settings: ArchiveSettings, context: Context) -> None:
        self._remote = remote
        self._leaves = settings.leave_in_place
        self._archive = Archive(remote.url.path, settings, context)
        owner = owner_name(context.store_id, context.address.key)
        self._downloads = Downloads(remote, self._archive, context.home, owner)
        self._one_at_a_time = threading.RLock()

    def find(self, patterns: Sequence[str]) -> list[RemoteFile]:
        with self._one_at_a_time:
            return RemoteScanner(self._remote, Wildcards(patterns, exact_names=True)).scan().files

    def fetch(self, patterns: Sequence[str], read: Callable[[File, BinaryIO], T], *, most: int) -> list[T]:
        results: dict[RemoteFile, T] = {}
        copies: dict[RemoteFile, Path] = {}
        with self._one_at_a_time, self._downloads.batch():
            for file in self.find(patterns):
                with suppress(StillWritten, FileNotFoundError):
                    copy = self._downloads.fetch(file)
                    with copy.open("rb") as stream:
                        results[file], copies[file] = read(file, stream), copy
                if len(results) == most:
                    break
            if self._leaves:
                return list(results.values())
            failures = self._downloads.archive(copies)
            ours = [file for file in results if file not in failures and self._remove(file, failures)]
            if failures and not ours:
                raise next(iter(failures.values()))
            self._archive.prune()
            return [results[file] for file in ours]

    def delete(self, patterns: Sequence[str]) -> list[str]:
        with self._one_at_a_time:
            files = self.find(patterns)
            for file in files:
                try:
                    with suppress(FileNotFoundError):
                        self._remote.remove(file.path)
                except OSError as error:
                    raise OSError(error.errno, cause(error), file.name) from None
            return [file.name for file in files]

    def _remove(self, file: RemoteFile, failures: dict[RemoteFile, OSError]) -> bool:
        """Of several callers, the one that removes a file gets it."""
        try:
            check_unchanged(self._remote, file)
            self._remote.remove(file.path, file.entry)
        except (StillWritten, FileNotFoundError):
            return False
        except OSError as error:
            failures[file] = error
        return file not in failures
