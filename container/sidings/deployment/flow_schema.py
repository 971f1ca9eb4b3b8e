"""The JSON Schema of a file of flows, made from the settings classes, for editors."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from sidings.api import Settings
from sidings.descriptors.flows import SOURCE_KEYS, STEP_KEYS, TO, TO_KEYS
from sidings.descriptors.jbi import ShortStep
from sidings.descriptors.ports import ConsumesSettings, ProvidesSettings
from sidings.descriptors.settings import SettingField, fields_of
from sidings.descriptors.settings_reader import choices_of
from sidings.plugins import KnownComponent

Schema = dict[str, Any]

# An editor gives plain scalars types, though to Sidings they are all text.
_TEXT: Schema = {"type": ["string", "number", "boolean", "null"]}
_PLACEHOLDER: Schema = {"type": "string", "pattern": r"^$|\$\{.+\}"}
_STEPS: Schema = {"$ref": "#/definitions/steps"}
_DEEPEST = 8


def flow_schema(components: Iterable[KnownComponent]) -> Schema:
    sources: Schema = {}
    steps: Schema = {TO: _TEXT | {"description": "Hands the message to another flow or a service."}}
    for component in components:
        about = {"description": " ".join(component.descriptor.description.split())}
        for role, kinds in (("consumer", sources), ("provider", steps)):
            if kind := component.class_for(role):
                kinds[component.name] = _settings(kind.settings_class) | about | {"type": ["object", "null"]}
                steps |= {each.name: _short(each, kind.settings_class) for each in component.descriptor.short_steps}
    flow = _mapping({"from": _one_or_list(_one_of(sources, SOURCE_KEYS)), "steps": _STEPS}, ["steps"])
    top = {
        "description": _TEXT,
        "namespaces": {"type": "object", "additionalProperties": {"type": "string"}},
        "files": _one_or_list(_TEXT),
        "flows": {"type": "object", "additionalProperties": flow},
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Sidings flows",
        **_mapping(top, ["flows"]),
        "definitions": {"steps": _one_or_list(_one_of(steps, (*STEP_KEYS, *TO_KEYS)))},
    }


def _one_of(kinds: Schema, keys: Iterable[str]) -> Schema:
    known = {each.names[0]: _setting(each) for kind in (ConsumesSettings, ProvidesSettings) for each in fields_of(kind)}
    known["name"] = _TEXT | {"description": "Waiting messages and state belong to this name."}
    known["outputs"] = {"type": "object", "additionalProperties": _STEPS}
    options = {key: known.get(key, _TEXT) for key in keys}
    return _mapping(kinds | options) | {"oneOf": [{"required": [name]} for name in kinds]}


def _short(step: ShortStep, settings: type[Settings]) -> Schema:
    if step.branches:
        forms = [_one_or_list({"anyOf": [_mapping({"when": _TEXT, "steps": _STEPS}, ["steps"]), _STEPS]})]
    else:
        forms = [_TEXT, _settings(settings) | {"required": []}]
    return {"description": step.description, "anyOf": forms}


def _settings(settings: type[Settings], depth: int = 0) -> Schema:
    fields = fields_of(settings)
    required = [each.names[0] for each in fields if each.required and len(each.names) == 1]
    return _mapping({name: _setting(each, depth) for each in fields for name in each.names}, required)


def _setting(field: SettingField, depth: int = 0) -> Schema:
    value = _TEXT
    if field.is_nested:
        value = _settings(field.type, depth + 1) if depth < _DEEPEST else {}
        if any(each.is_text for each in fields_of(field.type)):
            value = {"anyOf": [_TEXT, value]}
    elif choices := choices_of(field.type):
        value = {"anyOf": [{"enum": choices}, _PLACEHOLDER]}
    elif field.type is bool:
        value = {"anyOf": [{"enum": [True, False, "true", "false", "yes", "no", 1, 0]}, _PLACEHOLDER]}
    return (_one_or_list(value) if field.repeats else value) | {"description": field.doc}


def _mapping(properties: Schema, required: Iterable[str] = ()) -> Schema:
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


def _one_or_list(item: Schema) -> Schema:
    return {"if": {"type": "array"}, "then": {"items": item}, "else": item}
