"""Hands files out on request, each to one caller, and archives them."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Protocol, TypeVar

from sidings.api import Context, sync_folder
from sidings_components.filetransfer.archive import Archive
from sidings_components.filetransfer.claims import Claim, owner_name
from sidings_components.filetransfer.reading import StillWritten, check_closed, unchanged
from sidings_components.filetransfer.scan import File, Found, Scanner
from sidings_components.filetransfer.settings import ArchiveSettings
from sidings_kit.folders.names import Wildcards

T = TypeVar("T")


class Fetcher(Protocol):
    def find(self, patterns: Sequence[str]) -> Sequence[File]:
        """The oldest come first."""

    def fetch(self, patterns: Sequence[str], read: Callable[[File, BinaryIO], T], *, most: int) -> list[T]:
        """Reads and archives the oldest matches that nobody is writing. If one cannot be read, all stay."""

    def delete(self, patterns: Sequence[str]) -> list[str]:
        """Returns their names. An `OSError` names the file."""


class LocalFetcher:
    def __init__(self, folder: Path, settings: ArchiveSettings, context: Context) -> None:
        self._folder = folder
        self._archive = Archive(folder, settings, context)
        self._owner = owner_name(context.store_id, context.address.key, context.node_name)
        self._one_at_a_time = threading.Lock()

    def find(self, patterns: Sequence[str]) -> list[Found]:
        with self._one_at_a_time:
            return self._find(patterns)

    def fetch(self, patterns: Sequence[str], read: Callable[[File, BinaryIO], T], *, most: int) -> list[T]:
        with self._one_at_a_time:
            files = self._find(patterns)
            claim = Claim.make(self._folder, self._owner)
            try:
                results: dict[Path, T] = {}
                for file in files:
                    with suppress(StillWritten, FileNotFoundError):
                        check_closed(file.path)
                        claim.take(file.name)
                        with unchanged(claim.path / file.name, file.stat) as stream:
                            result = read(file, stream)
                        results[claim.path / file.name] = result
                    if len(results) == most:
                        break
                failures = self._archive.store(list(results)) if results else {}
                if failures and len(failures) == len(results):
                    raise next(iter(failures.values()))
            finally:
                self._give_up(claim)
            self._archive.prune()
            return [result for path, result in results.items() if path not in failures]

    def delete(self, patterns: Sequence[str]) -> list[str]:
        files = self.find(patterns)
        for file in files:
            file.path.unlink(missing_ok=True)
        if files:
            sync_folder(self._folder)
        return [file.name for file in files]

    def _find(self, patterns: Sequence[str]) -> list[Found]:
        scanner = Scanner(Wildcards(patterns, exact_names=True))
        listing = scanner.scan(self._folder)
        if cut_short := [claim for claim in listing.claims if claim.belongs_to(self._owner)]:
            for claim in cut_short:
                self._give_up(claim)
            listing = scanner.scan(self._folder)
        return listing.files

    def _give_up(self, claim: Claim) -> None:
        for name in claim.names():
            claim.put_back(name)
        claim.remove_if_empty()
