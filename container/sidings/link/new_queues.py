"""Declares the link's queues, and lets nothing be sent to a new one until it is safe on the broker's disk."""

from collections.abc import Sequence
from contextlib import closing

from sidings.api import AmqpConnection, AmqpRefusal, Outage
from sidings.bus.bus import Bus
from sidings.link.names import Queue
from sidings.link.state import LinkState

SETTLE_SECONDS = AmqpConnection.NEW_QUEUE_SECONDS
_ANSWER_SECONDS = 10


class NewQueues:
    """A queue is marked as new in the store until it is safe, so that a restarted or second node waits too."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._made_here: set[str] = set()

    def declare(self, connection: AmqpConnection, queues: Sequence[Queue]) -> list[int]:
        """Returns how many messages wait in each for want of a consumer."""
        missing = [queue for queue in queues if not _exists(connection, queue)]
        self._mark(missing, self._bus.clock.time())
        # Asked again, since another node may have made one, and put it to use, during that commit.
        self._made_here |= {queue.name for queue in missing if not _exists(connection, queue)}
        waiting = [_declare(connection, queue) for queue in queues]
        new = [(queue, made) for queue in queues if (made := self._made_at(queue)) is not None]
        must_settle = missing or any(abs(self._bus.clock.time() - made) < SETTLE_SECONDS for _, made in new)
        if must_settle and connection.ended.wait(SETTLE_SECONDS):
            raise Outage(connection.lost)
        for queue, _ in new:
            self._check(connection, queue)
        self._mark([queue for queue, _ in new], None)
        for queue in queues:
            self._made_here.discard(queue.name)
            _bind(connection, queue)
        return waiting

    def _check(self, connection: AmqpConnection, queue: Queue) -> None:
        """A queue whose name the broker lost is still listed, and answers nobody."""
        if _takes_a_consumer(connection, queue):
            return
        broken = (
            f"The broker at {connection.broker} does not serve the new queue {queue.name}, "
            "to which nothing was sent yet."
        )
        # A mark from an earlier run could be a backup's, so that is too little to delete a queue on.
        if queue.name not in self._made_here or self._made_at(queue) is None:
            raise Outage(f"{broken} If the broker was killed as it made it, delete it with rabbitmqctl delete_queue.")
        _delete(connection, queue)
        raise Outage(f"{broken} It will be made again.")

    def _made_at(self, queue: Queue) -> float | None:
        return LinkState(self._bus).get(("new queue", queue.name), float)

    def _mark(self, queues: Sequence[Queue], made_at: float | None) -> None:
        state = LinkState(self._bus)
        for queue in queues:
            if made_at is None:
                state.delete(("new queue", queue.name))
            else:
                state.put(("new queue", queue.name), made_at)
        state.commit()


def _exists(connection: AmqpConnection, queue: Queue) -> bool:
    try:
        connection.call("queue_declare", queue.name, passive=True)
    except AmqpRefusal as refusal:
        if refusal.code != refusal.NOT_FOUND:
            raise
        return False
    return True


def _declare(connection: AmqpConnection, queue: Queue) -> int:
    found = connection.call("queue_declare", queue.name, durable=True, arguments=queue.arguments)
    return 0 if found.consumer_count else int(found.message_count)


def _bind(connection: AmqpConnection, queue: Queue) -> None:
    exchange, key = queue.route
    if exchange:
        connection.call("exchange_declare", exchange, "direct", durable=True)
        connection.call("queue_bind", queue.name, exchange, key)


def _delete(connection: AmqpConnection, queue: Queue) -> None:
    connection.call("queue_delete", queue.name)


def _takes_a_consumer(connection: AmqpConnection, queue: Queue) -> bool:
    with closing(connection.open_channel()) as channel:
        channel.call("basic_qos", prefetch_count=1)
        channel.request("basic_consume", queue.name, lambda *_: None)
        return channel.is_answered_within(_ANSWER_SECONDS)
