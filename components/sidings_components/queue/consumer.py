"""Sends a queue's messages on, and the replies to requests back."""

import hashlib
import io

from sidings.api import (
    CONTENT_LIMIT,
    Address,
    Answer,
    Consumer,
    Context,
    Exchange,
    Message,
    Offer,
    Pattern,
    Poll,
    Step,
    derived_id,
    local_name,
)
from sidings_components.queue.connection import Delivery
from sidings_components.queue.messages import as_reply, stamped
from sidings_components.queue.names import (
    CORRELATION_ID,
    MESSAGE_ID,
    OPERATION,
    QUEUE_NAME,
    REPLY_TO,
    SIDINGS_ID,
    queue_name,
)
from sidings_components.queue.publisher import Publisher
from sidings_components.queue.reader import Reader
from sidings_components.queue.settings import ConsumerSettings
from sidings_components.queue.untyped import UntypedSelector


class QueueConsumer(Consumer[ConsumerSettings]):
    """A broker's messages pass through an embedded queue, to which each of its consumers subscribes.

    So selectors work alike on every broker, and no message waits there for a consumer that may never come.
    """

    keeps_thread = False

    def __init__(self, settings: ConsumerSettings, context: Context) -> None:
        super().__init__(settings, context)
        broker, self._queue, self.notices = settings.place(context)
        self._reader = broker and Reader(broker, self._queue, settings, context)
        self._publisher = broker and Publisher(broker, context.timeout, persistent=settings.persistent)
        self._local_queue = f"{self._queue} at {broker}" if broker else self._queue
        selector = settings.selector
        self._selector = UntypedSelector(selector) if selector and broker and broker.is_stomp else selector
        self._out = context.outputs[0]
        self._replies = self._out.pattern in (Pattern.IN_OUT, Pattern.IN_OPTIONAL_OUT)

    def start(self) -> None:
        selector = self._selector
        self.context.subscribe(
            self._local_queue, (lambda message: selector.matches(message.properties)) if selector else None
        )
        if self._reader:
            self._reader.start()

    def stop(self) -> None:
        if self._reader:
            self._reader.stop()

    def close(self) -> None:
        if self._publisher:
            self._publisher.close()

    def poll(self) -> Poll | None:
        if not self._reader:
            return None
        return self._reader.poll(lambda batch, keep: self.context.accept(*map(self._offer, batch), keep=keep))

    def handle(self, exchange: Exchange, step: Step) -> None:
        message = exchange.message.with_environment({QUEUE_NAME: self._queue})
        properties = message.properties
        operation = self._out.operation or local_name(str(properties.get(OPERATION) or ""))
        if self._replies and properties.get(REPLY_TO):
            tag = {
                "queue": queue_name(properties[REPLY_TO]),
                "correlation": properties.get(CORRELATION_ID) or properties.get(MESSAGE_ID),
                "traceparent": exchange.traceparent,
            }
            step.ask("out", message, operation=operation, tag=tag)
        else:
            step.send("out", message, operation=operation)

    def handle_answer(self, answer: Answer, message: Message, step: Step) -> None:
        if answer.is_empty:
            return
        queue = answer.tag["queue"]
        reply = stamped(as_reply(answer, message, answer.tag["correlation"]), derived_id(answer.request, "reply"))
        if self._publisher:
            traced = reply.with_properties({"traceparent": answer.tag["traceparent"]})
            self._publisher.publish(queue, traced, create=False)
        else:
            step.send(Address.of_queue(queue), reply)
        step.note(f"replied on {queue}")

    def _offer(self, delivery: Delivery) -> Offer:
        message, refusal = delivery.message, delivery.refusal
        key, is_new = self._key(delivery)
        if len(message.content) > CONTENT_LIMIT:
            body = self.context.attach("content", io.BytesIO(message.content), message.media_type)
            message = message.with_content(b"", message.media_type).with_attachments(body)
            refusal = f"The content has more than {CONTENT_LIMIT // 2**20} MiB. It is kept as an attachment."
        return Offer(key, message, is_new=is_new, queue=self._local_queue, refusal=refusal)

    def _key(self, delivery: Delivery) -> tuple[str, bool]:
        """What a repeat of it would be known by, and whether it is new whatever the key says."""
        properties = delivery.message.properties
        ours = properties.get(SIDINGS_ID)
        in_stream = "" if delivery.offset is None else f"offset {delivery.offset} {properties.get(MESSAGE_ID, '')}"
        if not (id := ours or in_stream or properties.get(MESSAGE_ID)):
            return "", False
        # With the body even for our own ids, since other programs copy headers on to new messages.
        digest = hashlib.sha256(delivery.message.content).hexdigest()
        key = f"queue:{self._local_queue}:{derived_id(str(id), str(properties.get(CORRELATION_ID, '')), digest)}"
        return key, not (ours or in_stream or delivery.redelivered)
