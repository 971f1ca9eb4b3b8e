"""Requests to the admin port of a running node, on this machine or another."""

from __future__ import annotations

import hashlib
import ipaddress
import ssl
from contextlib import ExitStack
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any
from urllib.parse import urlsplit

import msgspec

from sidings.deployment.refusals import Refused, WrongUsage

_BLOCK_SIZE = 2**20
_CONNECT_SECONDS = 30


def check_remote_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and "@" not in parts.netloc
    except ValueError:
        is_valid = False
    if not (is_valid and url.isascii() and url.isprintable() and " " not in url):
        raise WrongUsage("SIDINGS_URL must be the address of a node's admin port, such as https://central:7700.")
    if parts.scheme == "http" and not _is_loopback(str(parts.hostname)):
        raise WrongUsage(f"The token would travel to {parts.hostname} in the clear. Use https://, or an SSH tunnel.")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _fingerprint_of(peer: Any) -> str:
    return hashlib.sha256(peer.getpeercert(binary_form=True)).hexdigest()


class AdminPort:
    """With a `fingerprint`, the node must show that very certificate. Otherwise its certificate is checked as usual."""

    def __init__(self, url: str, token: str, cleanup: ExitStack, fingerprint: str = "") -> None:
        self._url, self._token, self._cleanup, self._fingerprint = url, token, cleanup, fingerprint

    def request(self, method: str, path: str, body: Any, media_type: str = "application/json") -> HTTPResponse:
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": media_type}
        try:
            connection = self._connect()
            connection.request(method, urlsplit(self._url).path.rstrip("/") + path, body, headers)
            response = connection.getresponse()
        except ssl.SSLCertVerificationError as error:
            advice = "If your own authority signed it, name that authority's certificate in SSL_CERT_FILE."
            raise Refused(f"The certificate of {self._url} is refused: {error.verify_message}. {advice}") from None
        except (OSError, HTTPException) as error:
            raise Refused(f"The node at {self._url} did not answer: {error}") from None
        if response.status == 200:
            return response
        text = f"{self._url} answered with status {response.status} {response.reason}."
        if response.headers.get_content_type() == "application/json":
            text = msgspec.json.decode(response.read()).get("error", text)
        raise (WrongUsage if response.status == 400 else Refused)(text)

    def _connect(self) -> HTTPConnection:
        parts = urlsplit(self._url)
        if parts.scheme == "http":
            connection = HTTPConnection(parts.netloc, timeout=_CONNECT_SECONDS, blocksize=_BLOCK_SIZE)
        else:
            tls = ssl.create_default_context()
            if self._fingerprint:
                tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
            connection = HTTPSConnection(parts.netloc, timeout=_CONNECT_SECONDS, blocksize=_BLOCK_SIZE, context=tls)
        self._cleanup.callback(connection.close)
        connection.connect()
        # An operation may take as long as it needs.
        connection.sock.settimeout(None)
        if self._fingerprint and _fingerprint_of(connection.sock) != self._fingerprint:
            raise Refused(f"What answers at {self._url} does not have this node's certificate.")
        return connection
