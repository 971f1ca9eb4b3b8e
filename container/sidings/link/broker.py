"""Where the broker is and how to log in, from a URL as RabbitMQ defines it."""

from __future__ import annotations

import ssl
from collections.abc import Callable
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from sidings.api import AmqpConnection, Outage, Rejected, import_extra, suggestion

_FILES = ("cacertfile", "certfile", "keyfile")
_TLS_OPTIONS = (*_FILES, "server_name_indication")
_HEARTBEAT_SECONDS = 30
_BLOCKED_SECONDS = 60


class Broker:
    """Files that the URL names are found from `folder`."""

    def __init__(self, url: str, folder: Path) -> None:
        try:
            self.parts = parts = urlsplit(url.strip())
            self.is_secure = parts.scheme == "amqps"
            self.port = parts.port or (5671 if self.is_secure else 5672)
            if parts.scheme not in ("amqp", "amqps") or not parts.hostname or parts.fragment or "@" in parts.path:
                raise ValueError
        except ValueError:
            # The URL is not shown, since the password cannot be found in one that is malformed.
            raise Rejected(
                "Write the broker's URL as amqps://USER:PASSWORD@HOST/VHOST, or with amqp:// for no TLS. "
                "In a password, write / as %2F, # as %23 and ? as %3F."
            ) from None
        self.host = parts.hostname
        self.user, self.password = unquote(parts.username or "guest"), unquote(parts.password or "guest")
        self.virtual_host = unquote(parts.path.removeprefix("/")) or "/"
        self.options = dict(parse_qsl(parts.query))
        self._folder = folder
        for name in self.options:
            self._check_option(name)
        self.heartbeat = int(self.options.get("heartbeat", _HEARTBEAT_SECONDS))

    def __str__(self) -> str:
        return self.parts.netloc.rpartition("@")[2]

    def new_connection(
        self, name: str, heartbeat: int, on_loss: Callable[[str], object] = lambda _: None
    ) -> AmqpConnection:
        """It is not open yet. The broker lists it under that name."""
        pika = import_extra("pika", "amqp")
        try:
            tls = self.tls() if self.is_secure else None
        except Rejected as error:
            raise Outage(str(error)) from None
        parameters = pika.ConnectionParameters(
            self.host,
            self.port,
            self.virtual_host,
            pika.PlainCredentials(self.user, self.password),
            heartbeat=heartbeat,
            ssl_options=tls and pika.SSLOptions(tls, self.options.get("server_name_indication", self.host)),
            blocked_connection_timeout=_BLOCKED_SECONDS,
            client_properties={"connection_name": name},
        )
        return AmqpConnection(parameters, str(self), on_loss)

    def tls(self) -> ssl.SSLContext:
        """Always checks the broker's certificate and name. Made for each connection, so that renewed files count."""
        authority, certificate, key = (self._file(name) for name in _FILES)
        try:
            context = ssl.create_default_context(cafile=authority)
            if certificate:
                context.load_cert_chain(certificate, key, password="")
        except OSError as error:
            files = ", ".join(str(each) for each in (authority, certificate, key) if each)
            raise Rejected(f"{files} cannot be used for TLS: {error.strerror}.") from None
        return context

    def _file(self, option: str) -> Path | None:
        return self._folder / self.options[option] if option in self.options else None

    def _check_option(self, name: str) -> None:
        known = (*_TLS_OPTIONS, "heartbeat")
        if name not in known:
            hint = suggestion(name, known) or f" It may have: {', '.join(known)}."
            raise Rejected(f"The broker's URL has an option that is not known.{hint}")
        if name in _TLS_OPTIONS and not self.is_secure:
            raise Rejected(f"The broker's URL has {name}, and amqp:// uses no TLS. Write amqps://.")
        if name == "heartbeat" and not (self.options[name].isdecimal() and 0 < int(self.options[name]) <= 3600):
            raise Rejected("The heartbeat in the broker's URL is in seconds, from 1 to 3600.")
