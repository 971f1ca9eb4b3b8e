"""How a component declares its settings, once, for parsing, `sidings check`, the XSD and the reference page."""

from __future__ import annotations

import dataclasses
import types
import typing
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, dataclass_transform

from sidings.descriptors.problems import DescriptorError, Problem


def setting(
    doc: str,
    *,
    default: Any = MISSING,
    aka: tuple[str, ...] = (),
    unit: Literal["s", "ms"] = "s",
    text: bool = False,
    spaces: bool = False,
    existing_folder: bool = False,
    unset_in_cases: bool = False,
) -> Any:
    """Describes one field of a `Settings` class. Without a default it is required.

    `aka` lists other names that it answers to. `unit` is that of a duration written as a bare number.
    With `text`, the value is the text of the element itself, as in `<property name="a">value</property>`.
    With `spaces`, an element that holds only spaces gives those, as a separator may.
    With `existing_folder`, `sidings check` gives a notice if the path is not a folder.
    With `unset_in_cases`, `sidings test` leaves it unset, as suits a broker's address or a certificate.
    """
    about = {"doc": doc, "aka": aka, "unit": unit, "text": text, "spaces": spaces, "existing_folder": existing_folder}
    return field(default=default, metadata=about | {"unset_in_cases": unset_in_cases})


@dataclass(frozen=True)
class UnitFile:
    """The type of a setting that names a file in the unit. The file exists, and is inside the unit."""

    path: Path
    name: str
    """How messages call it."""


@dataclass(frozen=True)
class Declaration:
    """Where settings were written."""

    file: str = "settings"
    line: int | None = None
    namespace: str = ""
    lines: Mapping[str, int | None] = field(default_factory=dict)
    """By field name, for the fields that were given."""


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(field,))
class _Frozen:
    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True)(cls)


class Settings(_Frozen):
    """Each field is an XML element or attribute of the same name, with hyphens for underscores.

    A field's type is `str`, `int`, `float`, `bool`, `timedelta`, a `Literal` or enum of strings, `Secret`, `UnitFile`,
    `pathlib.Path` (made absolute), `Element` (kept as written), another `Settings` class, or any class that is built
    from one string and raises `ValueError`. `tuple[T, ...]` repeats, and `T | None` is optional. An empty value counts
    as not given. Check fields against each other in `__post_init__`, with `raise self.error(...)`.
    `Path | str` is a path, or the text of a URL; `sidings test` puts a local folder in the place of either.
    """

    java_tuning: ClassVar[tuple[str, ...]] = ()
    """Names that only tune a Java component: they give a notice, where other unknown names give an error."""

    declared: Declaration = field(default=Declaration(), compare=False, repr=False)

    def error(self, field_name: str, text: str) -> DescriptorError:
        return DescriptorError(self.problem(field_name, text))

    def problem(self, field_name: str, text: str, *, notice: bool = False) -> Problem:
        return Problem(self.declared.file, self.declared.lines.get(field_name, self.declared.line), text, notice)


@dataclass(frozen=True)
class SettingField:
    attribute: str
    names: tuple[str, ...]
    type: Any
    repeats: bool
    default: Any
    doc: str
    unit: str
    is_text: bool
    takes_spaces: bool
    is_existing_folder: bool
    is_unset_in_cases: bool
    takes_url: bool

    @property
    def required(self) -> bool:
        return self.default is MISSING

    @property
    def is_nested(self) -> bool:
        return isinstance(self.type, type) and issubclass(self.type, Settings)


def fields_of(settings: type[Settings]) -> tuple[SettingField, ...]:
    hints = typing.get_type_hints(settings)
    return tuple(_describe(each, hints[each.name]) for each in dataclasses.fields(settings) if each.name != "declared")


def _describe(declared: dataclasses.Field[Any], hint: Any) -> SettingField:
    repeats = typing.get_origin(hint) is tuple
    takes_url = typing.get_args(hint)[:2] == (Path, str)
    if repeats or typing.get_origin(hint) in (types.UnionType, typing.Union):
        hint = typing.get_args(hint)[0]
    about = declared.metadata
    return SettingField(
        attribute=declared.name,
        names=(declared.name.rstrip("_").replace("_", "-"), *about.get("aka", ())),
        type=hint,
        repeats=repeats,
        default=declared.default,
        doc=about.get("doc", ""),
        unit=about.get("unit", "s"),
        is_text=about.get("text", False),
        takes_spaces=about.get("spaces", False),
        is_existing_folder=about.get("existing_folder", False),
        is_unset_in_cases=about.get("unset_in_cases", False),
        takes_url=takes_url,
    )
