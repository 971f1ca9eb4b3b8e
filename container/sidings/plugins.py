"""The components that are installed, and the one pluggy manager. Each is imported when it is first needed."""

from __future__ import annotations

import importlib
import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import pluggy

from sidings.descriptors.archives import read_file
from sidings.descriptors.jbi import Component
from sidings.descriptors.problems import DescriptorError, Problem, refuse_errors

manager = pluggy.PluginManager("sidings")
"""`sidings.api` adds the hooks' specifications."""
from_archives: dict[object, Sequence[KnownComponent]] = {}
"""What each node in this process has installed from archives."""
_registering = threading.Lock()
log = logging.getLogger(__name__)


@dataclass(eq=False)
class KnownComponent:
    descriptor: Component
    source: str
    """The distribution or archive that it came from."""
    import_module: Callable[[str], ModuleType] = importlib.import_module
    stamp: str = ""
    """Changes when an archive replaces or configures it."""
    parameters: dict[str, str] = field(default_factory=dict)
    placeholders: dict[str, str] = field(default_factory=dict)
    _plugin: object = field(default=None, init=False)
    _extensions: dict[str, Sequence[Any]] = field(default_factory=dict, init=False)

    @property
    def name(self) -> str:
        return self.descriptor.name

    @property
    def namespaces(self) -> list[str]:
        return self.descriptor.declared("namespace")

    def load(self) -> object:
        """Imports and registers its plugin, the first time. Raises `DescriptorError`."""
        if self._plugin is None:
            refuse_errors(self.descriptor.problems)
            module, _, attribute = self.descriptor.class_name.partition(":")
            with self._blamed():
                plugin = self.import_module(module)
                self._plugin = _register(getattr(plugin, attribute) if attribute else plugin)
        return self._plugin

    def verify(self) -> None:
        """Imports all that it offers, and raises `DescriptorError` if any of that is broken."""
        classes = [self.class_for(role) for role in ("provider", "consumer")]
        for name in self.extends:
            if not self.implements(name):
                raise self._refusal(f"<s:extends> names {name}, and {self.descriptor.class_name} has no such @hook.")
            self.call(name)
        if not (any(classes) or self.extends or self.observes or self.implements("sidings_commands")):
            raise self._refusal(f"{self.descriptor.class_name} defines no function that is marked with @hook.")

    @cached_property
    def failure(self) -> str | None:
        """Why it cannot run. The bundled components are not imported to find out, since that would cost memory."""
        try:
            refuse_errors(self.descriptor.problems)
            if not self.source.startswith("sidings "):
                self.verify()
        except DescriptorError as error:
            return str(error)
        return None

    def unload(self) -> None:
        with _registering:
            if manager.is_registered(self._plugin):
                manager.unregister(self._plugin)
        self._plugin = None

    def implements(self, hook_name: str) -> bool:
        return self._implementation(hook_name) is not None

    def call(self, hook_name: str, **arguments: Any) -> Any:
        """Calls this plugin alone. None if it lacks the hook."""
        if (found := self._implementation(hook_name)) is None:
            return None
        with self._blamed():
            return found.function(*(arguments[name] for name in found.argnames))

    def class_for(self, role: str) -> Any:
        """Its `provider` or `consumer` class, or None."""
        return self.call(f"sidings_{role}")

    @cached_property
    def extends(self) -> list[str]:
        return self.descriptor.declared("extends")

    def extensions(self, hook_name: str) -> Sequence[Any]:
        """Empty if it is broken, so that the other plugins' extensions still work."""
        if hook_name not in self._extensions:
            try:
                self._extensions[hook_name] = tuple(self.call(hook_name) or ())
            except DescriptorError as error:
                log.error("%s", error)
                self._extensions[hook_name] = ()
        return self._extensions[hook_name]

    @cached_property
    def _declares_an_observer(self) -> bool:
        return bool(self.descriptor.declared("observes"))

    @property
    def observes(self) -> bool:
        return self.implements("sidings_observe") if self._plugin else self._declares_an_observer

    def _implementation(self, hook_name: str) -> pluggy.HookImpl | None:
        plugin = self.load()
        caller = getattr(manager.hook, hook_name, None)
        return next((each for each in caller.get_hookimpls() if each.plugin is plugin), None) if caller else None

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except DescriptorError:
            raise
        except (Exception, SystemExit) as error:
            cause = f"{type(error).__name__}: {error}"
            raise self._refusal(f'the component "{self.name}" cannot be loaded. {cause}') from error

    def _refusal(self, text: str) -> DescriptorError:
        return DescriptorError(self.descriptor.problem(text))


def _register(plugin: object) -> object:
    with _registering:
        if not manager.is_registered(plugin):
            try:
                # Not under the component's name: two versions of it are loaded while one replaces the other.
                manager.register(plugin, str(id(plugin)))
                manager.check_pending()
            except BaseException:
                manager.unregister(plugin)
                raise
    return plugin


@cache
def _entry_point_descriptors() -> list[tuple[Component, str]]:
    found = [(_descriptor_of(entry), _source_of(entry)) for entry in entry_points(group="sidings")]
    return sorted(found, key=lambda each: each[0].name)


def _source_of(entry: EntryPoint) -> str:
    return f"{entry.dist.name} {entry.dist.version}" if entry.dist else ""


def _descriptor_of(entry: EntryPoint) -> Component:
    """For a broken entry point, one that holds nothing but its name and the problem."""
    try:
        spec = find_spec(entry.module)
        if not (spec and spec.submodule_search_locations):
            raise ImportError(f"there is no package {entry.module}.")
        package = Path(spec.submodule_search_locations[0])
        # After `pip install -e`, it is still beside the package, where an archive has it.
        file = next((each for each in (package / "jbi.xml", package.with_name("jbi.xml")) if each.is_file()), None)
        descriptor = file and read_file(file, str(file))
        if not isinstance(descriptor, Component):
            raise ImportError(f"{package} holds no jbi.xml that describes a component.")
    except (Exception, SystemExit) as error:
        problem = Problem(_source_of(entry), None, f'the entry point "{entry.name}" cannot be loaded: {error}')
        return Component(
            file=problem.file,
            name=entry.name,
            description="",
            problems=(problem,),
            extensions=(),
            type="",
            class_name=entry.value,
            class_path=(),
            libraries=(),
        )
    return descriptor


def pip_installed() -> list[KnownComponent]:
    """Found through the entry-point group `sidings`, without importing any."""
    return [KnownComponent(descriptor, source) for descriptor, source in _entry_point_descriptors()]


@cache
def _pip_extenders() -> list[KnownComponent]:
    return [each for each in pip_installed() if each.extends]


def extensions(hook_name: str) -> list[Any]:
    """What all plugins return for a hook, such as `sidings_formats`. Ask at each use, since archives come and go.

    A plugin is asked only if its jbi.xml has `<s:extends>` with the hook's name, and is imported then.
    """
    components = [*_pip_extenders(), *(each for own in list(from_archives.values()) for each in own)]
    return [found for each in components if hook_name in each.extends for found in each.extensions(hook_name)]


class Catalog:
    def __init__(self, components: Iterable[KnownComponent]) -> None:
        self.by_name = {component.name: component for component in components}

    def named(self, name: str) -> KnownComponent | None:
        return next((each for each in self.by_name.values() if name in each.descriptor.names), None)

    def for_namespace(self, namespace: str) -> KnownComponent | None:
        return next((each for each in self.by_name.values() if namespace in each.namespaces), None)

    @property
    def names(self) -> list[str]:
        return [name for each in self.by_name.values() for name in each.descriptor.names]
