"""Reshapes JSON with a jq program."""

from typing import Any

from sidings.api import Provider, hook


@hook
def sidings_provider() -> type[Provider[Any]]:
    from sidings_components.jq.provider import Reshaper

    return Reshaper
