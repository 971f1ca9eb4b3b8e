"""Applies SMILA's rules to the records on queues."""

from typing import Any

from sidings.api import Provider, hook


@hook
def sidings_provider() -> type[Provider[Any]]:
    from sidings_components.smila.listener.provider import Listener

    return Listener
