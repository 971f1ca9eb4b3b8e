"""Checks JSON or XML against a schema."""

from typing import Any

from sidings.api import Provider, hook


@hook
def sidings_provider() -> type[Provider[Any]]:
    from sidings_components.validation.provider import Validator

    return Validator
