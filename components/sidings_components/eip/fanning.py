"""The patterns that make several messages of one: the dispatcher, scatter-gather and the splitter."""

from collections import deque
from collections.abc import Iterable, Iterator

from lxml import etree

from sidings.api import XML, Attachment, Call, CallFailed, Context, Fault, Message, Outage, Output, Rejected, serialize
from sidings_components.eip.documents import PART_LIMIT, SIZE_LIMIT, as_part, failed_part, join
from sidings_components.eip.settings import PatternSettings
from sidings_components.eip.targets import Relay, targets_of
from sidings_kit.groups.engine import weight
from sidings_kit.wsdl.xop import include

_GATHERING = ("fault_robust", "exception_robust", "root_element", "parallel")


class Dispatcher:
    reads = ()

    def __init__(self, settings: PatternSettings, context: Context) -> None:
        self._targets = targets_of(settings, context.outputs, 1, None)

    def apply(self, relay: Relay) -> None:
        for target in self._targets:
            relay.send(target, relay.exchange.message)
        relay.finish(None)


class ScatterGather:
    reads = _GATHERING

    def __init__(self, settings: PatternSettings, context: Context) -> None:
        self._targets = targets_of(settings, context.outputs, 1, None)

    def apply(self, relay: Relay) -> None:
        requests = [(target, relay.exchange.message) for target in self._targets]
        _fan_out(relay, requests, relay.settings.parallel or len(requests), None)


class Splitter:
    reads = ("test", "attachment_mode", "allow_empty", *_GATHERING)

    def __init__(self, settings: PatternSettings, context: Context) -> None:
        [self._target] = targets_of(settings, context.outputs, 1, 1)
        self._path = None if settings.attachment_mode else settings.only_test()

    def apply(self, relay: Relay) -> None:
        exchange, message = relay.exchange, relay.exchange.message
        if self._path:
            parts = self._path.split(message, PART_LIMIT)
        else:
            parts = [_alone(each, message) for each in message.attachments]
        if not (parts or relay.settings.allow_empty):
            cause = f"{self._path} selects nothing" if self._path else "the message has no attachment"
            raise Rejected(f"There is nothing to split: {cause}.")
        # A path limits only the content of its parts, and each part repeats the attachments too.
        if sum(map(weight, parts)) > 8 * SIZE_LIMIT:
            raise Rejected(f"Together the parts take more than {8 * SIZE_LIMIT // 2**20} MiB. Send fewer at a time.")
        requests = (
            (self._target, part.with_environment({"Split/Index": index, "Split/Count": len(parts)}))
            for index, part in enumerate(parts, 1)
        )
        _fan_out(relay, requests, relay.settings.parallel or 1, None if exchange.order_key else f"split:{exchange.id}")
        relay.step.note(f"split into {len(parts):,}")


def _alone(attachment: Attachment, message: Message) -> Message:
    root = etree.Element("attachments")
    etree.SubElement(root, "filename").append(include(attachment.name))
    return Message(serialize(root), XML, message.properties, message.environment, (attachment,))


def _fan_out(relay: Relay, requests: Iterable[tuple[Output, Message]], parallel: int, order_key: str | None) -> None:
    """Passes each request on, and replies with the replies in the order of the requests."""
    results: list[Message | tuple[Output, Exception]] = []
    size = 0
    for target, call in _in_turn(relay, requests, parallel, order_key):
        try:
            reply = call.result()
            part = reply and as_part(reply)
        except (Rejected, Outage, CallFailed) as failure:
            if not (relay.settings.fault_robust if isinstance(failure, Fault) else relay.settings.exception_robust):
                raise
            relay.step.note(f"{target.address} failed: {failure}")
            results.append((target, failure))
        else:
            if part:
                results.append(part)
                if (size := size + weight(part)) > SIZE_LIMIT:
                    raise Rejected(f"Together the replies take more than {SIZE_LIMIT // 2**20} MiB.")
    if relay.is_one_way:
        return
    request = relay.exchange.message
    as_json = next((each for each in results if isinstance(each, Message)), request).is_json
    parts = [
        each if isinstance(each, Message) else failed_part(relay.settings, *each, as_json=as_json) for each in results
    ]
    relay.step.reply(join(relay.settings, parts, request))


def _in_turn(
    relay: Relay, requests: Iterable[tuple[Output, Message]], parallel: int, order_key: str | None
) -> Iterator[tuple[Output, Call]]:
    """The calls to wait for. One starts only when there is room, since its deadline runs from its start."""
    under_way: deque[tuple[Output, Call]] = deque()
    for target, message in requests:
        if relay.stores_for(target):
            relay.send(target, message, order_key)
            continue
        under_way.append((target, relay.start(target, message)))
        if len(under_way) == parallel:
            yield under_way.popleft()
    yield from under_way
