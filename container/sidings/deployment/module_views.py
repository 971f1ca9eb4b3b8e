"""`sys` and `importlib` as an archive's modules see them.

Libraries such as boto3 look up their own modules, or their version, by name. In a module space the real names are
private, so these views translate them. Without that, a library would fail, or mix with another copy of itself.
"""

from __future__ import annotations

import importlib
import importlib.metadata
import sys
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from types import ModuleType
from typing import Any


def views(space: str, real_name: Callable[[str], str], folders: Sequence[str]) -> dict[str, ModuleType]:
    """By the name of the module that each stands for. `space` is the name of the private package."""

    def import_module(name: str, package: str | None = None) -> ModuleType:
        return importlib.import_module(real_name(name), package and real_name(package))

    def version(name: str) -> str:
        bundled = importlib.metadata.distributions(name=name, path=list(folders))
        return next((each.version for each in bundled), None) or importlib.metadata.version(name)

    metadata = _view(importlib.metadata, version=version)
    return {
        "sys": _view(sys, modules=_Modules(space, real_name)),
        "importlib": _view(importlib, import_module=import_module, metadata=metadata),
        "importlib.metadata": metadata,
    }


def _view(module: ModuleType, **replaced: Any) -> ModuleType:
    class View(ModuleType):
        def __getattribute__(self, name: str) -> Any:
            return replaced[name] if name in replaced else getattr(module, name)

        def __setattr__(self, name: str, value: Any) -> None:
            setattr(module, name, value)

    return View(module.__name__)


class _Modules(MutableMapping[str, ModuleType]):
    def __init__(self, space: str, real_name: Callable[[str], str]) -> None:
        self._prefix, self._real_name = f"{space}.", real_name

    def __getitem__(self, name: str) -> ModuleType:
        return sys.modules[self._real_name(name)]

    def __setitem__(self, name: str, module: ModuleType) -> None:
        sys.modules[self._real_name(name)] = module

    def __delitem__(self, name: str) -> None:
        del sys.modules[self._real_name(name)]

    def __iter__(self) -> Iterator[str]:
        names = dict.fromkeys(name.removeprefix(self._prefix) for name in list(sys.modules))
        return iter([name for name in names if name in self])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def copy(self) -> dict[str, ModuleType]:
        return dict(self)
