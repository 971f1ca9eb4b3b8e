"""A node's own settings: an option, else an environment variable, else sidings.toml in the home.

A value may come from a file: by `SIDINGS_<NAME>_FILE` in the environment, or `{ from-file = "PATH" }` in sidings.toml.
"""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from sidings.deployment.refusals import WrongUsage
from sidings.descriptors import values
from sidings.descriptors.problems import suggestion
from sidings.descriptors.surroundings import Surroundings
from sidings.node.value_files import read_value


def _duration(text: str) -> timedelta:
    # A bare 30 could as well mean days as seconds.
    if not text[-1].isalpha() or not (length := values.duration(text)):
        raise ValueError("Write a duration with its unit, such as 30s, 5min or 30d.")
    return length


def _time_of_day(text: str) -> str:
    if not (found := re.fullmatch(r"((?:[01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)(?::00)?", text)):
        raise ValueError("Write a time of day, such as 04:00.")
    return found[1]


def _url(text: str) -> str:
    if "://" not in text:
        raise ValueError("Write a URL.")
    return text


_FROM_FILE = "from-file"
_URLS = ("store", "link", "traces")
_BY_TYPE: dict[str, Callable[[str], Any]] = {"str": str, "int": values.integer, "timedelta": _duration}
_BY_NAME: dict[str, Callable[[str], Any]] = {
    "cut-off": _time_of_day,
    "log": partial(values.choice, choices=["text", "json"]),
    **dict.fromkeys(_URLS, _url),
}


@dataclass(frozen=True, kw_only=True)
class Configuration:
    """Each field from `node` on is `SIDINGS_<NAME>` in the environment, and its name with hyphens in sidings.toml."""

    home: Path
    placeholders: Mapping[str, str] = field(default_factory=dict)
    surroundings: Surroundings = field(default_factory=Surroundings)
    unreadable: tuple[str, ...] = ()
    """Why values could not be read from their files. No node opens then, but a command may reach one that runs."""
    node: str = ""
    store: str = "sqlite:///store.db"
    link: str = ""
    admin: str = "127.0.0.1:7700"
    admin_certificate: str = ""
    admin_key: str = ""
    http: str = "127.0.0.1:8084"
    expected_sites: str = ""
    cut_off: str = ""
    log: str = "text"
    traces: str = ""
    alerts: str = ""
    alert_after: timedelta = timedelta(minutes=1)
    keep_journal: timedelta = timedelta(days=30)
    keep_keys: timedelta = timedelta(days=30)
    least_free_mb: int = 200
    patience: timedelta = timedelta(seconds=30)

    @classmethod
    def load(cls, home: Path, options: Mapping[str, str | None]) -> Configuration:
        file = home / "sidings.toml"
        written = _read_toml(file)
        placeholders = written.pop("placeholders", {})
        if not isinstance(placeholders, dict):
            raise WrongUsage(f"{file}: placeholders must be a table. Write [placeholders], then Name = value lines.")
        known = {each.name.replace("_", "-"): each for each in fields(cls) if each.type in _BY_TYPE}
        for name in written.keys() - known.keys():
            hint = suggestion(name, known) or " A placeholder belongs under [placeholders]."
            raise WrongUsage(f'{file}: unknown setting "{name}".{hint}')

        given = _flattened(placeholders, home)
        for name in given.keys() & known.keys():
            raise WrongUsage(f'{file}: "{name}" is a setting of the node. Move it above [placeholders].')

        unreadable: list[str] = []

        def text_of(value: str | Path, place: str) -> str:
            try:
                return read_value(value) if isinstance(value, Path) else value
            except ValueError as error:
                unreadable.append(f"{place}: {error}")
                return ""

        chosen = {}
        for name, declared in known.items():
            if _is_table(written.get(name)):
                raise WrongUsage(f'{file}: [{name}] is not a table. Write {name} = "…" or {{ {_FROM_FILE} = "PATH" }}.')
            variable = f"SIDINGS_{declared.name.upper()}"
            path = os.environ.get(f"{variable}_FILE")
            places: dict[str, str | Path | None] = {
                f"--{name}": options.get(declared.name),
                variable: os.environ.get(variable),
                f"{variable}_FILE": Path(path) if path else None,
                f"{name} in {file}": _value(written.get(name, ""), home),
            }
            place, value = next(((place, value) for place, value in places.items() if value), ("", ""))
            if text := text_of(value, place):
                try:
                    chosen[declared.name] = _BY_NAME.get(name, _BY_TYPE[str(declared.type)])(text)
                except ValueError as error:
                    shown = "The value" if name in _URLS or isinstance(value, Path) else f'"{text}"'
                    raise WrongUsage(f"{shown} will not do for {place}. {error}") from None
        if chosen.get("link") and not chosen.get("node") and not unreadable:
            raise WrongUsage("A node with a link needs a name that is unique among the sites. Set SIDINGS_NODE.")
        filled = {name: text_of(value, f"{name} in {file}") for name, value in given.items()}
        return cls(home=home.absolute(), placeholders=filled, unreadable=tuple(unreadable), **chosen)


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        raise WrongUsage(
            f"{file} cannot be read as TOML in UTF-8: {error}. Text needs straight quotes around it."
        ) from None


def _text(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _is_table(value: object) -> bool:
    return isinstance(value, dict) and value.keys() != {_FROM_FILE}


def _value(written: object, home: Path) -> str | Path:
    """The text, or the file that holds it."""
    if isinstance(written, dict):
        return home / Path(os.path.expandvars(str(written[_FROM_FILE]))).expanduser()
    return _text(written)


def _flattened(table: Mapping[str, Any], home: Path, prefix: str = "") -> dict[str, str | Path]:
    """Petals' names hold dots, which TOML takes for nested tables."""
    flat: dict[str, str | Path] = {}
    for name, value in table.items():
        flat |= (
            _flattened(value, home, f"{prefix}{name}.") if _is_table(value) else {prefix + name: _value(value, home)}
        )
    return flat
