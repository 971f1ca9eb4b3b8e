"""What is remembered of a file's rows, so that a repeat is known however it was saved.

A fingerprint is kept in a receipt, so its fields and the way in which a row is hashed are a stored format.
"""

from __future__ import annotations

import struct
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from tempfile import SpooledTemporaryFile

import msgspec
from xxhash import xxh3_64_intdigest, xxh32_intdigest

from sidings_kit.records.batches import Batch, ListBatch
from sidings_kit.records.values.columns import ColumnReader
from sidings_kit.records.values.numbers import Number

SAMPLE_SIZE = 128
_ALL_HASHES = 2**64
_HASH_BYTES = 8
_IN_MEMORY_BYTES = 2**20
_STRETCH_BYTES = 2**16


class Fingerprint(msgspec.Struct, frozen=True):
    columns: str
    """A hash of the columns' names, and of the parts of the file's name that fill columns."""
    rows: int
    total: int
    """The sum of the rows' hashes, which is the same in any order."""
    first: int
    sample: bytes
    """The smallest hashes. Two files that share rows share these too."""
    header: str = ""
    """A hash of the header's names."""
    has_line_end: bool = True
    rejected_rows: int = 0
    """Of `rows`, those that a reject rule took out. They are not in the sample."""
    rejected_total: int = 0
    first_rejected: tuple[int, ...] = ()
    """The `cell_hashes` of the first row that was rejected, for whatever reason."""

    @property
    def checked(self) -> tuple[str, int, int]:
        """The same for files of the same rows."""
        return self.columns, self.rows, self.total

    @property
    def loaded(self) -> tuple[str, int, int]:
        """The same for files of which the same rows passed the rules."""
        return self.columns, self.rows - self.rejected_rows, (self.total - self.rejected_total) % _ALL_HASHES

    def shared_with(self, other: Fingerprint) -> tuple[float, float]:
        """An estimate of how many rows both have, and of what part that is of the shorter file."""
        ours, theirs = self._hashes(), other._hashes()
        # Above the end of a full sample, nothing is known of that file.
        end = min([each[-1] for each in (ours, theirs) if len(each) == SAMPLE_SIZE], default=_ALL_HASHES)
        known = [{each for each in hashes if each <= end} for hashes in (ours, theirs)]
        if self.columns != other.columns or not (shared := len(known[0] & known[1])):
            return 0, 0
        part = shared / min(map(len, known))
        return (shared if end == _ALL_HASHES else part * min(self.loaded[1], other.loaded[1])), part

    def _hashes(self) -> Sequence[int]:
        return struct.unpack(f">{len(self.sample) // _HASH_BYTES}Q", self.sample)


class RowHashes:
    """Hashes the rows of one pass. A large file's hashes go to a temporary file, so that memory stays flat."""

    def __init__(
        self, columns: Sequence[ColumnReader], parts_of_name: Sequence[tuple[str, str | None]], with_lines: bool = False
    ) -> None:
        """`columns` are the first of each batch: those that the file has. `with_lines`, its last is the line."""
        self._order = sorted(range(len(columns)), key=lambda index: columns[index].name)
        self._numbers = {index for index, each in enumerate(columns) if isinstance(each.kind, Number)}
        self._columns = short_hash([sorted(each.name for each in columns), sorted(parts_of_name)])
        self._all = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        self._lines = SpooledTemporaryFile(_IN_MEMORY_BYTES) if with_lines else None  # noqa: SIM115
        self._rejected_rows = self._rejected_total = 0
        self._first_cells: Sequence[str] = ()
        self._smallest: list[int] = []
        self._total = self._first = self.count = 0

    def add(self, batch: Batch) -> None:
        if not batch:
            return
        *rows, _ = batch.comparable(self._order, self._numbers).split(b"\n")
        hashes = list(map(xxh3_64_intdigest, rows))
        if not self.count:
            self._first = hashes[0]
            self._first_cells = batch.sources[0].cells if isinstance(batch, ListBatch) else ()
        self.count += len(hashes)
        self._total += sum(hashes)
        self._all.write(array("Q", hashes))
        self._sample(hashes)
        if self._lines:
            self._lines.write(array("q", _lines_of(batch)))

    def take_out(self, rejected: Sequence[int]) -> None:
        """After a pass `with_lines`: the rows on these lines, which ascend and may repeat, are not loaded."""
        assert self._lines
        self._smallest = []
        self._all.seek(0)
        self._lines.seek(0)
        while lines := array("q", self._lines.read(_STRETCH_BYTES)):
            hashes = array("Q", self._all.read(_STRETCH_BYTES))
            here = set(rejected[bisect_left(rejected, lines[0]) : bisect_right(rejected, lines[-1])])
            self._rejected_rows += len(here)
            self._rejected_total += sum(hashes.pop(bisect_left(lines, each)) for each in sorted(here, reverse=True))
            self._sample(hashes)

    def _sample(self, hashes: Sequence[int]) -> None:
        end = self._smallest[-1] if len(self._smallest) == SAMPLE_SIZE else _ALL_HASHES
        self._smallest = sorted({*self._smallest, *[each for each in hashes if each < end]})[:SAMPLE_SIZE]

    def fingerprint(self, header: Sequence[str], has_line_end: bool, first_rejected: Sequence[str] = ()) -> Fingerprint:
        sample = struct.pack(f">{len(self._smallest)}Q", *self._smallest)
        total = self._total % _ALL_HASHES
        rejected = self._rejected_rows, self._rejected_total % _ALL_HASHES, cell_hashes(first_rejected)
        return Fingerprint(
            self._columns, self.count, total, self._first, sample, short_hash(header), has_line_end, *rejected
        )

    def begin_with(self, other: Fingerprint) -> bool:
        """Whether the first of these rows are all the rows of that file, and more follow. After the pass."""
        if other.columns != self._columns or other.first != self._first or other.rows >= self.count:
            return False
        self._all.seek(0)
        total, left = 0, other.rows * _HASH_BYTES
        while left:
            total += sum(array("Q", part := self._all.read(min(left, _IN_MEMORY_BYTES))))
            left -= len(part)
        return total % _ALL_HASHES == other.total

    def begin_with_reject_of(self, other: Fingerprint) -> bool:
        """Whether the first of these rows is the first that was rejected from that file, but for one cell."""
        pairs = zip_longest(cell_hashes(self._first_cells), other.first_rejected)
        return sum(ours != theirs for ours, theirs in pairs) <= 1

    def close(self) -> None:
        self._all.close()
        if self._lines:
            self._lines.close()


def _lines_of(batch: Batch) -> Iterable[int]:
    first, last = (int(batch.part(at, at + 1).values(-1)[0]) for at in (0, len(batch) - 1))
    return range(first, last + 1) if last - first + 1 == len(batch) else map(int, batch.values(-1))


def cell_hashes(cells: Sequence[str]) -> tuple[int, ...]:
    return tuple(xxh32_intdigest(each.encode(errors="replace")) for each in cells[:SAMPLE_SIZE])


def short_hash(value: object) -> str:
    return f"{xxh3_64_intdigest(msgspec.json.encode(value)):016x}"
