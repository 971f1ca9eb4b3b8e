"""Which files of a folder are accepted. Keys expire, and a file may stay for years, so this is kept as state.

It is a stored format: under `filetransfer:taken:<endpoint and folder>:<file>`, the fields of `Taken`.
"""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from sidings.api import Context, derived_id
from sidings_components.filetransfer.remote.scan import RemoteFile
from sidings_kit.folders import FolderUrl

# A share that is not mounted looks empty. Its files must not all be new when it is back.
_REMEMBERED_WHEN_GONE = 30 * 86400


class Taken(msgspec.Struct, frozen=True, omit_defaults=True):
    version: str
    marker: str = ""
    """The version of the marker that announced it."""
    is_archived: bool = False
    gone_since: float = 0


class Ledger:
    def __init__(self, url: FolderUrl, context: Context) -> None:
        self._context = context
        # Without the host, which may get another name.
        self._prefix = f"filetransfer:taken:{derived_id(context.address.key, _hex(str(url.path)))}:"
        self._taken: dict[str, Taken] = {}

    def load(self, present: Iterable[RemoteFile]) -> None:
        """Reads it afresh, since another node may have taken files, and forgets those that are long gone."""
        self._taken = msgspec.convert(self._context.kept_under(self._prefix), dict[str, Taken])
        names, now = {_name(file) for file in present}, self._context.now().timestamp()
        changes: dict[str, Taken | None] = {}
        for name, taken in self._taken.items():
            if (name in names) == bool(taken.gone_since):
                changes[name] = msgspec.structs.replace(taken, gone_since=0 if taken.gone_since else now)
            elif taken.gone_since and now - taken.gone_since > _REMEMBERED_WHEN_GONE:
                changes[name] = None
        self._commit(changes)

    def last_taken(self, file: RemoteFile) -> Taken | None:
        """As it was when it was loaded."""
        return self._taken.get(_name(file))

    def entries_for(self, files: Iterable[RemoteFile]) -> dict[str, Any]:
        """What to keep in the commit that accepts these."""
        return self._stored({_name(file): _taken(file) for file in files})

    def mark_archived(self, files: Iterable[RemoteFile]) -> None:
        self._commit({_name(file): _taken(file, is_archived=True) for file in files})

    def forget(self, files: Iterable[RemoteFile]) -> None:
        self._commit(dict.fromkeys(map(_name, files)))

    def _commit(self, changes: Mapping[str, Taken | None]) -> None:
        if changes:
            self._context.accept(keep=self._stored(changes))

    def _stored(self, changes: Mapping[str, Taken | None]) -> dict[str, Any]:
        return {self._prefix + name: msgspec.to_builtins(taken) for name, taken in changes.items()}


def _taken(file: RemoteFile, *, is_archived: bool = False) -> Taken:
    return Taken(file.version, file.marker_entry.version if file.marker_entry else "", is_archived)


def _name(file: RemoteFile) -> str:
    return derived_id(_hex(file.place))


def _hex(text: str) -> str:
    return os.fsencode(text).hex()
