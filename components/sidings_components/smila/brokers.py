"""What each `BrokerId` means, as settings of the queue component."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from sidings.api import Context, Element
from sidings_components.smila.config_file import ConfigFile, hint
from sidings_components.smila.settings import BrokerSettings

_PARTS = ("URL", "User", "Password", "ConnectionFactory")
_STOCK_ACTIVEMQ = re.compile(r"tcp://([^/?]+):61616/?(\?.*)?")
_USABLE = ("amqp://", "amqps://", "stomp://", "stomp+ssl://", "${")


class BrokerConnection(NamedTuple):
    file: ConfigFile
    url_element: Element
    url: str
    user: str
    password: str
    factory: str


def read_connections(file: ConfigFile) -> dict[str, BrokerConnection]:
    file.expect_root("QueueWorkerConnectionsConfig", "ConnectionsConfig")
    connections = {}
    seen: dict[str, int | None] = {}
    for element in file.children(file.root, ["ConnectionConfig"]):
        id = file.unique(element, "Id", seen)
        children = file.children(element, [*_PARTS, "ConnectionProperty"], ["Id"])
        parts = [file.one(element, children, name, needed=name == "URL") for name in _PARTS]
        for each in element.iterchildren("{*}ConnectionProperty"):
            file.report(each, "ConnectionProperty only tunes Java, and has no effect here.", notice=True)
        if parts[0] is not None:
            connections[id] = BrokerConnection(
                file, parts[0], *("" if each is None else file.text(each) for each in parts)
            )
    return connections


class Brokers:
    def __init__(
        self, declared: Sequence[BrokerSettings], connections: dict[str, BrokerConnection], context: Context
    ) -> None:
        self._declared = {each.id: each.url for each in declared}
        self._connections = connections
        self._context = context

    def find(self, file: ConfigFile, element: Element, id: str) -> dict[str, str]:
        if id in self._declared:
            return {"broker": self._declared[id]}
        if id and (url := self._context.placeholder(id)):
            return {"broker": url}
        if id in self._connections:
            return _from_file(id, self._connections[id])
        if id:
            advice = f' Add <broker id="{id}"> to the unit, or give its URL with --set {id}=amqp://…'
            file.report(element, f'unknown broker "{id}".{hint(id, [*self._declared, *self._connections]) or advice}')
        return {"broker": id}


def _from_file(id: str, connection: BrokerConnection) -> dict[str, str]:
    url, advice = connection.url, f"--set {id}=stomp://host:port"
    if url.startswith("vm://"):
        return {"broker": ""}
    stock = _STOCK_ACTIVEMQ.fullmatch(url)
    if stock and "activemq" in (connection.factory.lower() or "activemq"):
        url = f"stomp://{stock[1]}:61613"
        text = f"port 61616 is for Java clients only, so {url} takes its place. For another, use {advice}"
        connection.file.report(connection.url_element, text, notice=True)
    elif not url.startswith(_USABLE):
        text = f'"{url}" is not an amqp://, amqps:// or stomp:// URL. Give one here, or with {advice}'
        connection.file.report(connection.url_element, text)
    return {"broker": url, "user": connection.user, "password": connection.password}
