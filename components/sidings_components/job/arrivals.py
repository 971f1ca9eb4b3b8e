"""What a message says of the file that it brings."""

from __future__ import annotations

from dataclasses import dataclass

from sidings.api import Exchange
from sidings_components.job.rules import Rules


@dataclass(frozen=True)
class Arrival:
    exchange: Exchange
    name: str
    rules: Rules

    @property
    def taken(self) -> int | None:
        taken = self._about("File/Taken")
        return taken if isinstance(taken, int) and 0 < taken < 2**62 else None

    @property
    def folder(self) -> str:
        return str(self._about("File/Folder") or "")[:64]

    @property
    def is_marked_whole(self) -> bool:
        return bool(self._about("File/Marker"))

    @property
    def parts(self) -> dict[str, str]:
        """Of its name. For a file that no folder took, the message's properties stand in."""
        properties, names = self.exchange.message.properties, self._about("File/Parts")
        wanted = names if isinstance(names, list) else properties
        return {name: str(value) for name, value in properties.items() if name in wanted and value is not None}

    @property
    def feed(self) -> str:
        return f"{self.rules.target} {self.folder or self.exchange.origin}"

    def replaces(self, other: Arrival) -> bool:
        """Whether that is an earlier version of this file. Without a folder's word on the order, it is not."""
        ours, theirs = self.parts, other.parts
        is_later = bool(self.taken and other.taken and self.taken > other.taken)
        has_same_parts = all(name in ours and ours[name] == theirs.get(name) for name in self.rules.replace_by)
        return (
            is_later and has_same_parts and (self.feed, self.rules.replace_by) == (other.feed, other.rules.replace_by)
        )

    def _about(self, name: str) -> object:
        return self.exchange.message.environment.get(name)
