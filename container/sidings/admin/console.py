"""The secrets that sign a browser in to the console, and keep it signed in."""

import hashlib
import secrets
import threading
from typing import Any
from weakref import WeakKeyDictionary

from sidings.admin.operations import Admin, operation
from sidings.bus.clock import Clock

LINK_SECONDS = 300
IDLE_SECONDS = 12 * 3600


class Passes:
    """Random secrets that lapse. They are kept in memory alone, so they all end with the node."""

    def __init__(self, clock: Clock, seconds: float) -> None:
        self._clock, self._seconds = clock, seconds
        self._ends: dict[bytes, float] = {}
        self._lock = threading.Lock()

    def issue(self) -> str:
        secret, now = secrets.token_urlsafe(24), self._clock.time()
        with self._lock:
            self._ends = {digest: end for digest, end in self._ends.items() if end > now}
            self._ends[_digest(secret)] = now + self._seconds
        return secret

    def renew(self, secret: str) -> bool:
        """Whether it is good. If so, its time starts again."""
        digest, now = _digest(secret), self._clock.time()
        with self._lock:
            if is_good := self._ends.get(digest, 0) > now:
                self._ends[digest] = now + self._seconds
        return is_good

    def spend(self, secret: str) -> bool:
        """Whether it was good. It no longer is."""
        with self._lock:
            return self._ends.pop(_digest(secret), 0) > self._clock.time()


def _digest(secret: str) -> bytes:
    # So that the time of a look-up tells nothing of the secrets.
    return hashlib.sha256(secret.encode(errors="replace")).digest()


sign_in_codes: WeakKeyDictionary[Admin, Passes] = WeakKeyDictionary()
"""Of each node that serves a console."""


@operation
def sign_in_code(admin: Admin) -> Any:
    """A `code` that signs one browser in to the console, within `seconds`. None if the node serves no console."""
    codes = sign_in_codes.get(admin)
    return codes and {"code": codes.issue(), "seconds": LINK_SECONDS}
