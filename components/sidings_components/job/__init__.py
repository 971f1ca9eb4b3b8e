"""Loads files into tables exactly once, or runs a Talend export."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sidings.api import Provider, hook

if TYPE_CHECKING:
    import click


@hook
def sidings_provider() -> type[Provider[Any]]:
    from sidings_components.job.provider import Job

    return Job


@hook
def sidings_commands() -> Sequence[click.Command]:
    from sidings_components.job.commands import load, receipts_ddl, start_afresh
    from sidings_components.job.sampling.command import new_flow

    return [load, new_flow, receipts_ddl, start_afresh]
