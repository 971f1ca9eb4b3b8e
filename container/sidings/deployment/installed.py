"""The components that a node runs: those from pip, and those that it has opened from stored archives."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from sidings.api import DescriptorError, JournalEntry, Problem, redact
from sidings.deployment import component_archives
from sidings.deployment.component_archives import NeedsRestart
from sidings.deployment.life_cycle import State
from sidings.deployment.records import Record, Records, Version, digest_of
from sidings.deployment.scratch import Scratch
from sidings.descriptors.archives import Archive, Tree, Unpacker
from sidings.descriptors.jbi import Component
from sidings.plugins import Catalog, KnownComponent, from_archives, pip_installed

log = logging.getLogger(__name__)


@dataclass
class _Opened:
    stamp: str
    cleanup: ExitStack = field(default_factory=ExitStack)
    component: KnownComponent | None = None
    notices: Sequence[Problem] = ()
    failure: str | None = None


def _versions(names: Sequence[str], libraries: Mapping[str, Record]) -> list[Version]:
    """Of those that are installed."""
    return [version for name in names if (version := libraries.get(name, Record()).version)]


class Installed:
    """Its methods need the node's `administering` lock."""

    def __init__(self, records: Records, scratch: Scratch, node_values: Callable[[], Mapping[str, str]]) -> None:
        self._records, self._scratch, self._node_values = records, scratch, node_values
        self.from_pip = self.catalog = Catalog(pip_installed())
        self._opened: dict[str, _Opened] = {}
        self._replaced: list[_Opened] = []
        self._states: dict[str, State] = {}

    def state(self, name: str) -> State:
        return self._states.get(name, State.STARTED)

    @property
    def failures(self) -> dict[str, str]:
        """The first call imports the components that others' packages brought."""
        found = {name: redact(each.failure) for name, each in self.from_pip.by_name.items() if each.failure}
        return found | {name: each.failure for name, each in list(self._opened.items()) if each.failure}

    def observe(self, entries: Sequence[JournalEntry]) -> None:
        for component in self.catalog.by_name.values():
            if component.observes and self.state(component.name) is State.STARTED and not component.failure:
                component.call("sidings_observe", entries=entries)

    def reconcile(self) -> None:
        """Opens what the store lists. What that replaces stays until `release`, since units still run on it."""
        records, libraries = self._records.all("component"), self._records.all("library")
        self._states = {name: record.wanted for name, record in records.items()}
        opened = {}
        for name, record in records.items():
            if record.version is None:
                continue
            old = self._opened.get(name)
            if old and old.stamp == self._stamp(record.version, old, libraries):
                opened[name] = old
                continue
            try:
                opened[name] = self._open(record.version, libraries, self._records.archive)
            except (DescriptorError, NeedsRestart) as error:
                log.error("%s: %s", name, error)
                opened[name] = old if old and isinstance(error, NeedsRestart) else _Opened("")
                opened[name].failure = redact(str(error))
        self._replaced += [each for name, each in self._opened.items() if opened.get(name) is not each]
        self._opened = opened
        self.catalog = self._catalog(opened)
        from_archives[self] = [each for each in self.catalog.by_name.values() if each.name not in self.from_pip.by_name]

    def release(self) -> None:
        while self._replaced:
            self._replaced.pop().cleanup.close()

    def close(self) -> None:
        from_archives.pop(self, None)
        self._replaced += self._opened.values()
        self.release()

    def try_out(
        self,
        versions: Mapping[str, Version],
        libraries: Mapping[str, Record],
        archive_of: Callable[[Version], Archive],
        cleanup: ExitStack,
    ) -> tuple[Catalog, list[Problem]]:
        """The catalog as it would be with these components, and their notices. What runs is not touched."""
        opened = dict(self._opened)
        for name, version in versions.items():
            opened[name] = self._open(version, libraries, archive_of)
            cleanup.callback(opened[name].cleanup.close)
        return self._catalog(opened), [notice for name in versions for notice in opened[name].notices]

    def _open(
        self, version: Version, libraries: Mapping[str, Record], archive_of: Callable[[Version], Archive]
    ) -> _Opened:
        with ExitStack() as cleanup:
            unpacker = Unpacker(self._scratch.folder(cleanup))
            tree, opened = unpacker.open(archive_of(version)), _Opened("")

            def library(name: str) -> Tree | None:
                found = libraries.get(name, Record()).version
                return unpacker.open(archive_of(found)) if found else None

            if ours := component_archives.bundled_for(tree, self.from_pip):
                result = component_archives.configured(ours, tree, self._node_values())
                opened.component, opened.notices = result.component, result.notices
            else:
                assert isinstance(tree.descriptor, Component)
                used = [each.digest for each in _versions(tree.descriptor.libraries, libraries)]
                digest = digest_of(" ".join([version.digest, *used]).encode())
                opened.component = component_archives.python_component(tree, unpacker, library, digest, cleanup)
            opened.stamp = opened.component.stamp = self._stamp(version, opened, libraries)
            opened.cleanup = cleanup.pop_all()
            return opened

    def _stamp(self, version: Version, opened: _Opened, libraries: Mapping[str, Record]) -> str:
        used = _versions(opened.component.descriptor.libraries if opened.component else (), libraries)
        return " ".join(each.stamp for each in (version, *used))

    def _catalog(self, opened: Mapping[str, _Opened]) -> Catalog:
        # One of ours whose configuration cannot be read must not run on defaults.
        bundled = [each for name, each in self.from_pip.by_name.items() if name not in opened]
        return Catalog([*bundled, *(each.component for each in opened.values() if each.component)])
