"""A source's right to be the only one that reads something, kept from one poll to the next."""

import threading
from contextlib import ExitStack
from pathlib import Path

from sidings.api import Context

_turns: dict[tuple[Path, str], threading.Lock] = {}
"""After a redeploy, the old source may still be in a slow poll. The node's own lease would let both in."""


class Lease:
    """As `Context.exclusive`, which costs a commit each time that it is entered. End it when a poll fails."""

    def __init__(self, context: Context, name: str) -> None:
        self._context, self._name = context, name
        self._held: ExitStack | None = None

    @property
    def is_held(self) -> bool:
        return self._held is not None

    def take(self) -> bool:
        """False while another node or source has it."""
        turn = _turns.setdefault((self._context.home, self._name), threading.Lock())
        if not self.is_held and turn.acquire(blocking=False):
            with ExitStack() as held:
                held.callback(turn.release)
                if held.enter_context(self._context.exclusive(self._name)):
                    self._held = held.pop_all()
        return self.is_held

    def end(self) -> None:
        held, self._held = self._held, None
        if held:
            held.close()
