"""Reads YAML into texts, lists and mappings that know their lines. No scalar is given a type."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from sidings.descriptors.problems import DescriptorError, Problem

SIZE_LIMIT = 2**20
LINE_LIMIT = 65_000
"""lxml keeps a line number in 16 bits."""
DEPTH_LIMIT = 64
VALUE_LIMIT = 50_000
FILE_TAG = "!file"
# A placeholder between { }, or a pattern such as *.csv.
_UNQUOTED = re.compile(r"[{,] ?[\w-]{1,40}: (\$\{\w{1,40}\})(?= ?[,}])|: (\*\.\w{1,10})(?= ?[,}]|$)")
QUOTE_IT = "Put a text in quotes if it begins with one of { [ * & ! % @ #, or holds a colon and a space."


@dataclass(kw_only=True)
class Node:
    line: int
    count: int = 1
    """How many values it stands for, once aliases are written out."""
    size: int = 0
    depth: int = 0


@dataclass(kw_only=True)
class Text(Node):
    value: str
    is_quoted: bool = False
    is_file: bool = False
    """It names the file that holds the text."""

    @property
    def is_missing(self) -> bool:
        return not (self.value or self.is_quoted)


@dataclass(kw_only=True)
class Items(Node):
    items: list[Node] = field(default_factory=list)


@dataclass(kw_only=True)
class Fields(Node):
    values: dict[str, Node] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)
    """Where each key is."""


def listed(node: Node) -> list[Node]:
    """A single value counts as a list of one."""
    return node.items if isinstance(node, Items) else [node]


def texts_in(node: Node) -> Iterator[Text]:
    if isinstance(node, Text):
        yield node
    else:
        for child in node.values.values() if isinstance(node, Fields) else listed(node):
            yield from texts_in(child)


def read_yaml(content: bytes, file: str) -> Node:
    import yaml

    if len(content) > SIZE_LIMIT or max(content.count(b"\n"), content.count(b"\r")) > LINE_LIMIT:
        raise DescriptorError(Problem(file, None, f"a file of flows may hold at most 1 MiB and {LINE_LIMIT:,} lines."))
    try:
        # From events, since the library's own composer has no limits.
        return _Composer(yaml.parse(content, getattr(yaml, "CBaseLoader", yaml.BaseLoader)), file).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        began = error.context_mark and error.context_mark.line + 1
        cause = f"{error.problem}{f', {error.context} from line {began}' if began and began != line else ''}"
        raise DescriptorError(Problem(file, line, f"not usable as YAML: {cause}. {_advice(content, line)}")) from None
    except yaml.reader.ReaderError as error:
        line = content[: error.position].count(b"\n") + 1
        raise DescriptorError(Problem(file, line, f"not usable as YAML: {error.reason}. Save it as UTF-8.")) from None


def _advice(content: bytes, line: int | None) -> str:
    """The usual slips are named. For any other, all the rules are given."""
    text = "".join(content.decode(errors="replace").splitlines()[line - 1 : line]) if line else ""
    if text.lstrip(" ").startswith("\t"):
        return "Indent with spaces, not tabs."
    if slip := _UNQUOTED.search(text):
        return f'Write "{slip[1] or slip[2]}" in quotes.'
    return f"Check the indentation. {QUOTE_IT} Between {{ }} or [ ], quote any with a comma or a brace."


class _Composer:
    def __init__(self, events: Iterator[Any], file: str) -> None:
        self._events, self._file = events, file
        self._anchors: dict[str, Node] = {}

    def document(self) -> Node:
        next(self._events)
        if _kind(next(self._events)) == "StreamEnd":
            return Fields(line=1)
        root = self._node(next(self._events), 0)
        next(self._events)
        if _kind(following := next(self._events)) != "StreamEnd":
            raise self._refusal(following.start_mark.line + 1, 'a second document begins here. Remove the "---".')
        return root

    def _node(self, event: Any, depth: int) -> Node:
        kind, line = _kind(event), event.start_mark.line + 1
        if kind == "Alias":
            if event.anchor not in self._anchors:
                raise self._refusal(line, f'no "&{event.anchor}" comes before "*{event.anchor}". {QUOTE_IT}')
            return self._anchors[event.anchor]
        if event.tag and (kind, event.tag) not in (("Scalar", FILE_TAG), ("Scalar", "tag:yaml.org,2002:str")):
            raise self._refusal(line, f'the only tag is "{FILE_TAG}", before the name of a file. {QUOTE_IT}')
        if depth > DEPTH_LIMIT:
            raise self._refusal(line, f"this is nested more than {DEPTH_LIMIT} deep.")
        node: Node
        if kind == "Scalar":
            quoted, is_file = event.style in ("'", '"'), event.tag == FILE_TAG
            node = Text(line=line, size=len(event.value), value=event.value, is_quoted=quoted, is_file=is_file)
        elif kind == "SequenceStart":
            node = Items(line=line)
            node.items = list(self._children(node, depth))
        else:
            node = self._fields(Fields(line=line), depth, is_inline=event.flow_style)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _children(self, parent: Node, depth: int) -> Iterator[Node]:
        while not _kind(event := next(self._events)).endswith("End"):
            child = self._node(event, depth + 1)
            parent.count += child.count
            parent.size += child.size
            parent.depth = max(parent.depth, child.depth + 1)
            if parent.count > VALUE_LIMIT or parent.size > 4 * SIZE_LIMIT or parent.depth > DEPTH_LIMIT:
                limits = f"{VALUE_LIMIT:,} values, 4 MiB or {DEPTH_LIMIT} levels"
                raise self._refusal(parent.line, f"with its aliases written out, this has more than {limits}.")
            yield child

    def _fields(self, node: Fields, depth: int, *, is_inline: bool) -> Fields:
        children = self._children(node, depth)
        for key, value in zip(children, children, strict=True):
            if not isinstance(key, Text):
                raise self._refusal(key.line, f"a key must be a name. {QUOTE_IT}")
            if key.value in node.values:
                raise self._refusal(key.line, f'"{key.value}" is given twice: first in line {node.lines[key.value]}.')
            if is_inline and isinstance(value, Text) and value.is_missing:
                advice = 'If it is part of a text, put that in quotes, as in "{shop}" or "DECIMAL(10, 2)".'
                raise self._refusal(key.line, f'"{key.value}" stands between {{ }} with no value. {advice}')
            node.values[key.value], node.lines[key.value] = value, key.line
        if shared := node.values.pop("<<", None):
            for each in listed(shared):
                if not isinstance(each, Fields):
                    raise self._refusal(node.lines["<<"], '"<<" takes mappings to merge into this one.')
                node.values, node.lines = each.values | node.values, each.lines | node.lines
        return node

    def _refusal(self, line: int, text: str) -> DescriptorError:
        return DescriptorError(Problem(self._file, line, text))


def _kind(event: object) -> str:
    return type(event).__name__.removesuffix("Event")
