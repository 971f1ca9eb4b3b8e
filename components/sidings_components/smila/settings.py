"""What a router's or a listener's unit can set."""

from sidings.api import Settings, UnitFile, setting


class BrokerSettings(Settings):
    id: str = setting("What BrokerId calls it.")
    url: str = setting("Its amqp://, amqps:// or stomp:// URL. Empty, the queues are embedded.", default="", text=True)


class RuleSettings(Settings):
    rules: UnitFile | None = setting(
        "The file of rules. Unset, the one at the top of the unit that has SMILA's name for it.", default=None
    )
    filters: UnitFile | None = setting("The file of filters. Unset, RecordFilters.xml if it is there.", default=None)
    connections: UnitFile | None = setting(
        "The file of brokers. Unset, QueueWorkerConnectionConfig.xml or ConnectionsConfig.xml if it is there.",
        default=None,
    )
    broker: tuple[BrokerSettings, ...] = setting(
        "A broker. It wins over a placeholder named as its id, which wins over the file of brokers.", default=()
    )

    def __post_init__(self) -> None:
        ids = [each.id for each in self.broker]
        for position, each in enumerate(self.broker):
            if each.id in ids[:position]:
                raise each.error("id", f'the broker "{each.id}" is given twice.')
