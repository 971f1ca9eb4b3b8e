"""Attachments too large to travel inside their message."""

from __future__ import annotations

import hashlib
import io
import os
import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import sqlalchemy as sa

from sidings.api import sync_folder
from sidings.exchange.crash_points import crash_point
from sidings.exchange.exchange import new_id
from sidings.exchange.message import Attachment, Blob
from sidings.store import tables
from sidings.store.database import Database, StoreDown

INLINE_LIMIT = 64 * 1024
_PART = 2**20


class _Handle(Blob):
    def __init__(self, id: str, blobs: Blobs) -> None:
        self.id = id
        self._blobs = blobs

    def open(self) -> BinaryIO:
        return self._blobs.open(self.id)


class Blobs(ABC):
    """A blob is deleted once no stored row refers to it and no message in this process does either."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._handles: weakref.WeakValueDictionary[str, _Handle] = weakref.WeakValueDictionary()
        self._lock = threading.Lock()
        self._keepers: list[object] = []
        self.maybe_unused: deque[str] = deque()

    @contextmanager
    def all_kept(self) -> Iterator[None]:
        """While a backup copies them."""
        self._keepers.append(keeper := object())
        try:
            yield
        finally:
            self._keepers.remove(keeper)

    def handle(self, id: str) -> Blob:
        with self._lock:
            handle = self._handles.get(id)
            if handle is None:
                handle = self._handles[id] = _Handle(id, self)
                weakref.finalize(handle, self.maybe_unused.append, id)
            return handle

    def attach(self, name: str, source: BinaryIO, media_type: str) -> Attachment:
        head = _read_up_to(source, INLINE_LIMIT + 1)
        if len(head) <= INLINE_LIMIT:
            return Attachment(name, len(head), hashlib.sha256(head).hexdigest(), media_type, inline=head)
        digest, size = hashlib.sha256(), 0

        def parts() -> Iterator[bytes]:
            nonlocal size
            first = head + _read_up_to(source, _PART - len(head))
            for part in chain([first], iter(lambda: _read_up_to(source, _PART), b"")):
                digest.update(part)
                size += len(part)
                yield part

        handle = self.handle(new_id())
        with crash_point("the writing of an attachment"):
            self._write(handle.id, parts())
        return Attachment(name, size, digest.hexdigest(), media_type, blob=handle)

    def refer(self, holders: Sequence[tuple[str, Sequence[Blob]]]) -> None:
        """In the writer's transaction, as `release` is. A holder is the name by which a row refers to its blobs."""
        statement = "INSERT INTO sidings_blob_references (holder, blob) {rows} ON CONFLICT DO NOTHING"
        references = {(holder, blob.id) for holder, blobs in holders for blob in blobs}
        self._database.execute_rows(statement, "text text", list(references))

    def release(self, holders: Sequence[str | None]) -> None:
        statement = "DELETE FROM sidings_blob_references WHERE holder IN ({rows}) RETURNING blob"
        released = self._database.execute_rows(statement, "text", [(each,) for each in holders if each])
        self.maybe_unused.extend([id for (id,) in released])

    def needs_sweeping(self) -> bool:
        return bool(self.maybe_unused)

    def sweep(self) -> None:
        """Runs in a transaction that changes nothing else, so what it finds unused is unused for good."""
        if self._keepers:
            return
        ids = {self.maybe_unused.popleft() for _ in range(len(self.maybe_unused))}
        statement = "SELECT blob FROM sidings_blob_references WHERE blob IN ({rows})"
        used = {id for (id,) in self._database.execute_rows(statement, "text", [(id,) for id in ids])}
        self._delete([id for id in ids - used if id not in self._handles])

    @abstractmethod
    def look_for_orphans(self) -> None:
        """Has the next sweep consider what a crash left behind."""

    @abstractmethod
    def open(self, id: str) -> BinaryIO: ...

    @abstractmethod
    def _write(self, id: str, parts: Iterable[bytes]) -> None: ...

    @abstractmethod
    def _delete(self, ids: list[str]) -> None: ...


def _read_up_to(source: BinaryIO, size: int) -> bytes:
    """A raw stream may give less than it was asked for."""
    data = bytearray()
    while len(data) < size and (more := source.read(size - len(data))):
        data += more
    return bytes(data)


@contextmanager
def _as_outage() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreDown(f"The store cannot take an attachment: {error.strerror}.") from error


class FileBlobs(Blobs):
    def __init__(self, database: Database, folder: Path) -> None:
        super().__init__(database)
        self.folder = folder
        folder.mkdir(mode=0o700, exist_ok=True)
        sync_folder(folder.parent)

    def look_for_orphans(self) -> None:
        self.maybe_unused.extend(path.name for path in self.folder.iterdir())

    def open(self, id: str) -> BinaryIO:
        return (self.folder / id).open("rb")

    def _write(self, id: str, parts: Iterable[bytes]) -> None:
        with _as_outage():
            file = (self.folder / id).open("xb", buffering=0)
        with file:
            # An error in reading the parts is the source's, and not the store's.
            for part in parts:
                with _as_outage():
                    while part:
                        part = part[file.write(part) :]
            with _as_outage():
                os.fsync(file.fileno())
                sync_folder(self.folder)

    def _delete(self, ids: list[str]) -> None:
        for id in ids:
            (self.folder / id).unlink(missing_ok=True)


class TableBlobs(Blobs):
    """Kept in parts in the database, where every node can read them."""

    # Another node may be writing a blob, or using one in a call, that nothing refers to.
    _GRACE = 3600
    _expired: Collection[str] = ()

    def look_for_orphans(self) -> None:
        statement = (
            "SELECT id FROM sidings_blobs WHERE touched_at < ? AND id NOT IN (SELECT blob FROM sidings_blob_references)"
        )
        self._expired = {id for (id,) in self._database.read(statement, time.time() - self._GRACE)}
        self.maybe_unused.extend(self._expired)

    def open(self, id: str) -> BinaryIO:
        return io.BufferedReader(_Parts(self._database, id))

    def _write(self, id: str, parts: Iterable[bytes]) -> None:
        with self._database.connect() as connection:
            connection.execute(sa.insert(tables.blobs), {"id": id, "touched_at": time.time()})
            for number, part in enumerate(parts):
                connection.execute(sa.insert(tables.blob_parts), {"blob": id, "number": number, "data": part})

    def _delete(self, ids: list[str]) -> None:
        run, now = self._database.execute, time.time()
        if ids and run("SELECT count(*) FROM sidings_nodes")[0][0] > 1:
            fresh = [id for id in ids if id not in self._expired]
            run("UPDATE sidings_blobs SET touched_at = ? WHERE id = ANY(?::text[])", now, fresh)
            run("DELETE FROM sidings_blobs WHERE id = ANY(?::text[]) AND touched_at < ?", ids, now - self._GRACE)
        elif ids:
            run("DELETE FROM sidings_blobs WHERE id = ANY(?::text[])", ids)


class _Parts(io.RawIOBase):
    def __init__(self, database: Database, id: str) -> None:
        self._database, self._id = database, id
        last = "SELECT number, length(data) FROM sidings_blob_parts WHERE blob = ? ORDER BY number DESC LIMIT 1"
        [(number, length)] = database.read(last, id)
        self._size: int = number * _PART + length
        self._offset, self._number, self._part = 0, -1, b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._offset = offset + (0, self._offset, self._size)[whence]
        return self._offset

    def readinto(self, buffer: Any) -> int:
        if self._offset >= self._size:
            return 0
        number, start = divmod(self._offset, _PART)
        if number != self._number:
            statement = "SELECT data FROM sidings_blob_parts WHERE blob = ? AND number = ?"
            [(self._part,)] = self._database.read(statement, self._id, number)
            self._number = number
        data = self._part[start : start + len(buffer)]
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)
