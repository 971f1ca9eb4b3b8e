"""The secrets that sign a browser in to the console, and keep it signed in."""

import secrets
import threading
from typing import Any
from weakref import WeakKeyDictionary

from sidings.admin.operations import Admin, open_to, operation
from sidings.admin.roles import Role, User
from sidings.admin.users import digest_of
from sidings.bus.clock import Clock
from sidings.node.node import Node

LINK_SECONDS = 300
IDLE_SECONDS = 12 * 3600


class Passes:
    """Random secrets that lapse. They are kept in memory alone, so they all end with the node."""

    def __init__(self, clock: Clock, seconds: float) -> None:
        self._clock, self._seconds = clock, seconds
        self._issued: dict[str, tuple[User, float]] = {}
        self._lock = threading.Lock()

    def issue(self, user: User) -> str:
        secret, now = secrets.token_urlsafe(24), self._clock.time()
        with self._lock:
            self._issued = {digest: each for digest, each in self._issued.items() if each[1] > now}
            self._issued[digest_of(secret)] = user, now + self._seconds
        return secret

    def renew(self, secret: str) -> User | None:
        """Whose it is, if it is good. If so, its time starts again."""
        digest, now = digest_of(secret), self._clock.time()
        with self._lock:
            user, end = self._issued.get(digest, (None, 0))
            if user is None or end <= now:
                return None
            self._issued[digest] = user, now + self._seconds
        return user

    def spend(self, secret: str) -> User | None:
        """Whose it was, if it was good. It no longer is."""
        with self._lock:
            user, end = self._issued.pop(digest_of(secret), (None, 0))
        return user if end > self._clock.time() else None


sign_in_codes: WeakKeyDictionary[Node, Passes] = WeakKeyDictionary()
"""Of each node that serves a console."""


@operation
@open_to(Role.VIEWER)
def sign_in_code(admin: Admin) -> Any:
    """A `code` that signs one browser in as this user, within `seconds`. None if the node serves no console."""
    codes = sign_in_codes.get(admin.node)
    return codes and {"code": codes.issue(admin.user), "seconds": LINK_SECONDS}
