"""What the link keeps in the store, as the state of its own endpoint."""

from sidings.bus.bus import Bus
from sidings.bus.state import StepState, UncommittedState
from sidings.link.names import LINK
from sidings.store.changes import Change


class LinkState(StepState):
    """Reads see what is committed, and what was put in this one. The link commits outside any step."""

    def __init__(self, bus: Bus) -> None:
        super().__init__(bus.store, LINK.key, UncommittedState())
        self._bus = bus

    def change(self) -> Change:
        """Hands over what was put and deleted, for the caller to commit."""
        changes, self.changes = self.changes, {}
        return Change(owner=LINK.key, state=changes)

    def commit(self) -> None:
        if self.changes:
            self._bus.commit([self.change()])
