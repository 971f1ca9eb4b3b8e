"""From a JSON object to cells. Numbers stay as they were written, and never pass through a float."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from sidings_kit.records.keyed import Record
from sidings_kit.records.values.typed import EMPTY_TEXT, FALSE, TRUE, Broken, JsonText, Numeral, numeral

DEPTH_LIMIT = 100
TOO_DEEP = f"the record is more than {DEPTH_LIMIT} levels deep."


class _Faulty(Exception):
    pass


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        seen: set[str] = set()
        for name, value in pairs:
            if name in seen:
                members[name] = Broken(value if isinstance(value, str) else "", "is a second value of this name")
            seen.add(name)
    return members


DECODER = json.JSONDecoder(
    parse_int=Numeral,
    parse_float=numeral,
    parse_constant=lambda text: Broken(text, "is not a value in JSON"),
    object_pairs_hook=_object,
)


def record_of(line: int, text: str, value: Any, stays_whole: Callable[[str], bool]) -> Record:
    """An array becomes JSON text, and so does an object for whose name `stays_whole` is true."""
    if not isinstance(value, dict):
        return Record(line, text, {}, "a record must be a JSON object, in braces.")
    fields: dict[str, str] = {}
    try:
        _flatten(value, "", fields, stays_whole, 1)
    except _Faulty as faulty:
        return Record(line, text, {}, str(faulty))
    return Record(line, text, fields)


def _flatten(
    members: dict[str, Any], path: str, fields: dict[str, str], stays_whole: Callable[[str], bool], depth: int
) -> None:
    if depth > DEPTH_LIMIT:
        raise _Faulty(TOO_DEEP)
    for key, value in members.items():
        name = path + key
        if isinstance(value, dict) and not stays_whole(name):
            _flatten(value, f"{name}.", fields, stays_whole, depth + 1)
        elif name in fields:
            fields[name] = Broken(fields[name], "is one of two values of this name")
        elif isinstance(value, str):
            fields[name] = value if value or isinstance(value, Broken) else EMPTY_TEXT
        elif isinstance(value, bool):
            fields[name] = TRUE if value else FALSE
        else:
            fields[name] = "" if value is None else JsonText(_as_json(value, depth + 1))


def _as_json(value: Any, depth: int) -> str:
    if isinstance(value, dict | list) and depth > DEPTH_LIMIT:
        raise _Faulty(TOO_DEEP)
    if isinstance(value, dict):
        return "{" + ",".join(f"{_as_json(key, 0)}:{_as_json(each, depth + 1)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(_as_json(each, depth + 1) for each in value) + "]"
    if isinstance(value, Broken):
        raise _Faulty(f"a nested value {value.complaint}.")
    return value if isinstance(value, Numeral) else json.dumps(value, ensure_ascii=False)
