"""Gathers related messages from several inputs into one collection."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sidings.api import Provider, hook
from sidings_components.collector.document import Collection

if TYPE_CHECKING:
    import click

__all__ = ["Collection"]


@hook
def sidings_provider() -> type[Provider[Any]]:
    from sidings_components.collector.engine import Collector

    return Collector


@hook
def sidings_commands() -> Sequence[click.Command]:
    from sidings_kit.groups.command import groups

    return [groups]
