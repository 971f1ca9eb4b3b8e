"""Makes each setting of the loader an option of a command, so that it is declared once."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

import click

from sidings.api import DescriptorError, Settings

_TRUE_UNLESS_SAID = ("header",)
_METAVARS = {
    "table": "NAME",
    "key": "COLUMN",
    "replace-by": "PART",
    "statement": "SQL",
    "skip": "REGEX",
    "as-written": "COLUMN",
    "field-limit": "CHARACTERS",
    "row-limit": "BYTES",
    "rename": "HEADER=COLUMN",
    "fill": "COLUMN=SOURCE",
    "reject": "CONDITION=REASON",
}


def options_for(settings: type[Settings], *, apart_from: str) -> Iterator[click.Option]:
    """Their values are the arguments of `settings`."""
    hints = get_type_hints(settings)
    for each in _fields(settings):
        if each.name != apart_from:
            yield _option(each.name, hints[each.name], each.metadata["doc"].replace("`", ""))


def _option(attribute: str, hint: Any, doc: str) -> click.Option:
    name, repeats = attribute.replace("_", "-"), get_origin(hint) is tuple
    kind = hint if get_origin(hint) is Literal else (*get_args(hint), hint)[0]
    if attribute in _TRUE_UNLESS_SAID:
        return click.Option([f"--no-{name}", attribute], flag_value=False, default=None, help=f"There is no {name}.")
    option = partial(click.Option, [f"--{name}"], help=doc, multiple=repeats, metavar=_METAVARS.get(name))
    if kind is bool:
        return option(is_flag=True)
    if get_origin(kind) is Literal:
        return option(type=click.Choice(get_args(kind)))
    if issubclass(kind, Settings):
        metavar = _METAVARS.get(name, "=".join(each.name.upper() for each in _fields(kind)[:2]))
        return option(metavar=metavar, callback=_reading_pairs(kind))
    return option(type=click.Path(path_type=Path) if kind is Path else kind)


def _reading_pairs(kind: type[Settings]) -> Callable[[click.Context, click.Parameter, tuple[str, ...]], Any]:
    """A setting with parts is written as its first two, with = between them."""
    left, right = _fields(kind)[:2]
    # The side that is the user's own text may hold an = too. That is the right one, where it may be empty.
    split = str.rpartition if right.default is dataclasses.MISSING else str.partition

    def read(_context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> tuple[Settings, ...]:
        hint = get_type_hints(kind)[right.name]
        choices = get_args(hint) if get_origin(hint) is Literal else ()
        pairs = [split(each, "=") for each in given]
        if not all(equals and (not choices or value in choices) for _, equals, value in pairs):
            ending = f", with one of: {', '.join(choices)}." if choices else "."
            raise click.BadParameter(f"write it as {parameter.metavar}{ending}")
        arguments: list[dict[str, Any]] = [{left.name: first, right.name: second} for first, _, second in pairs]
        try:
            return tuple(kind(**each) for each in arguments)
        except DescriptorError as error:
            raise click.BadParameter(error.problems[0].text) from None

    return read


def _fields(settings: type[Settings]) -> list[dataclasses.Field[Any]]:
    return [each for each in dataclasses.fields(settings) if "doc" in each.metadata]
