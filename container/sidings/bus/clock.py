"""Time, behind a class that tests can replace."""

from collections.abc import Callable
from time import monotonic, time


class Clock:
    time: Callable[..., float] = staticmethod(time)
    monotonic: Callable[..., float] = staticmethod(monotonic)
