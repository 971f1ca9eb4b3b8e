"""Installs components and shared libraries from archives into a running node, and keeps their states."""

from __future__ import annotations

import logging
import os
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from msgspec.structs import replace

from sidings.api import DescriptorError, JournalEntry, Problem, redact, suggestion
from sidings.deployment import component_archives
from sidings.deployment.component_archives import NeedsRestart
from sidings.deployment.life_cycle import Action, State, after
from sidings.deployment.records import Kind, Record, Version, digest_of
from sidings.deployment.refusals import Refused, WrongUsage
from sidings.descriptors.archives import Archive, Tree, Unpacker
from sidings.descriptors.jbi import Component, Library
from sidings.descriptors.problems import refuse_errors
from sidings.plugins import Catalog, KnownComponent, from_archives, pip_installed

if TYPE_CHECKING:
    from sidings.deployment.node import Node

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


class Installations:
    """Its methods need the node's `administering` lock."""

    def __init__(self, node: Node) -> None:
        self._node, self._records = node, node.records
        self._bundled = self.catalog = Catalog(pip_installed())
        self._opened: dict[str, _Opened] = {}
        self._replaced: list[_Opened] = []
        self._states: dict[str, State] = {}

    def state(self, name: str) -> State:
        return self._states.get(name, State.STARTED)

    @property
    def failures(self) -> dict[str, str]:
        return {name: each.failure for name, each in list(self._opened.items()) if each.failure}

    def observe(self, entries: Sequence[JournalEntry]) -> None:
        for component in self.catalog.by_name.values():
            if component.observes and self.state(component.name) is State.STARTED:
                component.call("sidings_observe", entries=entries)

    def install(self, archive: Archive) -> tuple[Kind, str, list[Problem]]:
        """Installs and starts it, or replaces the one of that name. What uses it is checked first, and moved over."""
        with ExitStack() as cleanup:
            unpacker = Unpacker(self._node.scratch_folder(cleanup))
            tree = unpacker.open(archive)
            descriptor = tree.descriptor
            if not isinstance(descriptor, Component | Library):
                raise DescriptorError(descriptor.problem("this is not a component or a library. Use `sidings deploy`."))
            ours = component_archives.bundled_for(tree, self._bundled) if isinstance(descriptor, Component) else None
            if not ours:
                component_archives.refuse_java(tree)
                component_archives.class_path(tree, unpacker)
            refuse_errors(descriptor.problems)
        kind: Kind = "component" if isinstance(descriptor, Component) else "library"
        name = ours.name if ours else descriptor.name
        old = self._records.all(kind).get(name)
        record = Record(Version.of(archive), old.version if old else None)
        notices = self._rehearse(kind, name, record, archive)
        healthy = {each for each, loaded in self._node.assemblies.loaded.items() if not loaded.failure}
        self._records.put(kind, name, record, archive)
        self._node.reconcile()
        broken = [loaded.failure for each, loaded in self._node.assemblies.loaded.items() if each in healthy]
        if failure := next(filter(None, broken), None):
            self._records.put(kind, name, old and replace(old, previous=None))
            self._node.reconcile()
            raise Refused(failure)
        return kind, name, notices

    def uninstall(self, name: str) -> None:
        name = known.name if (known := self.catalog.named(name)) else name
        kinds: tuple[Kind, ...] = ("component", "library")
        kind = next((each for each in kinds if self._records.all(each).get(name, Record()).version), None)
        if kind is None:
            if known:
                raise Refused(f"{name} came with {known.source}, and not from an archive. Use pip to remove it.")
            raise WrongUsage(f'No component or library "{name}" is installed.{suggestion(name, self.catalog.names)}')
        if users := self._users(kind, name):
            raise Refused(f"{name} is used by {', '.join(users)}. Remove that first.")
        self._records.put(kind, name, None)
        self._node.reconcile()

    def move(self, component: KnownComponent, action: Action) -> None:
        old = self._records.all("component").get(component.name, Record())
        self._records.put("component", component.name, replace(old, wanted=after(old.wanted, action)))
        if not self._node.reconcile():
            raise Refused(f"{component.name} still has work in hand, and will {action} once that is done.")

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
        from_archives[self] = [each for each in self.catalog.by_name.values() if each.name not in self._bundled.by_name]

    def release(self) -> None:
        while self._replaced:
            self._replaced.pop().cleanup.close()

    def close(self) -> None:
        from_archives.pop(self, None)
        self._replaced += self._opened.values()
        self.release()

    def _users(self, kind: Kind, name: str) -> list[str]:
        if kind == "library":
            return [each.name for each in self.catalog.by_name.values() if name in self._libraries_of(each)]
        assemblies = {} if name in self._bundled.by_name else self._records.all("assembly")
        return [each for each, record in assemblies.items() if record.version and name in record.version.components]

    def _libraries_of(self, component: KnownComponent | None) -> Sequence[str]:
        return component.descriptor.libraries if component else ()

    def _rehearse(self, kind: Kind, name: str, record: Record, archive: Archive) -> list[Problem]:
        """Loads what would change, and checks the assemblies that use it, without touching what runs."""
        components, libraries = self._records.all("component"), self._records.all("library")
        (components if kind == "component" else libraries)[name] = record
        affected = [name] if kind == "component" else self._users(kind, name)

        def archive_of(version: Version) -> Archive:
            return archive if version is record.version else self._records.archive(version)

        with ExitStack() as cleanup:
            opened = dict(self._opened)
            for each in affected:
                version = components[each].version
                assert version
                try:
                    opened[each] = self._open(version, libraries, archive_of)
                except NeedsRestart as error:
                    return [Problem(archive.label, None, str(error), notice=True)]
                cleanup.callback(opened[each].cleanup.close)
            catalog = self._catalog(opened)
            for assembly, deployed in self._records.all("assembly").items():
                runs = (loaded := self._node.assemblies.loaded.get(assembly)) and not loaded.failure
                if runs and deployed.version and set(affected) & set(deployed.version.components):
                    plan = self._node.assemblies.plan(assembly, deployed.version, catalog)
                    plan.close()
                    refuse_errors(plan.problems)
            return [notice for each in affected for notice in opened[each].notices]

    def _open(
        self, version: Version, libraries: Mapping[str, Record], archive_of: Callable[[Version], Archive]
    ) -> _Opened:
        with ExitStack() as cleanup:
            unpacker = Unpacker(self._node.scratch_folder(cleanup))
            tree, opened = unpacker.open(archive_of(version)), _Opened("")

            def library(name: str) -> Tree | None:
                found = libraries.get(name, Record()).version
                return unpacker.open(archive_of(found)) if found else None

            if ours := component_archives.bundled_for(tree, self._bundled):
                values = ChainMap(
                    self._node.kept_values.for_node(), dict(os.environ), dict(self._node.configuration.placeholders)
                )
                result = component_archives.configured(ours, tree, values)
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
        used = _versions(self._libraries_of(opened.component), libraries)
        return " ".join(each.stamp for each in (version, *used))

    def _catalog(self, opened: Mapping[str, _Opened]) -> Catalog:
        # One of ours whose configuration cannot be read must not run on defaults.
        bundled = [each for name, each in self._bundled.by_name.items() if name not in opened]
        return Catalog([*bundled, *(each.component for each in opened.values() if each.component)])
