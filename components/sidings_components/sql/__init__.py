"""Runs SQL statements with values from messages, exports rows as files, and polls tables."""

from typing import Any

from sidings.api import Consumer, Provider, hook


@hook
def sidings_provider() -> type[Provider[Any]]:
    from sidings_components.sql.provider import SqlProvider

    return SqlProvider


@hook
def sidings_consumer() -> type[Consumer[Any]]:
    from sidings_components.sql.polling.source import TableSource

    return TableSource
