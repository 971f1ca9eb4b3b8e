"""Keeps an endpoint's requests to its rate limit, and to the pauses that the server asks for."""

import math
import re
import threading
import time
from collections import deque

from sidings.api import Context, Outage

_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86400}
_RATE = re.compile(r"([1-9][0-9]{0,5}) */ *([1-9][0-9]{0,3})? *(s|min|h|d)")
_LONGEST_WAIT = 10


class Rate:
    """So many requests in any period of that length."""

    def __init__(self, text: str) -> None:
        if not (found := _RATE.fullmatch(text)):
            raise ValueError("Write a rate such as 10/s, 40/10s, 600/min, 1000/h or 5000/d.")
        self.text, self.count, self.seconds = text, int(found[1]), int(found[2] or 1) * _SECONDS[found[3]]


class Pacer:
    """The endpoint's workers share one."""

    def __init__(self, rate: Rate | None, context: Context) -> None:
        self._rate, self._context = rate, context
        self._lock = threading.Lock()
        self._turns: deque[float] = deque(maxlen=rate.count if rate else 0)
        self._paused_until = -math.inf
        self._pause_reason = ""

    def pause(self, seconds: float, reason: str) -> None:
        with self._lock:
            if (until := self._context.monotonic() + seconds) > self._paused_until:
                self._paused_until, self._pause_reason = until, reason

    def wait_turn(self) -> None:
        """Sits out a short wait. A long one is an `Outage`, which keeps no worker and no caller waiting."""
        self._refuse_while_paused()
        if self._rate and (wait := self._book(self._rate)) > 0:
            time.sleep(wait)
            self._refuse_while_paused()

    def _refuse_while_paused(self) -> None:
        if (left := self._paused_until - self._context.monotonic()) > 0:
            raise Outage(self._pause_reason, retry_after=left)

    def _book(self, rate: Rate) -> float:
        # Requests are not all equally long on the way, and the server counts their arrivals.
        period = rate.seconds + min(rate.seconds / 10, 1)
        with self._lock:
            now = self._context.monotonic()
            wait = max(0, self._turns[0] + period - now) if len(self._turns) == rate.count else 0
            if wait > min(_LONGEST_WAIT, self._context.timeout / 2):
                raise Outage(f"Its rate-limit of {rate.text} is used up for {wait:,.0f} s.", retry_after=wait)
            self._turns.append(now + wait)
        return wait
