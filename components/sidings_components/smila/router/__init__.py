"""Routes records by SMILA's rules, and keeps the blackboard."""

from typing import Any

from sidings.api import Provider, hook


@hook
def sidings_provider() -> type[Provider[Any]]:
    from sidings_components.smila.router.provider import RecordRouter

    return RecordRouter
