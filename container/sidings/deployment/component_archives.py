"""Makes a component out of an archive: Python code of its own, or Petals settings for one that we bundle."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from urllib.parse import unquote, urlsplit

from sidings.api import DescriptorError, Problem, local_name, namespace_of, suggestion
from sidings.deployment.module_spaces import ModuleSpace
from sidings.descriptors.archives import Tree, Unpacker, inside
from sidings.descriptors.jbi import SIDINGS, Component, Library, text_of
from sidings.descriptors.placeholders import Placeholders
from sidings.descriptors.ports import CDK_NAMESPACES
from sidings.descriptors.problems import refuse_errors
from sidings.plugins import Catalog, KnownComponent

# The settings of Petals' component kit that concern only its threads, classes and monitoring.
_CDK_TUNING = (
    *("acceptor-pool-size", "acceptor-retry-number", "acceptor-retry-wait", "acceptor-stop-max-wait"),
    *("processor-pool-size", "processor-max-pool-size", "processor-keep-alive-time", "processor-stop-max-wait"),
    *("processor-pool-timeout", "time-beetween-async-cleaner-runs", "ignored-status"),
    *("jbi-listener-class-name", "external-listener-class-name", "monitoring-sampling-period"),
    *("notifications", "performance-notifications", "performance-step"),
    *("activate-flow-tracing", "propagate-flow-tracing-activation"),
)

# Python cannot unload native code: the components that have loaded any, with the digest of what they loaded.
_native: dict[str, str] = {}


class NeedsRestart(Exception):
    pass


@dataclass
class OpenedComponent:
    component: KnownComponent
    notices: list[Problem] = field(default_factory=list)


def _refusal(tree: Tree, text: str) -> DescriptorError:
    return DescriptorError(tree.descriptor.problem(text))


def class_path(tree: Tree, unpacker: Unpacker) -> list[Path]:
    """The folders that hold its modules, with each wheel unpacked."""
    descriptor = tree.descriptor
    assert isinstance(descriptor, Component | Library)
    folders = []
    for entry in descriptor.class_path or (".",):
        path = inside(tree.root, entry)
        if path is None or not path.exists():
            raise _refusal(tree, f'"{entry}" is on the class path, and not in the archive.')
        if path.suffix in (".whl", ".zip"):
            folders.append(unpacker.extract(path, f"{tree.label}/{entry}"))
        else:
            folders.append(path if path.is_dir() else path.parent)
    return folders


def refuse_java(tree: Tree) -> None:
    descriptor = tree.descriptor
    assert isinstance(descriptor, Component | Library)
    has_python = any(next(tree.root.rglob(pattern), None) for pattern in ("*.py", "*.whl", "*.zip"))
    if not has_python or any(entry.endswith(".jar") for entry in descriptor.class_path):
        kind = "component" if isinstance(descriptor, Component) else "library"
        raise _refusal(tree, f'"{descriptor.name}" is a Java {kind}, and Sidings runs Python ones only.')


def python_component(
    tree: Tree, unpacker: Unpacker, library: Callable[[str], Tree | None], digest: str, cleanup: ExitStack
) -> KnownComponent:
    descriptor = tree.descriptor
    assert isinstance(descriptor, Component)
    refuse_java(tree)
    folders = class_path(tree, unpacker)
    for name in descriptor.libraries:
        if (found := library(name)) is None:
            raise _refusal(tree, f'"{descriptor.name}" needs the shared library "{name}". Install that first.')
        folders += class_path(found, unpacker)

    suffixes = (*EXTENSION_SUFFIXES, ".pyd")
    if any(path.name.endswith(suffixes) for folder in folders for path in folder.rglob("*")):
        if _native.setdefault(descriptor.name, digest) != digest:
            raise NeedsRestart(f'"{descriptor.name}" holds native code: restart the node to run the new version.')
        # Native modules import each other by their real names.
        for folder in map(str, folders):
            sys.path.append(folder)
            cleanup.callback(sys.path.remove, folder)
        component = KnownComponent(descriptor, tree.label, importlib.import_module)
    else:
        space = ModuleSpace(folders)
        cleanup.callback(space.close)
        component = KnownComponent(descriptor, tree.label, space.load)
        cleanup.callback(component.unload)
    try:
        component.verify()
    except DescriptorError:
        if component.import_module is importlib.import_module:
            del _native[descriptor.name]
        raise
    return component


def bundled_for(tree: Tree, bundled: Catalog) -> KnownComponent | None:
    """Ours that a Petals archive stands for."""
    ours = bundled.named(tree.descriptor.name)
    if ours and ours.name == tree.descriptor.name:
        raise _refusal(tree, f'"{ours.name}" is already installed, by {ours.source}. Give this component another name.')
    return ours


def configured(ours: KnownComponent, tree: Tree, values: Mapping[str, str]) -> OpenedComponent:
    descriptor = tree.descriptor
    assert isinstance(descriptor, Component)
    result = replace(ours, parameters={}, placeholders={}, source=f"{ours.source}, configured by {tree.label}")
    problems = [
        descriptor.problem(f'the Java library "{name}" is not needed here.', notice=True)
        for name in descriptor.libraries
    ]
    for element in descriptor.extensions:
        name, line = local_name(element), element.sourceline
        interceptors = element.xpath("*[@active='true']") if name == "component-interceptors" else None
        if not (text_of(element) or interceptors) or namespace_of(element) == SIDINGS:
            continue
        tuning = [
            *ours.descriptor.declared("java-tuning"),
            *(_CDK_TUNING if namespace_of(element) in CDK_NAMESPACES else ()),
        ]
        try:
            if name == "properties-file":
                result.placeholders = _properties(Placeholders(values).fill(text_of(element)), tree)
            elif name in ours.descriptor.declared("parameter"):
                result.parameters[name] = Placeholders(values).fill(text_of(element))
            elif interceptors:
                raise ValueError("interceptors are Java classes. Put a python unit in their place.")
            elif name in tuning:
                problems.append(
                    descriptor.problem(f'"{name}" only tunes Java, and has no effect here.', line, notice=True)
                )
            else:
                hint = suggestion(name, ["properties-file", *ours.descriptor.declared("parameter"), *tuning])
                raise ValueError(f'{ours.name} has nothing that stands for "{name}".{hint or " Remove it."}')
        except (ValueError, OSError) as error:
            problems.append(descriptor.problem(str(error), line))
    refuse_errors(problems)
    return OpenedComponent(result, problems)


def _properties(location: str, tree: Tree) -> dict[str, str]:
    import javaproperties

    path = tree.root / (unquote(urlsplit(location).path) if location.startswith("file:") else location)
    with path.open("rb") as file:
        return javaproperties.load(file)
