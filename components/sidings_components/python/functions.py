"""Finds a unit's function and fits its arguments, so that `sidings check` reports what a first message would meet."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import msgspec

from sidings.api import Context, Secret, suggestion
from sidings_components.python.settings import FunctionSettings, Parameter
from sidings_kit.units.functions import FunctionName, NoSuchFunction

_BY_KEYWORD = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


class Function(NamedTuple):
    call: Callable[..., object]
    accepted: set[str]
    """The names of the parameters that it takes."""


def load(settings: FunctionSettings, field: str, leading: tuple[str, ...], context: Context) -> Function:
    """The function that a setting names, left waiting for its `leading` arguments."""
    name: FunctionName = getattr(settings, field)
    try:
        function = name.find(context)
    except NoSuchFunction as error:
        raise settings.error(field, str(error)) from None
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise settings.error(field, f"{name} is async. Write a plain def: it runs on a worker thread, and may block.")

    signature = inspect.signature(function)
    arguments = list(signature.parameters.values())
    named = {each.name: each for each in arguments[len(leading) :] if each.kind in _BY_KEYWORD}
    takes_any = any(each.kind is inspect.Parameter.VAR_KEYWORD for each in arguments)
    keywords: dict[str, Any] = {"context": context} if "context" in named else {}
    for given in settings.parameter:
        if argument := named.get(given.keyword):
            if given.value or argument.default is argument.empty:
                keywords[given.keyword] = _convert(given, argument.annotation, function)
        elif takes_any:
            keywords[given.keyword] = given.value

    for each in named.values():
        if each.default is each.empty and each.name not in keywords:
            hint = suggestion(each.name, [given.name for given in settings.parameter])
            hint = hint.replace("Did you mean", "Is it misspelt as")
            raise settings.error(field, f'{name} needs "{each.name}". Add <parameter name="{each.name}">.{hint}')
    try:
        signature.bind(*leading, **keywords)
    except TypeError:
        raise settings.error(field, f"{name} must take ({', '.join(leading)}), and takes {signature}.") from None
    return Function(partial(function, **keywords), {*named, *keywords})


def _convert(given: Parameter, kind: Any, function: Callable[..., object]) -> object:
    if kind is inspect.Parameter.empty:
        return given.value
    try:
        if isinstance(kind, str):
            # Only this annotation is evaluated: the others may name what is imported for type checkers alone.
            kind = eval(kind, getattr(inspect.unwrap(function), "__globals__", {}))
        return msgspec.convert(given.value, kind, strict=False, dec_hook=lambda wanted, text: wanted(text))
    except (NameError, TypeError, ValueError) as error:
        shown = "the value" if kind is Secret else f'"{given.value[:200]}"'
        raise given.error("value", f'{shown} will not do for the parameter "{given.name}". {error}') from None
