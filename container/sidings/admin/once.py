"""Works through what is there now, and sums up: `sidings run --once`."""

import threading
from collections import Counter
from collections.abc import Sequence

from sidings.api import JournalEntry
from sidings.bus.sources import Source
from sidings.node.node import Node


def work_once(node: Node, stopping: threading.Event) -> Counter[str]:
    """Starts the node, and returns how many steps had each outcome."""
    outcomes: Counter[str] = Counter()

    def count(entries: Sequence[JournalEntry]) -> None:
        outcomes.update(entry.outcome for entry in entries)

    def worth_polling() -> list[Source]:
        return [] if stopping.is_set() else [source for source in node.sources if not source.down]

    node.bus.observers.append(count)
    node.start()
    while True:
        node.poll_until_idle(worth_polling, through_retries=True)
        waits = [source.last.again_in for source in worth_polling() if source.last and source.last.pending]
        if not waits:
            node.do_chores()
            return outcomes
        stopping.wait(min(waits))
