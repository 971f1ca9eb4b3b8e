"""Serves a service at a path, and calls URLs."""

from collections.abc import Sequence
from typing import Any

from sidings.api import Consumer, Endpoint, Problem, Provider, hook


@hook
def sidings_consumer() -> type[Consumer[Any]]:
    from sidings_components.http.consumer import HttpService

    return HttpService


@hook
def sidings_provider() -> type[Provider[Any]]:
    from sidings_components.http.provider import HttpCaller

    return HttpCaller


@hook
def sidings_check(endpoints: Sequence[Endpoint[Any]]) -> Sequence[Problem]:
    from sidings_kit.http.serving import paths_served_twice

    return list(paths_served_twice(endpoints))
