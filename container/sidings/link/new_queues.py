"""Declares the link's queues, and lets nothing be sent to a new one until it is safe on the broker's disk."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from sidings.api import Outage
from sidings.bus.bus import Bus
from sidings.link.memory import Memory
from sidings.link.names import Queue

if TYPE_CHECKING:
    from sidings.link.line import Line

SETTLE_SECONDS = 3.0
"""RabbitMQ writes a new quorum queue's name to disk up to this late. If it is killed before, the queue is lost."""
_ANSWER_SECONDS = 10


class NewQueues:
    """A queue is marked as new in the store until it is safe, so that a restarted or second node waits too."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._made_here: set[str] = set()

    def declare(self, line: Line, queues: Sequence[Queue]) -> list[int]:
        """Returns how many messages wait in each for want of a consumer."""
        missing = [queue for queue in queues if not _exists(line, queue)]
        self._mark(missing, self._bus.clock.time())
        # Asked again, since another node may have made one, and put it to use, during that commit.
        self._made_here |= {queue.name for queue in missing if not _exists(line, queue)}
        with closing(line.channel()) as channel:
            waiting = [channel.declare(queue) for queue in queues]
            new = [(queue, made) for queue in queues if (made := self._made_at(queue)) is not None]
            if missing or any(abs(self._bus.clock.time() - made) < SETTLE_SECONDS for _, made in new):
                line.comes_true(lambda: False, SETTLE_SECONDS)
            for queue, _ in new:
                self._check(line, queue)
            self._mark([queue for queue, _ in new], None)
            for queue in queues:
                self._made_here.discard(queue.name)
                channel.bind(queue)
        return waiting

    def _check(self, line: Line, queue: Queue) -> None:
        """A queue whose name the broker lost is still listed, and answers nobody."""
        with closing(line.channel()) as channel:
            if channel.can_consume(queue, _ANSWER_SECONDS):
                return
        broken = (
            f"The broker at {line.broker} does not serve the new queue {queue.name}, to which nothing was sent yet."
        )
        # A mark from an earlier run could be a backup's, so that is too little to delete a queue on.
        if queue.name not in self._made_here or self._made_at(queue) is None:
            raise Outage(f"{broken} If the broker was killed as it made it, delete it with rabbitmqctl delete_queue.")
        with closing(line.channel()) as channel:
            channel.delete(queue)
        raise Outage(f"{broken} It will be made again.")

    def _made_at(self, queue: Queue) -> float | None:
        return Memory(self._bus).get(("new queue", queue.name), float)

    def _mark(self, queues: Sequence[Queue], made_at: float | None) -> None:
        memory = Memory(self._bus)
        for queue in queues:
            if made_at is None:
                memory.delete(("new queue", queue.name))
            else:
                memory.put(("new queue", queue.name), made_at)
        memory.commit()


def _exists(line: Line, queue: Queue) -> bool:
    with closing(line.channel()) as channel:
        return channel.finds(queue)
