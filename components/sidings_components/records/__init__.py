"""Splits a file into messages, and writes messages as one file. It brings the bundled formats too."""

from __future__ import annotations

from typing import Any

from sidings.api import Provider, hook
from sidings_components.records.formats import BUNDLED
from sidings_kit.records.formats import Format


@hook
def sidings_provider() -> type[Provider[Any]]:
    from sidings_components.records.provider import RecordsProvider

    return RecordsProvider


@hook
def sidings_formats() -> list[Format]:
    return BUNDLED
