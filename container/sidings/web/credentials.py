"""Tells who sent a request: by the home's token, a user's token, or the key of a browser's session."""

import asyncio
import hmac

from aiohttp import web

from sidings.admin.console import IDLE_SECONDS, LINK_SECONDS, Passes, sign_in_codes
from sidings.admin.roles import HOME_OWNER, User
from sidings.admin.users import digest_of, user_with_digest, user_with_token
from sidings.api import Outage
from sidings.node.node import Node

_NO_TOKEN = "Send a user's token, or the content of admin.token in the node's home, as Authorization: Bearer."


class Unknown(Exception):
    """The request has no credential that is good."""


def _credential(request: web.BaseRequest, scheme: str) -> str:
    given, _, secret = request.headers.get("Authorization", "").strip().partition(" ")
    return secret if given == scheme else ""


class Credentials:
    def __init__(self, node: Node) -> None:
        self._node, self._home_digest = node, digest_of(node.home.token())
        self._codes = sign_in_codes[node] = Passes(node.clock, LINK_SECONDS)
        self._sessions = Passes(node.clock, IDLE_SECONDS)
        self._scrapers: dict[str, User] = {}

    async def user_of(self, request: web.BaseRequest) -> User:
        if key := _credential(request, "Session"):
            return await self._still_there(self._sessions.renew(key), "The session has ended.")
        token = _credential(request, "Bearer")
        if user := await self._holder_of(token):
            return user
        raise Unknown("That token is wrong, or its user was removed." if token else _NO_TOKEN)

    async def scraper_of(self, request: web.BaseRequest) -> User:
        """As `user_of`. The metrics must tell that the store is down, so then the last answer stands."""
        digest = digest_of(request.headers.get("Authorization", ""))
        try:
            self._scrapers[digest] = await self.user_of(request)
        except Unknown:
            self._scrapers.pop(digest, None)
            raise
        except Outage:
            if digest not in self._scrapers:
                raise
        return self._scrapers[digest]

    async def sign_in(self, request: web.BaseRequest) -> User:
        """By a token, or by a link's code."""
        secret = _credential(request, "Bearer")
        refusal = "That link was used, has lapsed or is cut short, or that token is wrong."
        return await self._holder_of(secret) or await self._still_there(self._codes.spend(secret), refusal)

    def open_session(self, user: User) -> str:
        return self._sessions.issue(user)

    def end_session(self, request: web.BaseRequest) -> None:
        self._sessions.spend(_credential(request, "Session"))

    async def _holder_of(self, token: str) -> User | None:
        if hmac.compare_digest(digest_of(token), self._home_digest):
            return HOME_OWNER
        return await asyncio.to_thread(user_with_token, self._node, token)

    async def _still_there(self, user: User | None, refusal: str) -> User:
        if user and user.token_digest:
            user = await asyncio.to_thread(user_with_digest, self._node, user.token_digest)
        if user is None:
            raise Unknown(refusal)
        return user
