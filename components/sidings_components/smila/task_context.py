"""How one record's tasks reach other services."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from sidings.api import Context, Message, Output, Pattern, Step, local_name
from sidings_components.smila.blackboard import PendingSend

OPERATION = "Operation"


def services_by_name(outputs: Sequence[Output]) -> dict[str, Output]:
    """An output answers to its own name, and to that of its service."""
    by_service = {local_name(each.address.service or each.address.interface): each for each in reversed(outputs)}
    return by_service | {each.name: each for each in outputs}


@dataclass
class TaskContext:
    context: Context
    step: Step
    properties: dict[str, Any]
    environment: dict[str, Any]
    sends: list[PendingSend] = field(default_factory=list)
    """They leave with the record's changes to the blackboard, once every task has succeeded."""

    def invoke(self, output: Output, message: Message, operation: str, pattern: Pattern) -> Message | None:
        """The output's own operation and pattern win over these."""
        pattern = output.pattern or pattern
        operation = output.operation or operation or str(self.properties.get(OPERATION, ""))
        message = message.with_properties(self.properties | dict(output.properties)).with_environment(self.environment)
        if pattern is Pattern.IN_ONLY:
            self.sends.append(PendingSend(output.address, message, operation))
            return None
        return self.step.call(output, message, operation=operation, pattern=pattern).result()
