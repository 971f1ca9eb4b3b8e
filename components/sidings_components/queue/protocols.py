"""Picks the protocol for a URL. Its library is imported only when a unit needs it."""

import os
from collections.abc import Callable

from sidings.api import Deadline, import_extra
from sidings_components.queue.connection import Connection
from sidings_components.queue.names import BrokerUrl


def connection_for(url: BrokerUrl, on_loss: Callable[[], object] = lambda: None) -> Connection:
    """One that is not open yet. Raises `Rejected` if its library is missing, or cannot read the URL."""
    if url.is_stomp:
        # Or else stomp.py asks the name server about this machine while it is imported.
        os.environ.setdefault("STOMP_SKIP_HOSTNAME_SCAN", "1")
        import_extra("stomp", "stomp")
        from sidings_components.queue.stomp_connection import StompConnection

        return StompConnection(url, on_loss)
    import_extra("pika", "amqp")
    from sidings_components.queue.amqp_connection import RabbitConnection

    return RabbitConnection(url, on_loss)


def connect(url: BrokerUrl, deadline: Deadline, on_loss: Callable[[], object] = lambda: None) -> Connection:
    connection = connection_for(url, on_loss)
    connection.open(deadline)
    return connection
