"""What queues, brokers and the well-known properties are called."""

from __future__ import annotations

from urllib.parse import quote, unquote, urlsplit

from sidings.api import Rejected

MESSAGE_ID = "JMSMessageID"
CORRELATION_ID = "JMSCorrelationID"
REPLY_TO = "JMSReplyTo"
OPERATION = "operation"
SIDINGS_ID = "sidings-id"
FAULT = "sidings-fault"
QUEUE_NAME = "Queue/Name"
SET_ASIDE = "sidings-property-"
"""Goes before the name of a property that the broker would take for an order, while it travels."""

_PORTS = {"amqp": 5672, "amqps": 5671, "stomp": 61613, "stomp+ssl": 61614}
_EXAMPLES = (
    "Write amqp://user:password@host:5672/vhost or stomp://user:password@host:61613; for TLS, amqps or stomp+ssl."
)


def queue_name(name: object) -> str:
    if not (isinstance(name, str) and name.isprintable() and 0 < len(name.encode()) <= 255):
        raise Rejected(f"{repr(name)[:100]} is not a queue's name, which is printable text of 1 to 255 bytes.")
    return name


class BrokerUrl:
    """Raises `ValueError` if it is not one. As text it has no user or password."""

    def __init__(self, text: str) -> None:
        try:
            self.parts = parts = urlsplit(text.strip())
            self.port = parts.port or _PORTS[parts.scheme]
        except (ValueError, KeyError):
            raise ValueError(f"{_EXAMPLES} In a password, write / as %2F, ? as %3F and # as %23.") from None
        if not parts.hostname or parts.scheme not in _PORTS:
            raise ValueError(_EXAMPLES)
        self.host = parts.hostname
        self.is_stomp = parts.scheme in ("stomp", "stomp+ssl")
        self.is_secure = parts.scheme in ("amqps", "stomp+ssl")
        self.virtual_host = unquote(parts.path[1:])
        self.user = unquote(parts.username or "")
        self.password = unquote(parts.password or "")
        if self.is_stomp and parts.query:
            raise ValueError(
                "A STOMP URL takes no options. Remove the ? and what follows it. For TLS, write stomp+ssl://."
            )

    def with_login(self, user: str, password: str) -> BrokerUrl:
        login = f"{quote(user or self.user, safe='')}:{quote(password or self.password, safe='')}"
        return BrokerUrl(self.parts._replace(netloc=f"{login}@{self._host_and_port}").geturl())

    @property
    def _host_and_port(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def __str__(self) -> str:
        path = "" if self.virtual_host in ("", "/") else f"/{self.virtual_host}"
        return f"{self.parts.scheme}://{self._host_and_port}{path}"
