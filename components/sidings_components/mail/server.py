"""What the three protocols share: TLS, the login, and a deadline for every operation."""

import imaplib
import os
import poplib
import socket
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from sidings.api import Context, Outage, Problem, tls_failure
from sidings_components.mail.addresses import one_line
from sidings_components.mail.settings import ServerSettings
from sidings_kit.folders.deadline import Deadline
from sidings_kit.http.oauth import Tokens

_SLOWEST_BYTES_PER_SECOND = 50_000


class MailServer:
    def __init__(self, settings: ServerSettings, context: Context) -> None:
        self._settings, self._context = settings, context
        self.host, self.port, self.security = settings.host, settings.server_port, settings.security
        self.timeout = context.timeout
        self._name = f"{settings.protocol}://{self.host}:{self.port}"
        # `ca` is for the mail server, and the token server is often a public one.
        self._tokens = settings.oauth and Tokens(settings.oauth, context, self._tls_for_tokens)
        self._tls: tuple[int, ssl.SSLContext] | None = None

    def __str__(self) -> str:
        return self._name

    def notices(self) -> list[Problem]:
        settings, found = self._settings, []
        if settings.ca and not os.access(settings.ca, os.R_OK):
            found.append(settings.problem("ca", f"cannot read {settings.ca} here.", notice=True))
        if self.security == "none" and settings.user and self.host not in ("localhost", "127.0.0.1", "::1"):
            found.append(settings.problem("tls", "without TLS, the login can be read on the way.", notice=True))
        return found

    def tls(self) -> ssl.SSLContext:
        ca = self._settings.ca
        try:
            version = ca.stat().st_mtime_ns if ca else 0
            if not self._tls or self._tls[0] != version:
                self._tls = version, ssl.create_default_context(cafile=ca)
        except OSError as error:
            raise Outage(f"Cannot use {ca} as the certificates to trust: {error}") from None
        return self._tls[1]

    def without_starttls(self) -> Outage:
        return Outage(f"{self} offers no STARTTLS. Use its TLS port, or on a network that you trust set tls to none.")

    def log_in(self, by_password: Callable[[str, str], object], by_token: Callable[[str, str], object]) -> None:
        """Each function is given the user too, and raises `LoginRefused`."""
        user, token = self._settings.user, self._tokens and self._tokens.current()
        try:
            if token:
                by_token(user, token)
            elif user:
                by_password(user, self._settings.password or "")
        except LoginRefused as refusal:
            cause = str(refusal)
            if token and self._tokens:
                self._tokens.refused(token)
                cause = cause.replace(token, "***")
            raise Outage(f"{self} refused the login of {user}: {one_line(cause)}") from None

    @contextmanager
    def operation(self, connection: socket.socket | None = None, size: int = 0) -> Iterator[None]:
        """Makes an `Outage` of a failure. The deadline grows with the `size` to transfer."""
        seconds = self.timeout + size / _SLOWEST_BYTES_PER_SECOND
        deadline = Deadline(seconds, lambda: _cut(connection))
        try:
            with deadline:
                if connection:
                    connection.settimeout(seconds)
                yield
        except ssl.SSLCertVerificationError as error:
            raise Outage(f"Cannot trust {self}: {tls_failure(error)} To trust its issuer, name that in ca.") from None
        except (OSError, EOFError, imaplib.IMAP4.error, poplib.error_proto) as error:
            if deadline.has_passed or isinstance(error, TimeoutError):
                raise Outage(f"{self} did not answer within {seconds:,.0f} s.") from None
            hint = " Check the port and tls." if isinstance(error, ssl.SSLError) else ""
            raise Outage(f"{self} failed: {one_line(str(error))}{hint}") from None

    def _tls_for_tokens(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        if self._settings.ca:
            context.load_verify_locations(self._settings.ca)
        return context


class LoginRefused(Exception):
    pass


def _cut(connection: socket.socket | None) -> None:
    if connection:
        with suppress(OSError):
            # Below TLS, whose state belongs to the thread that is reading.
            socket.socket.shutdown(connection, socket.SHUT_RDWR)
