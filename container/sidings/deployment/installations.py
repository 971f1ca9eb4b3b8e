"""Installs, removes, starts and stops components and shared libraries, and moves over what uses them."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack

from msgspec.structs import replace

from sidings.api import DescriptorError, Problem, suggestion
from sidings.deployment import component_archives
from sidings.deployment.assemblies import Assemblies
from sidings.deployment.component_archives import NeedsRestart
from sidings.deployment.installed import Installed
from sidings.deployment.life_cycle import Action, after
from sidings.deployment.records import Kind, Record, Records, Version
from sidings.deployment.refusals import Refused, WrongUsage
from sidings.deployment.scratch import Scratch
from sidings.descriptors.archives import Archive, Unpacker
from sidings.descriptors.jbi import Component, Library
from sidings.descriptors.problems import refuse_errors
from sidings.plugins import Catalog, KnownComponent


class Installations:
    """Its methods need the node's `administering` lock."""

    def __init__(
        self,
        installed: Installed,
        assemblies: Assemblies,
        records: Records,
        scratch: Scratch,
        reconcile: Callable[[], bool],
    ) -> None:
        self._installed, self._assemblies, self._records = installed, assemblies, records
        self._scratch, self._reconcile = scratch, reconcile

    @property
    def catalog(self) -> Catalog:
        return self._installed.catalog

    @property
    def failures(self) -> dict[str, str]:
        return self._installed.failures

    def state(self, name: str) -> str:
        """As an operator sees it."""
        known = self._installed.from_pip.by_name.get(name)
        return "Failed" if known and known.failure else self._installed.state(name)

    def install(self, archive: Archive) -> tuple[Kind, str, list[Problem]]:
        """Installs and starts it, or replaces the one of that name. What uses it is checked first, and moved over."""
        with ExitStack() as cleanup:
            unpacker = Unpacker(self._scratch.folder(cleanup))
            tree = unpacker.open(archive)
            descriptor = tree.descriptor
            if not isinstance(descriptor, Component | Library):
                raise DescriptorError(descriptor.problem("this is not a component or a library. Use `sidings deploy`."))
            ours = (
                component_archives.bundled_for(tree, self._installed.from_pip)
                if isinstance(descriptor, Component)
                else None
            )
            if not ours:
                component_archives.refuse_java(tree)
                component_archives.class_path(tree, unpacker)
            refuse_errors(descriptor.problems)
        kind: Kind = "component" if isinstance(descriptor, Component) else "library"
        name = ours.name if ours else descriptor.name
        old = self._records.all(kind).get(name)
        record = Record(Version.of(archive), old.version if old else None)
        notices = self._rehearse(kind, name, record, archive)
        self._change(kind, name, record, archive)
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
        self._change(kind, name, None)

    def move(self, component: KnownComponent, action: Action) -> None:
        old = self._records.all("component").get(component.name, Record())
        self._records.put("component", component.name, replace(old, wanted=after(old.wanted, action)))
        if not self._reconcile():
            raise Refused(f"{component.name} still has steps running, and will {action} once they end.")

    def _change(self, kind: Kind, name: str, record: Record | None, archive: Archive | None = None) -> None:
        """Undoes the change, and raises `Refused`, if an assembly that ran before it does not run after it."""
        old = self._records.all(kind).get(name)
        old_archive = self._records.archive(old.version) if old and old.version else None
        healthy = {each for each, loaded in self._assemblies.loaded.items() if not loaded.failure}
        self._records.put(kind, name, record, archive)
        self._reconcile()
        broken = [loaded.failure for each, loaded in self._assemblies.loaded.items() if each in healthy]
        if failure := next(filter(None, broken), None):
            self._records.put(kind, name, old and replace(old, previous=None), old_archive)
            self._reconcile()
            raise Refused(failure)

    def _users(self, kind: Kind, name: str) -> list[str]:
        if kind == "library":
            return [each.name for each in self.catalog.by_name.values() if name in each.descriptor.libraries]
        assemblies = {} if name in self._installed.from_pip.by_name else self._records.all("assembly")
        return [each for each, record in assemblies.items() if record.version and name in record.version.components]

    def _rehearse(self, kind: Kind, name: str, record: Record, archive: Archive) -> list[Problem]:
        """Loads what would change, and checks the assemblies that use it, without touching what runs."""
        components, libraries = self._records.all("component"), self._records.all("library")
        (components if kind == "component" else libraries)[name] = record
        affected = [name] if kind == "component" else self._users(kind, name)

        def archive_of(version: Version) -> Archive:
            return archive if version is record.version else self._records.archive(version)

        with ExitStack() as cleanup:
            versions = {each: version for each in affected if (version := components[each].version)}
            try:
                catalog, notices = self._installed.try_out(versions, libraries, archive_of, cleanup)
            except NeedsRestart as error:
                return [Problem(archive.label, None, str(error), notice=True)]
            for assembly, deployed in self._records.all("assembly").items():
                runs = (loaded := self._assemblies.loaded.get(assembly)) and not loaded.failure
                if runs and deployed.version and set(affected) & set(deployed.version.components):
                    plan = self._assemblies.plan(assembly, deployed.version, catalog)
                    plan.close()
                    refuse_errors(plan.problems)
            return notices
