"""The settings that the http and soap components share."""

import os
import ssl
from functools import lru_cache
from pathlib import Path
from typing import ClassVar
from urllib.parse import urlsplit

from sidings.api import Problem, Secret, Settings, setting
from sidings_kit.http.headers import basic, is_credential, is_header
from sidings_kit.http.oauth import OAuthSettings
from sidings_kit.http.pacing import Rate

_WORKERS = 32


class Header(Settings):
    name: str = setting("The header's name.")
    value: str = setting("Its value.", text=True)

    def __post_init__(self) -> None:
        if not is_header(self.name, self.value):
            raise self.error("name", "a header has a name without spaces or colons, and a value of one line.")
        if is_credential(self.name):
            # A server's error page may quote it, and that goes into the journal.
            Secret(self.value)


class PeerSettings(Settings):
    tls_purpose: ClassVar[ssl.Purpose]

    user: str = setting("The user name, for Basic authentication.", default="", aka=("http-basic-auth-username",))
    password: Secret | None = setting("That user's password.", default=None, aka=("http-basic-auth-password",))
    token: Secret | None = setting("A token for Bearer authentication, in place of a user.", default=None)
    certificate: Path | None = setting(
        "A PEM file with this side's TLS certificate and its chain.", default=None, unset_in_cases=True
    )
    key: Path | None = setting(
        "A PEM file with its private key, unless the certificate's file has it.", default=None, unset_in_cases=True
    )
    key_password: Secret | None = setting("The private key's password.", default=None)
    max_size: int = setting(
        "The most bytes that a body which arrives may have, with its attachments. Content never passes 32 MiB.",
        default=2**30,
    )

    def __post_init__(self) -> None:
        if self.token and self.user:
            raise self.error("token", "give a user or a token, and not both.")
        if ":" in self.user or (self.password and not self.user):
            raise self.error("user", 'a password needs a "user", with no colon in it.')
        if self.token and not is_header("Authorization", self.token):
            raise self.error("token", "a token is one line of text.")
        if self.key and not self.certificate:
            raise self.error("key", 'a key needs a "certificate".')
        if self.max_size < 1:
            raise self.error("max_size", "max-size is a number of bytes, above 0.")

    @property
    def authorization(self) -> str:
        if self.user:
            return basic(self.user, self.password or "")
        return f"Bearer {self.token}" if self.token else ""

    @property
    def trusted(self) -> Path | None:
        """The certificates by which the other side's is checked."""
        raise NotImplementedError

    @property
    def tls_files(self) -> list[Path]:
        return [each for each in (self.certificate, self.key, self.trusted) if each]

    def tls(self) -> ssl.SSLContext:
        """The same object for as long as the files stay the same, so that services can share a port."""
        try:
            versions = tuple(each.stat().st_mtime_ns for each in self.tls_files)
            return _tls(self.tls_purpose, self.certificate, self.key, self.key_password or "", self.trusted, versions)
        except OSError as error:
            cause = (
                "They must be PEM, and the key and its password must fit" if isinstance(error, ssl.SSLError) else error
            )
            files = ", ".join(map(str, self.tls_files))
            raise self.error("certificate", f"cannot use {files} for TLS. {cause}.") from None

    def check_tls(self) -> list[Problem]:
        """Raises for files that are wrong. One that is not here gives a notice, since `check` may run elsewhere."""
        if absent := [str(each) for each in self.tls_files if not os.access(each, os.R_OK)]:
            text = f"cannot read {', '.join(absent)} here. The unit starts only on a node that can."
            return [self.problem("certificate", text, notice=True)]
        if self.tls_files:
            self.tls()
        return []


class ServingSettings(PeerSettings):
    tls_purpose = ssl.Purpose.CLIENT_AUTH

    listen: str = setting("A host:port of its own. Unset, the node's HTTP address.", default="")
    client_ca: Path | None = setting(
        "A PEM file: callers must show a certificate signed by one in it.", default=None, unset_in_cases=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.user and not self.password:
            raise self.error("user", 'a user needs a "password".')
        if self.client_ca and not self.certificate:
            raise self.error("client_ca", 'client-ca needs a "certificate" for this side too.')
        if self.certificate and not self.listen:
            raise self.error("certificate", 'TLS needs a port of its own: set "listen", such as 0.0.0.0:8443.')

    @property
    def trusted(self) -> Path | None:
        return self.client_ca


class CallingSettings(PeerSettings):
    tls_purpose = ssl.Purpose.SERVER_AUTH

    header: tuple[Header, ...] = setting("A header for every request.", default=())
    forward_properties: bool = setting("Sends a message's properties as headers.", default=True)
    repeatable: bool = setting(
        "The call does no harm when made twice, so one whose outcome is unknown is tried again.", default=False
    )
    oauth: OAuthSettings | None = setting("Gets Bearer tokens by OAuth2, in place of a user or token.", default=None)
    rate_limit: Rate | None = setting("The most requests that a node makes, such as 10/s or 1000/h.", default=None)
    ca: Path | None = setting(
        "A PEM file of the certificates to trust, in place of the system's.", default=None, unset_in_cases=True
    )
    proxy_host: str = setting("An HTTP proxy to go through.", default="")
    proxy_port: int = setting("The proxy's port.", default=80)
    proxy_user: str = setting("The user name for the proxy.", default="")
    proxy_password: Secret | None = setting("That user's password.", default=None)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.oauth and self.authorization:
            raise self.error("oauth", "give oauth, a user or a token, and only one of them.")

    @property
    def trusted(self) -> Path | None:
        return self.ca

    @property
    def workers(self) -> int:
        """With a rate limit, so few that a worker's turn is never more than one period away."""
        return min(_WORKERS, self.rate_limit.count) if self.rate_limit else _WORKERS

    def check_url(self, field_name: str, url: str) -> None:
        try:
            parts = urlsplit(url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable or " " in parts.netloc:
            # Not quoted, since its path may be a secret.
            raise self.error(field_name, f"{field_name} is not a URL to call. Write one such as https://host/path.")
        if parts.username and (self.authorization or self.oauth):
            raise self.error(field_name, "the URL holds credentials, and so do the settings. Keep one of them.")


@lru_cache(maxsize=64)
def _tls(
    purpose: ssl.Purpose, certificate: Path | None, key: Path | None, password: str, trusted: Path | None, _: object
) -> ssl.SSLContext:
    context = ssl.create_default_context(purpose, cafile=trusted)
    if trusted:
        context.verify_mode = ssl.CERT_REQUIRED
    if certificate:
        context.load_cert_chain(certificate, key, password)
    return context
