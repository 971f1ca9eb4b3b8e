"""Finds the files that belong to a file of flows. Its folder may hold much else, such as an inbox or a database."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from sidings.descriptors.flows import Flows
from sidings.descriptors.yaml_tree import texts_in

_FUNCTION = re.compile(r"(\w+(?:\.\w+)*):\w+")
_FILE_NAME = re.compile(r"[^\n\0]{1,200}\.\w{1,10}")


def names_in_flows(flows: Flows) -> Iterator[str]:
    """All that might be the name of a file."""
    for text in texts_in(flows.root):
        if text.is_file or _FILE_NAME.fullmatch(text.value):
            yield text.value
        elif function := _FUNCTION.fullmatch(text.value):
            yield from _module_files(function[1])


def names_in_python(source: bytes) -> Iterator[str]:
    """The files that its imports might mean. A relative one begins with "./"."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):
        return  # Importing it reports that, with the line.
    for node in nodes:
        if isinstance(node, ast.Import):
            for each in node.names:
                yield from _module_files(each.name)
        elif isinstance(node, ast.ImportFrom):
            start = "./" + "../" * (node.level - 1) if node.level else ""
            for each in node.names:
                yield from (start + name for name in _module_files(f"{node.module or ''}.{each.name}".lstrip(".")))


def _module_files(module: str) -> Iterator[str]:
    parts = module.split(".")
    for count in range(1, len(parts) + 1):
        yield from ("/".join(parts[:count]) + end for end in (".py", "/__init__.py"))
