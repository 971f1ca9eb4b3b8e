"""Gets OAuth2 access tokens, and keeps each until shortly before it expires."""

import asyncio
import json
import re
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal
from urllib.parse import quote_plus, urlsplit

import aiohttp

from sidings.api import Context, DescriptorError, Outage, Secret, Settings, setting
from sidings_kit.http.headers import basic, retry_after
from sidings_kit.http.urls import as_written

_LOOPBACK = re.compile(r"localhost|127(\.[0-9]+){3}|::1")
_TOKEN = re.compile(r"[\x21-\x7e]+")
_ANSWER_BYTES = 2**20
_UNSTATED_LIFE = 300
_RENEW_EARLY = 60


class OAuthSettings(Settings):
    token_url: str = setting("The https:// URL that gives tokens.")
    client_id: str = setting("The client's id.")
    client_secret: Secret = setting("The client's secret.")
    scope: str = setting("The scopes to ask for, with spaces between them.", default="")
    audience: str = setting("The audience to ask for, where the server wants one.", default="")
    refresh_token: Secret | None = setting(
        "A user's refresh token, for a server that gives no access by client credentials alone.", default=None
    )
    credentials_in: Literal["header", "body"] = setting("How the id and the secret are sent.", default="header")

    def __post_init__(self) -> None:
        with suppress(ValueError):
            parts = urlsplit(self.token_url)
            is_safe = parts.scheme == "https" or (parts.scheme == "http" and _LOOPBACK.fullmatch(parts.hostname or ""))
            if is_safe and parts.hostname and parts.port != 0 and not parts.username:
                return
        raise self.error("token_url", "token-url is sent the secret, so write one such as https://host/token.")


class Tokens:
    """Threads share one, and one of them at a time asks the server. `tls` gives the certificates to trust."""

    def __init__(
        self, settings: OAuthSettings, context: Context, tls: Callable[[], ssl.SSLContext], proxy: str | None = None
    ) -> None:
        self._settings, self._context, self._tls, self._proxy = settings, context, tls, proxy
        self._server = f"The token server {urlsplit(settings.token_url).netloc}"
        self._refresh_token: str | None = settings.refresh_token
        self._lock = threading.Lock()
        self._token = ""
        self._renew_at = 0.0
        self._failure: Outage | None = None

    def current(self) -> str:
        """Raises `Outage`."""
        earlier_failure = self._failure
        with self._lock:
            # Those who waited for a request that failed share its fate, or each would wait out its own timeout.
            if self._failure and self._failure is not earlier_failure:
                raise Outage(str(self._failure), retry_after=self._failure.retry_after)
            if not self._token or self._context.monotonic() >= self._renew_at:
                try:
                    self._renew()
                except Outage as failure:
                    self._failure = failure
                    raise
            return self._token

    def refused(self, token: str) -> None:
        """A server did not take this token, so the next is a new one."""
        with self._lock:
            if token == self._token:
                self._token = ""

    def _renew(self) -> None:
        asked_at = self._context.monotonic()
        try:
            answer = asyncio.run(self._ask())
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, DescriptorError) as error:
            raise Outage(f"{self._server} cannot be reached: {str(error) or 'no answer in time.'}") from None
        token, life = answer.get("access_token"), str(answer.get("expires_in"))
        if not (isinstance(token, str) and _TOKEN.fullmatch(token)):
            raise Outage(f"{self._server} gave no access_token. Check token-url.")
        seconds = float(life) if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", life) else _UNSTATED_LIFE
        self._token, self._renew_at = token, asked_at + seconds - min(_RENEW_EARLY, seconds / 2)
        if self._refresh_token:
            self._refresh_token = str(answer.get("refresh_token") or self._refresh_token)

    async def _ask(self) -> dict[str, Any]:
        settings = self._settings
        form = {"grant_type": "client_credentials", "scope": settings.scope, "audience": settings.audience}
        if self._refresh_token:
            form |= {"grant_type": "refresh_token", "refresh_token": self._refresh_token}
        headers = {"Accept": "application/json", "User-Agent": "Sidings"}
        if settings.credentials_in == "body":
            form |= {"client_id": settings.client_id, "client_secret": settings.client_secret}
        else:
            headers["Authorization"] = basic(quote_plus(settings.client_id), quote_plus(settings.client_secret))
        async with (
            asyncio.timeout(self._context.timeout),
            aiohttp.ClientSession() as session,
            session.post(
                as_written(settings.token_url),
                data={name: str(value) for name, value in form.items() if value},
                headers=headers,
                allow_redirects=False,
                ssl=self._tls() if settings.token_url.lower().startswith("https") else True,
                proxy=self._proxy,
            ) as response,
        ):
            body = b""
            while len(body) < _ANSWER_BYTES and (chunk := await response.content.read(_ANSWER_BYTES)):
                body += chunk
        answer = _object_in(body)
        if response.status != 200:
            cause = ": ".join(str(answer[name])[:500] for name in ("error", "error_description") if name in answer)
            raise Outage(
                f"{self._server} answered {response.status}: {cause or 'check token-url and the credentials.'}",
                retry_after=retry_after(response.headers, self._context.now()),
            )
        return answer


def _object_in(body: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(body), dict):
            return found
    return {}
