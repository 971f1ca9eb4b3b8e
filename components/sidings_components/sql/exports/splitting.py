"""Sorts rows out by the value in one column, on disk, so that the query may give them in any order."""

import pickle
from array import array
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, BinaryIO

from sidings.api import Rejected
from sidings_components.sql.exports.reading import Batch
from sidings_components.sql.results import text_of

VALUE_LIMIT = 10_000


class SplitRows:
    def __init__(self, spool: BinaryIO, column: str, place: int) -> None:
        """The spool must be this process's own file, since it is unpickled."""
        self._spool, self._column, self._place = spool, column, place
        self._offsets: dict[str, array[int]] = defaultdict(lambda: array("q"))

    @property
    def values(self) -> list[str]:
        """In the order in which they first came."""
        return list(self._offsets)

    def add(self, batch: Batch) -> None:
        by_value: dict[Any, list[tuple[Any, ...]]] = defaultdict(list)
        for row in batch:
            by_value[row[self._place]].append(tuple(row))
        if None in by_value:
            raise Rejected(f"A row has no {self._column} to split by. Leave such rows out, or use COALESCE.")
        for value, rows in by_value.items():
            self._offsets[text_of(value)].append(self._spool.tell())
            pickle.dump(rows, self._spool)
        if len(self._offsets) > VALUE_LIMIT:
            raise Rejected(f"{self._column} has more than {VALUE_LIMIT:,} values. Export a range of them at a time.")

    def batches_of(self, value: str) -> Iterator[Batch]:
        for offset in self._offsets[value]:
            self._spool.seek(offset)
            yield pickle.load(self._spool)
