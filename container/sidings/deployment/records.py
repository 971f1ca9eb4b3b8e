"""What is deployed and installed, as the store keeps it. These fields are a stored format."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

import msgspec
import sqlalchemy as sa

from sidings.api import Address
from sidings.bus.bus import Bus
from sidings.deployment.life_cycle import State
from sidings.descriptors.archives import Archive
from sidings.exchange.exchange import new_id
from sidings.store import tables
from sidings.store.audit import AuditEntry
from sidings.store.changes import Change

Kind: TypeAlias = Literal["assembly", "component", "library"]
KINDS: tuple[Kind, ...] = ("assembly", "component", "library")


class Version(msgspec.Struct, frozen=True):
    stamp: str
    """Differs between two deployments of one archive with different placeholder values."""
    digest: str
    label: str
    default_name: str
    provides: tuple[Address, ...] = ()
    connections: tuple[tuple[Address, Address], ...] = ()
    components: tuple[str, ...] = ()
    deployed_at: float | None = None

    @classmethod
    def of(cls, archive: Archive) -> Version:
        return cls(new_id(), digest_of(archive.content), archive.label, archive.default_name)


class Record(msgspec.Struct, frozen=True):
    version: Version | None = None
    """None for a component that pip installed."""
    previous: Version | None = None
    wanted: State = State.STARTED
    units: dict[str, State] = {}
    """The units that were moved apart from their assembly."""

    @property
    def versions(self) -> list[Version]:
        return [each for each in (self.version, self.previous) if each]

    def __str__(self) -> str:
        version = [f"version {self.version.digest[:8]} of {Path(self.version.label).name}"] if self.version else []
        return ", ".join([self.wanted, *(f"{unit} {state}" for unit, state in self.units.items()), *version])


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class Records:
    def __init__(self, bus: Bus) -> None:
        self._bus, self._store = bus, bus.store
        self._author: tuple[str, str] | None = None

    @contextmanager
    def changed_by(self, user: str, action: str) -> Iterator[None]:
        """Every change is made within this, and so has its entry in the audit trail. It needs `administering`."""
        outer, self._author = self._author, (user, action)
        try:
            yield
        finally:
            self._author = outer

    def revision(self) -> str:
        """Changes with every write, by any node."""
        return str(self._store.fact("revision"))

    def all(self, kind: Kind) -> dict[str, Record]:
        return msgspec.convert(self._store.facts(f"{kind}:"), dict[str, Record])

    def paused(self) -> set[str]:
        return set(self._store.facts("paused:"))

    def set_paused(self, key: str, assembly: str, paused: bool, name: str = "") -> None:
        def write(_: sa.Connection) -> None:
            self._set(f"paused:{key}", assembly if paused else None)
            self._audit(name or key, "paused" if paused else "resumed")

        self._bus.write(write)

    def end_pauses(self, assembly: str, keys: Collection[str]) -> None:
        """Those made in the assembly's name, and those of these endpoints."""
        for key, owner in self._store.facts("paused:").items():
            if owner == assembly or key in keys:
                self.set_paused(key, assembly, False)

    def archive(self, version: Version) -> Archive:
        [(content,)] = self._store.database.read(
            "SELECT content FROM sidings_archives WHERE digest = ?", version.digest
        )
        return Archive(content, version.label, version.default_name)

    def put(self, kind: Kind, name: str, record: Record | None, archive: Archive | None = None) -> None:
        self.put_all(kind, {name: record}, [archive] if archive else [])

    def put_all(self, kind: Kind, records: Mapping[str, Record | None], archives: Sequence[Archive]) -> None:
        def write(connection: sa.Connection) -> None:
            for name, record in records.items():
                self._set(f"{kind}:{name}", record)
                self._audit(name, str(record or "removed"))
            for archive in archives:
                insert = "INSERT INTO sidings_archives VALUES (?, ?) ON CONFLICT DO NOTHING"
                self._store.database.execute(insert, digest_of(archive.content), archive.content)
            facts = tables.facts.c
            kept = connection.scalars(sa.select(facts.value).where(sa.or_(*(facts.name.like(f"{k}:%") for k in KINDS))))
            digests = [version.digest for value in kept for version in msgspec.json.decode(value, type=Record).versions]
            connection.execute(sa.delete(tables.archives).where(tables.archives.c.digest.not_in(digests)))

        self._bus.write(write)

    def _audit(self, about: str, detail: str) -> None:
        assert self._author, "Make the change within changed_by."
        now = self._bus.clock.time()
        self._store.write([Change(audit=(AuditEntry(now, *self._author, about, detail),))], now)

    def _set(self, name: str, value: object) -> None:
        self._store.set_fact(name, value)
        self._store.set_fact("revision", new_id())


@dataclass(frozen=True)
class SiteValues:
    """What `--set` gave a version of an assembly, and the folder from which its relative paths start."""

    values: Mapping[str, str]
    directory: Path
