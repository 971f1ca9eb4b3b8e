"""Gives a file one owner, by a rename into a hidden folder beside it.

The folder's name is a stored format: `.sidings-claim.<store>.<endpoint>.<key>`, with `.accepted` added for files that
only wait for the archive. Inside, files keep their own names, however long those are.
"""

from __future__ import annotations

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sidings.api import crash_point, derived_id, rename_new, sync_folder

PREFIX = ".sidings-claim."
_ACCEPTED = ".accepted"
ABANDONED_AFTER = 600
"""Another node's claim is at work for as long as a copy takes. After this many seconds it looks abandoned."""


def owner_name(store_id: str, *endpoint: str) -> str:
    return f"{store_id}.{derived_id(*endpoint)[:8]}"


def new_name(owner: str) -> str:
    """The time comes first, so that claims sort by age."""
    return f"{PREFIX}{owner}.{time.time_ns():016x}{os.urandom(6).hex()}"


def abandoned(claim: str) -> str:
    return (
        f"{claim} holds files that another node or unit began to take. Start it again; "
        "if it is gone for good, move out those that did not arrive."
    )


@dataclass(frozen=True)
class Claim:
    path: Path

    @classmethod
    def make(cls, folder: Path, owner: str) -> Claim:
        claim = cls(folder / new_name(owner))
        claim.path.mkdir()
        return claim

    @cached_property
    def folder(self) -> Path:
        return self.path.parent

    @property
    def is_accepted(self) -> bool:
        return self.path.name.endswith(_ACCEPTED)

    def belongs_to(self, owner: str) -> bool:
        return self.path.name.startswith(f"{PREFIX}{owner}.")

    def key_of(self, name: str) -> str:
        """Leaves the folder out, which may be renamed while the claim is in it."""
        return f"file:{self.path.name.rpartition('.')[2]}:{derived_id(os.fsencode(name).hex())}"

    def names(self) -> list[str]:
        with os.scandir(self.path) as entries:
            return sorted(entry.name for entry in entries)

    def take(self, name: str) -> None:
        """Raises `FileNotFoundError` if another process was quicker."""
        with crash_point("the rename that claims a file"):
            (self.folder / name).rename(self.path / name)

    def sync(self) -> None:
        """Without this, a power cut could bring an accepted file back under its own name, to be sent again."""
        sync_folder(self.path)
        sync_folder(self.folder)

    def put_back(self, name: str) -> bool:
        """False if it has to stay, as when a newer file has its name."""
        try:
            with crash_point("the rename that puts a file back"):
                rename_new(self.path / name, self.folder / name)
        except OSError:
            return False
        return True

    def mark_accepted(self, name: str) -> None:
        """An archive can be out of order for longer than the store remembers a key."""
        accepted = self.path.with_name(self.path.name + _ACCEPTED)
        accepted.mkdir(exist_ok=True)
        with crash_point("the rename that marks a file accepted"):
            (self.path / name).rename(accepted / name)

    def remove_if_empty(self) -> None:
        with suppress(OSError):
            self.path.rmdir()
