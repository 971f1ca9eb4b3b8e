"""Stores messages by group, and sends a group on as one document when its last message comes."""

from datetime import datetime

from sidings.api import Context, Message, Rejected, Step
from sidings_components.eip.documents import PART_LIMIT, SIZE_LIMIT, as_part, join
from sidings_components.eip.settings import PatternSettings
from sidings_components.eip.targets import Relay, targets_of
from sidings_kit.groups.engine import DEFAULT_GROUP, Group, GroupingEngine, Waiting, identifying_value, weight

EXPIRE = "expire"


class Aggregate(Group, kw_only=True, omit_defaults=True):
    """The head of a group. Its messages are stored apart, so that adding one never reads or writes the others."""

    media_type: str
    size: int = 0
    due: datetime | None = None


class Aggregator(GroupingEngine[PatternSettings, Aggregate]):
    reads = ("test", "correlation", "expire_after", "root_element", "fault_to_exception")
    group_class = Aggregate

    def __init__(self, settings: PatternSettings, context: Context) -> None:
        super().__init__(settings, context)
        [self._target] = targets_of(settings, [each for each in context.outputs if each.name != EXPIRE], 1, 1)
        self._is_last = settings.only_test()

    def apply(self, relay: Relay) -> None:
        message, step, path = relay.exchange.message, relay.step, self.settings.correlation
        name = identifying_value(path, message, "correlation") if path else DEFAULT_GROUP
        part = as_part(message)
        group = self.register(step).get(name)
        if group and group.media_type != part.media_type:
            raise Rejected(f"The group {name} holds {group.media_type}, and this message is {part.media_type}.")
        if self._is_last.xpath_boolean(message):
            parts = [*self._take(group, step), part] if group else [part]
            step.note(f"{name} is complete, with {len(parts):,}")
            relay.forward(self._target, _described(join(self.settings, parts, message), name, "complete"))
        else:
            self._keep(group or self._open(name, part, step), part, step)
            relay.finish(None, "The message is stored until its group is complete.")

    def handle_timer(self, name: str, step: Step) -> None:
        if group := self.register(step).get(name):
            step.note(f"{name} expired: {self._give_up(group, 'expired', step)}")

    def waiting(self, group: Aggregate) -> Waiting:
        return Waiting(f"a message for which {self._is_last} is true", group.due)

    def close_now(self, group: Aggregate, step: Step) -> str:
        return self._give_up(group, "closed", step)

    def _open(self, name: str, part: Message, step: Step) -> Aggregate:
        due = step.now + self.settings.expire_after if self.settings.expire_after else None
        if due:
            step.set_timer(name, due)
        return self.register(step).add(Aggregate(name=name, opened=step.now, media_type=part.media_type, due=due))

    def _keep(self, group: Aggregate, part: Message, step: Step) -> None:
        group.messages += 1
        group.size += weight(part)
        if group.messages > PART_LIMIT or group.size > SIZE_LIMIT:
            limits = f"{PART_LIMIT:,} messages or {SIZE_LIMIT // 2**20} MiB"
            raise Rejected(f"The group {group.name} is full, at {limits}. Retry this message once the group has left.")
        step.state.put(("part", group.serial, group.messages), part)
        self.register(step).save(group)
        step.note(f"{group.name} now holds {group.messages:,}")

    def _take(self, group: Aggregate, step: Step) -> list[Message]:
        stored = list(step.state.scan(("part", group.serial), Message))
        for key, _ in stored:
            step.state.delete(key)
        if group.due:
            step.cancel_timer(group.name)
        self.register(step).remove(group)
        return [part for _, part in stored]

    def _give_up(self, group: Aggregate, reason: str, step: Step) -> str:
        joined = join(self.settings, self._take(group, step), Message())
        step.send(EXPIRE, _described(joined, group.name, reason))
        return f"it {self.left_by(EXPIRE)}"


def _described(message: Message, name: str, reason: str) -> Message:
    return message.with_environment({"Aggregate/Group": name, "Aggregate/Reason": reason})
