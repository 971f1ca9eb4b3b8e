"""Imports an archive's Python modules under a private package, so that equal names in two archives do not clash."""

from __future__ import annotations

import builtins
import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from sidings.deployment.module_views import views
from sidings.exchange.exchange import new_id


class ModuleSpace:
    """Its modules' `import` statements look in its folders first, and then where Python usually looks."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._package = f"_sidings_{new_id()}"
        self._folders = [str(folder) for folder in folders]
        self._builtins = vars(builtins) | {"__import__": self._import}
        self._views = views(self._package, self._real_name, self._folders)
        spec = ModuleSpec(self._package, None, is_package=True)
        spec.submodule_search_locations = self._folders
        sys.modules[self._package] = module_from_spec(spec)
        sys.meta_path.insert(0, self)

    def load(self, name: str) -> ModuleType:
        return importlib.import_module(f"{self._package}.{name}")

    def close(self) -> None:
        sys.meta_path.remove(self)
        for name in [name for name in list(sys.modules) if name.partition(".")[0] == self._package]:
            del sys.modules[name]
        for path in [path for path in list(sys.path_importer_cache) if path.startswith(tuple(self._folders))]:
            del sys.path_importer_cache[path]

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not name.startswith(f"{self._package}."):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and isinstance(spec.loader, ExtensionFileLoader) and name.count(".") > 1:
            spec = _python_version_of(name, Path(spec.loader.path))
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path, self._builtins)
        return spec

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        top = name.partition(".")[0]
        if level or not self._holds(top):
            module = builtins.__import__(name, globals, locals, fromlist, level)
            return module if level else self._views.get(name if fromlist else top, module)
        module = builtins.__import__(f"{self._package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self._package}.{top}"]

    def _real_name(self, name: str) -> str:
        return f"{self._package}.{name}" if self._holds(name.partition(".")[0]) else name

    def _holds(self, top: str) -> bool:
        if top in ("", "sidings") or top in sys.stdlib_module_names:
            return False
        spec = PathFinder.find_spec(top, self._folders)
        # A folder of data must not hide an installed package of the same name.
        return spec is not None and (spec.origin is not None or PathFinder.find_spec(top) is None)


def _python_version_of(name: str, native: Path) -> ModuleSpec | None:
    """A package's native code imports the rest of it by the real names, so it cannot run in a private space."""
    source = native.with_name(f"{native.name.partition('.')[0]}.py")
    if not source.is_file():
        raise ImportError(
            f'the bundled package "{name.split(".")[1]}" has native code ({native.name}), which Python cannot keep '
            "private or load anew. Remove it from this folder, and install it with pip where Sidings is installed."
        )
    return spec_from_file_location(name, source)


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, own_builtins: dict[str, Any]) -> None:
        super().__init__(name, path)
        self._builtins = own_builtins

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self._builtins
        super().exec_module(module)
