"""Tells which of a span's rows have not been taken yet."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import groupby
from operator import itemgetter

from sidings.api import Rejected
from sidings_components.sql.polling.pages import PAGE_BYTES
from sidings_components.sql.polling.positions import Position, moment_of, shown
from sidings_components.sql.polling.spans import Taken

TIE_LIMIT = 100_000


@dataclass
class NewRows:
    """A page of them. A row is known by its position and its digest, which begins with a tag for the query."""

    taken: Taken
    query_tag: str
    most: int
    contents: list[bytes] = field(default_factory=list)
    reached: Position = ()
    rows_read: int = 0
    _size: int = 0

    @property
    def is_full(self) -> bool:
        return len(self.contents) >= self.most or self._size > PAGE_BYTES

    def pick(self, rows: Iterable[tuple[Position, bytes]]) -> None:
        """Adds what it picks to `taken`."""
        for position, tied in groupby(rows, itemgetter(0)):
            if known := self.taken.get(position):
                self._pick_beside(known, position, map(itemgetter(1), tied))
            else:
                for _, content in tied:
                    self.rows_read += 1
                    self._add(position, content)
                    if self.is_full:
                        break
            if self.is_full:
                return

    def _pick_beside(self, known: list[str], position: Position, tied: Iterable[bytes]) -> None:
        unmatched, strangers, size = Counter(known), [], self._size
        # A row may look different and be the same: after the query was edited, or if it is the only one with its id.
        current = [each for each in known if each.startswith(self.query_tag)]
        is_only_one = len(known) == 1 and moment_of(position) is None
        may_differ = 1 if is_only_one else len(known) - len(current)
        for content in tied:
            self.rows_read += 1
            if unmatched[digest := self._digest(content)]:
                unmatched[digest] -= 1
                may_differ -= is_only_one
                continue
            strangers.append(content)
            size += len(content)
            if len(strangers) > may_differ and (len(self.contents) + len(strangers) >= self.most or size > PAGE_BYTES):
                break
        if len(strangers) > may_differ:
            known[:] = current
            for content in strangers:
                self._add(position, content)

    def _add(self, position: Position, content: bytes) -> None:
        (digests := self.taken.setdefault(position, [])).append(self._digest(content))
        if len(digests) > TIE_LIMIT:
            raise Rejected(
                f"More than {TIE_LIMIT:,} rows have the cursor {shown(position)}. Add the id as a second cursor."
            )
        self.contents.append(content)
        self.reached = position
        self._size += len(content)

    def _digest(self, content: bytes) -> str:
        return self.query_tag + blake2b(content, digest_size=8).hexdigest()
