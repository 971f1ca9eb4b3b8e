"""An endpoint's state as one step sees it: its own changes, over those waiting to commit, over the store."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import TypeVar

from sidings.api import Key
from sidings.store.changes import Change, Entry
from sidings.store.codec import PAST_ANY_PART, TIMER, decode_key, encode, encode_key
from sidings.store.store import Store

T = TypeVar("T")
_FIRST_PAGE, _LARGEST_PAGE = 4, 256


class UncommittedState:
    """What finished steps have changed, and the store does not have yet. Changing it needs the bus's lock."""

    def __init__(self) -> None:
        self.by_owner: defaultdict[str, dict[bytes, Change]] = defaultdict(dict)
        """For each key, the latest change to it."""

    def add(self, change: Change) -> None:
        self.by_owner[change.owner].update(dict.fromkeys(change.state, change))

    def remove(self, change: Change) -> None:
        latest = self.by_owner[change.owner]
        for key in change.state:
            if latest.get(key) is change:
                del latest[key]


class StepState:
    def __init__(self, store: Store, owner: str, uncommitted: UncommittedState) -> None:
        self._store = store
        self._owner = owner
        self._uncommitted = uncommitted.by_owner[owner]
        self.changes: dict[bytes, Entry | None] = {}

    def get(self, key: Key, kind: type[T]) -> T | None:
        value = self.raw(encode_key(key))
        return None if value is None else self._store.codec.decode(value, kind)

    def put(self, key: Key, value: object) -> None:
        self.changes[encode_key(key)] = Entry(*encode(value))

    def delete(self, key: Key) -> None:
        self.changes[encode_key(key)] = None

    def raw(self, key: bytes) -> bytes | None:
        if key in self.changes:
            entry = self.changes[key]
        elif change := self._uncommitted.get(key):
            entry = change.state[key]
        else:
            return self._store.state_value(self._owner, key)
        return entry.value if entry else None

    def scan(self, prefix: Key, kind: type[T], *, after: Key | None = None) -> Iterator[tuple[Key, T]]:
        head = encode_key(prefix)
        start = max(head or TIMER + b"\xff", b"" if after is None else encode_key(after) + b"\x00")
        for key, value in self._range(start, head + PAST_ANY_PART):
            yield decode_key(key), self._store.codec.decode(value, kind)

    def _range(self, start: bytes, end: bytes) -> Iterator[tuple[bytes, bytes]]:
        # Copied before the store is read: whatever commits meanwhile is then in one or the other.
        newer = {key: change.state[key] for key, change in self._uncommitted.copy().items() if start <= key < end}
        newer |= {key: entry for key, entry in self.changes.items() if start <= key < end}
        waiting = sorted(newer, reverse=True)
        for key, value in self._stored(start, end, _FIRST_PAGE):
            while waiting and waiting[-1] <= key:
                if entry := newer[(first := waiting.pop())]:
                    yield first, entry.value
            if key not in newer:
                yield key, value
        for key in reversed(waiting):
            if entry := newer[key]:
                yield key, entry.value

    def _stored(self, start: bytes, end: bytes, count: int) -> Iterator[tuple[bytes, bytes]]:
        while True:
            page = self._store.state_page(self._owner, start, end, count)
            yield from page
            if len(page) < count:
                return
            start, count = page[-1][0] + b"\x00", min(count * 4, _LARGEST_PAGE)
