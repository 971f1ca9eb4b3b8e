"""What a unit can set."""

from typing import NamedTuple

from sidings.api import Context, Problem, Rejected, Secret, Selector, Settings, setting
from sidings_components.queue.names import BrokerUrl, queue_name

BATCH_LIMIT = 1000
# The JNDI names that ActiveMQ makes up by itself. Any other is taken for the queue's own name.
_DYNAMIC_NAMES = {"dynamicQueues/": "", "dynamicTopics/": "/topic/"}


class Place(NamedTuple):
    broker: BrokerUrl | None
    queue: str
    notices: list[Problem]


class QueueSettings(Settings):
    """Which queue, on which broker."""

    java_tuning = (
        "jndi-initial-context-factory",
        "jndi-connection-factory",
        "transacted",
        "max-active",
        "max-idle",
        "max-wait",
        "time-between-eviction-runs-millis",
        "min-evictable-idle-time-millis",
        "test-while-idle",
    )

    name: str = setting(
        "The queue. A provider with none takes it from Queue/Name in each message's environment.",
        default="",
        aka=("jndi-destination-name",),
    )
    broker: BrokerUrl | None = setting(
        "An amqp://, amqps://, stomp:// or stomp+ssl:// URL. Unset, the queue is embedded in the node's store.",
        default=None,
        unset_in_cases=True,
    )
    user: str = setting("In place of the user in the broker's URL.", default="")
    password: Secret | None = setting("In place of the password in the broker's URL.", default=None)
    persistent: bool = setting("Whether the broker keeps what is sent to it over a restart.", default=True)
    jndi_provider_url: str = setting(
        "Petals' name for broker. If it is for Java clients only, the placeholder BrokerUrl takes its place.",
        default="",
        unset_in_cases=True,
    )

    def place(self, context: Context) -> Place:
        notices: list[Problem] = []
        broker = self.broker or self._petals_broker(context, notices)
        if broker and (self.user or self.password):
            broker = broker.with_login(self.user, self.password or "")
        name = self.name
        for prefix, ours in _DYNAMIC_NAMES.items() if self.jndi_provider_url else ():
            name = ours + name.removeprefix(prefix) if name.startswith(prefix) else name
        if name.startswith("/topic/") and not (broker and broker.is_stomp):
            raise self.error("name", "only a stomp:// broker has topics. Name a queue.")
        try:
            return Place(broker, name and queue_name(name), notices)
        except Rejected as error:
            raise self.error("name", str(error)) from None

    def _petals_broker(self, context: Context, notices: list[Problem]) -> BrokerUrl | None:
        if not (url := self.jndi_provider_url):
            return None
        try:
            if url.startswith(("amqp://", "amqps://", "stomp://", "stomp+ssl://")):
                return BrokerUrl(url)
            cause = f'"{url}" is for Java clients only'
            if not (stand_in := context.placeholder("BrokerUrl")):
                raise ValueError(f"{cause}. Name the broker's STOMP port, as in --set BrokerUrl=stomp://host:61613")
            broker = BrokerUrl(stand_in)
        except ValueError as error:
            raise self.error("jndi_provider_url", str(error)) from None
        notices.append(self.problem("jndi_provider_url", f"{cause}: {broker} takes its place.", notice=True))
        return broker


class ConsumerSettings(QueueSettings):
    """Reads a queue, and sends each message on."""

    selector: Selector | None = setting(
        "Which messages this unit wants. One that no unit of the node wants is held.", default=None
    )
    batch_size: int = setting("How many messages from a broker may share one commit.", default=100)
    stream_offset: int = setting("Where to begin in a RabbitMQ stream that has not been read yet.", default=0)
    stream_rewind: bool = setting(
        "A stream that gives nothing for 20 s at the place where reading stopped is read from its start.", default=False
    )

    def __post_init__(self) -> None:
        if not self.name:
            raise self.error("name", 'the setting "name" is missing. Name the queue to read.')
        if not 1 <= self.batch_size <= BATCH_LIMIT:
            raise self.error("batch_size", f"batch-size must be between 1 and {BATCH_LIMIT}.")
        if not 0 <= self.stream_offset < 2**63:
            raise self.error("stream_offset", "stream-offset counts a stream's messages from 0.")


class ProviderSettings(QueueSettings):
    """Puts each message on a queue. For InOut, it waits for the reply."""

    repeatable: bool = setting(
        "Whether a request may be sent again when no reply comes in time. If not, its outcome is unknown.",
        default=False,
    )
