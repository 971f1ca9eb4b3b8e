"""Serves a service over SOAP with its WSDL, and calls SOAP services."""

from collections.abc import Sequence
from typing import Any

from sidings.api import Consumer, Endpoint, Problem, Provider, hook


@hook
def sidings_consumer() -> type[Consumer[Any]]:
    from sidings_components.soap.consumer import SoapService

    return SoapService


@hook
def sidings_provider() -> type[Provider[Any]]:
    from sidings_components.soap.provider import SoapCaller

    return SoapCaller


@hook
def sidings_check(endpoints: Sequence[Endpoint[Any]]) -> Sequence[Problem]:
    from sidings_kit.http.serving import paths_served_twice

    return list(paths_served_twice(endpoints))
