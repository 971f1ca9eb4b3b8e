"""Judges a file by the receipts of those before it: is it a repeat, out of order, or cut short?"""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, NamedTuple

import msgspec
import sqlalchemy as sa

from sidings.api import Rejected
from sidings_components.job.fingerprints import Fingerprint, RowHashes
from sidings_components.job.notes import Notes
from sidings_components.job.orders import Order
from sidings_kit.databases import receipts
from sidings_kit.databases.receipts import RECEIPTS, Issued, Receipt, key_of
from sidings_kit.records.faults import counted

RECENT = timedelta(days=35)
"""Long enough for a file that grows once a month."""
LEAST_SHARED_ROWS = 10

_DAY = timedelta(days=1)
_c = RECEIPTS.c
_OTHERS = sa.select(RECEIPTS).where(_c.id != sa.bindparam("id"))
_OF_FEED = _OTHERS.where(_c.feed_key == sa.bindparam("feed_key"), _c.rows_key.is_not(None)).order_by(_c.taken.desc())
_LATEST = _OF_FEED.limit(1)
_LATEST_OF_FOLDER = (
    _OTHERS.where(_c.folder == sa.bindparam("folder"), _c.target == sa.bindparam("target"), _c.rows_key.is_not(None))
    .order_by(_c.taken.desc())
    .limit(1)
)
_LAST_FEW = _OF_FEED.limit(20)
_IS_SAME = (_c.rows_key == sa.bindparam("rows_key")) | (_c.content_key == sa.bindparam("content_key"))
_RELATED = (
    _OTHERS.where(
        _IS_SAME
        | ((_c.start_key == sa.bindparam("start_key")) & (_c.received_utc > sa.bindparam("recently")))
        | ((_c.file_key == sa.bindparam("file_key")) & (_c.received_utc > sa.bindparam("yesterday"))),
        (_c.feed_key == sa.bindparam("feed_key")) | (_c.folder == sa.bindparam("folder")) | _c.feed_key.is_(None),
    )
    .order_by(sa.case((_IS_SAME, 0), else_=1), _c.taken.desc())
    .limit(100)
)
_decode = msgspec.json.Decoder(Fingerprint).decode


class Concern(NamedTuple):
    kind: Literal["same", "grown", "similar", "older", "cut"]
    cause: str
    """Continues a sentence that begins with the file's name. `{when}` stands for the time of the earlier load."""
    earlier: Issued | None = None
    new_rows: int | None = None


class Unconfirmed(Rejected):
    """The file may well be right, but only an operator can say so."""

    def __init__(self, order: Order, concerns: Sequence[Concern]) -> None:
        self.concern = first = concerns[0]
        loaded_at = first.earlier and first.earlier.received_utc.replace(tzinfo=UTC)
        cause = " ".join(f"{order.file.name} {each.cause}." for each in concerns)
        self.what = cause.replace("{when}", f" on {loaded_at:%Y-%m-%d at %H:%M} UTC" if loaded_at else "")
        self.what += " Nothing was loaded."
        repeat = {"kind": first.kind, "earlier": first.earlier and first.earlier.name}
        details: dict[str, Any] = {"repeat": repeat | {"loaded_at": loaded_at and loaded_at.isoformat()}}
        details |= {"cause": cause.replace("{when}", "")} | ({"new_rows": first.new_rows} if first.new_rows else {})
        remedy = self.remedy("retry it by its id", "retry it by its id with --only-new")
        super().__init__(f"{self.what} {remedy}", needs_confirmation=True, details=details)

    def remedy(self, confirm: str, only_new: str) -> str:
        match self.concern.kind:
            case "same":
                return f"To load it again, {confirm}."
            case "grown":
                return f"To load only the new rows, {only_new}. To load all, {confirm}."
            case "cut":
                return f"If it is whole, {confirm}. The setting allow-no-line-end turns this check off."
        return f"To load it all the same, {confirm}."


def duplicate_of(earlier: Issued, receipt: Receipt) -> Concern:
    what = "bytes" if earlier.sha256 == receipt.sha256 else "rows"
    cause = f"is a duplicate: the same {what} from {earlier.origin} were loaded as {earlier.name}{{when}}"
    return Concern("same", cause, earlier)


class History:
    """The earlier files of one order's origin in its table. A feed is all the files of one origin for one table."""

    def __init__(self, connection: sa.Connection, order: Order, receipt: Receipt) -> None:
        self._connection, self._order, self._receipt = connection, order, receipt
        self._now = order.now.astimezone(UTC).replace(tzinfo=None)
        self._taken = order.taken or int(order.now.timestamp() * 1e6)
        self._keys = {"id": receipt.id, "folder": order.folder or None, "content_key": receipt.content_key}
        self._keys |= {
            "feed_key": key_of(receipt.target, receipt.origin),
            "file_key": key_of(receipt.target, *order.identity),
        }

    def supersede(self) -> list[Issued]:
        """The receipts whose rows this file takes the place of."""
        return receipts.supersede(self._connection, self._receipt, self._keys)

    def concerns(self, hashes: RowHashes, rows: Fingerprint, replaced: Sequence[Issued] = ()) -> list[Concern]:
        """The gravest first. `replaced` are the receipts whose rows this file takes the place of."""
        mode = self._order.rules.mode
        if self._order.first_load:
            return self._concerns_of_replay(hashes, rows, replaced, self._order.first_load)
        latest = self._latest() if mode == "upsert" else replaced
        newer = [each for each in latest if self._is_newer(each)]
        found = [Concern("older", _OLDER.format(each.name), each) for each in newer[:1]]
        mended = [each for each, theirs in _with_fingerprints(replaced) if _may_mend(hashes, rows, each, theirs)]
        found += [Concern("similar", _CORRECTIONS.format(each.name), each) for each in mended]
        if not rows.loaded[1] or self._order.rules.allow_repeats:
            return found
        related = latest if mode == "upsert" else self._related(rows)
        if mode == "replace":
            related = [each for each in related if each in replaced or not self._is_namesake(each)] + [*replaced]
        if same := next((each for each in related if self._is_same(each, rows)), None):
            return [duplicate_of(same, self._receipt)]
        return found if mode in ("upsert", "replace") else self._overlaps(related, hashes, rows)[:1]

    def _concerns_of_replay(
        self, hashes: RowHashes, rows: Fingerprint, replaced: Sequence[Issued], first: Notes
    ) -> list[Concern]:
        """Its receipt is gone, so its rows may have been sent again since. Its later versions will follow it."""
        mode = self._order.rules.mode
        if mode == "upsert" or not rows.loaded[1] or self._order.rules.allow_repeats:
            return []
        # An operator has ruled on the files before it. MySQL keeps whole seconds.
        since = self._now.replace(microsecond=0) if first.was_confirmed else datetime.min
        related = [each for each in self._related(rows) if each.received_utc >= since]
        if mode == "replace":
            related = [each for each in related if each not in replaced and not self._is_namesake(each)]
        if same := next((each for each in related if self._is_same(each, rows)), None):
            return [duplicate_of(same, self._receipt)]
        return [] if mode == "replace" else self._overlaps(related, hashes, rows)[:1]

    def rows_loaded_before(self, hashes: RowHashes, rows: Fingerprint) -> int:
        """How many rows at the start an earlier file has brought."""
        return max(
            (each.rows for _, each in _with_fingerprints(self._related(rows)) if hashes.begin_with(each)), default=0
        )

    def usually_ends_a_line(self, rows: Fingerprint) -> bool:
        recent = [each for each in self._ask(_LAST_FEW) if each.received_utc > self._now - RECENT]
        alike = [each.has_line_end for _, each in _with_fingerprints(recent) if each.header == rows.header]
        return bool(alike) and all(alike)

    def namesake(self) -> Issued | None:
        """The last file of this name, if it came within a day."""
        return next(filter(self._came_today, self._ask(_RELATED, rows_key=None, start_key=None)), None)

    def entries(self, rows: Fingerprint, replaced: Sequence[Issued]) -> dict[str, Any]:
        """What this file's receipt must hold for later ones to be judged by it."""
        # A file that was let through out of order is the latest from now on.
        latest = self._latest() if self._order.rules.mode == "upsert" else replaced
        taken = max([self._taken, *(each.taken + 1 for each in latest if each.taken and not self._order.first_load)])
        entries = {"taken": taken} | {name: self._keys[name] for name in ("folder", "feed_key", "file_key")}
        if rows.loaded[1]:
            return entries | self._keys_of(rows) | {"fingerprint": msgspec.json.encode(rows).decode()}
        return entries

    def _latest(self) -> list[Issued]:
        """Two nodes that watch one folder give its files different origins."""
        of_folder = self._ask(_LATEST_OF_FOLDER, target=self._receipt.target) if self._order.folder else []
        return sorted([*self._ask(_LATEST), *of_folder], key=lambda each: each.taken or 0)[-1:]

    def _overlaps(self, related: Sequence[Issued], hashes: RowHashes, rows: Fingerprint) -> list[Concern]:
        grown, similar, covered = [], [], []
        for earlier, theirs in sorted(_with_fingerprints(related), key=lambda each: -each[1].rows):
            shared, part = rows.shared_with(theirs)
            if hashes.begin_with(theirs):
                cause = f"begins with all {counted(theirs.rows, 'row')} of {earlier.name}, which was loaded{{when}}"
                new_rows = rows.rows - theirs.rows
                grown.append(Concern("grown", f"{cause}, and has {new_rows:,} more", earlier, new_rows))
            elif part == 1 and theirs.first == rows.first and theirs.rows > rows.rows and self._was_overtaken(earlier):
                covered.append(Concern("similar", f"is the start of {earlier.name}, which was loaded{{when}}", earlier))
            elif self._came_today(earlier) and part > 0.5 and shared >= LEAST_SHARED_ROWS:
                cause = f"shares most of its rows with the {earlier.name} that was loaded{{when}}"
                similar.append(Concern("similar", cause, earlier))
        return covered if self._order.only_new and grown else [*covered, *grown, *similar]

    def _was_overtaken(self, by: Issued) -> bool:
        """Files of one origin are inserted side by side, so one that has grown may commit before its shorter self."""
        return self._order.only_new or (by.taken or 0) > self._taken

    def _is_newer(self, other: Issued) -> bool:
        return bool(self._order.taken) and (other.taken or 0) > self._taken

    def _is_namesake(self, other: Issued) -> bool:
        has_name = (other.origin, other.name) == (self._receipt.origin, self._receipt.name)
        return has_name or other.file_key == self._keys["file_key"]

    def _came_today(self, other: Issued) -> bool:
        return other.name == self._receipt.name and other.received_utc > self._now - _DAY

    def _is_same(self, other: Issued, rows: Fingerprint) -> bool:
        if other.fingerprint:
            theirs = _decode(other.fingerprint)
            # Where rows are added, it is no help that the rules now pass more of them.
            adds = self._order.rules.mode in (None, "insert")
            return theirs.loaded == rows.loaded or (adds and theirs.checked == rows.checked)
        # A receipt of format 1 knows only the bytes and the name.
        parts = self._order.rules.parts_of_name
        has_same_parts = all(each.pick(other.name) == each.pick(self._receipt.name) for each in parts)
        return other.sha256 == self._receipt.sha256 and has_same_parts and other.rows_written > 0

    def _related(self, rows: Fingerprint) -> list[Issued]:
        return self._ask(_RELATED, **self._keys_of(rows))

    def _keys_of(self, rows: Fingerprint) -> dict[str, str]:
        target = self._receipt.target
        return {
            "rows_key": key_of(target, *rows.loaded),
            "start_key": key_of(target, rows.columns, rows.first),
        }

    def _ask(self, query: sa.Select[Any], **keys: str | None) -> list[Issued]:
        times = {"recently": self._now - RECENT, "yesterday": self._now - _DAY}
        return receipts.select(self._connection, query, self._keys | times | keys)


_OLDER = "was taken before {}, which was loaded{{when}}, so it would overwrite newer values"
_CORRECTIONS = (
    "may be only the corrected rejects of {}, which was loaded{{when}}. It has none of the rows that loaded then, "
    "and would replace them all"
)


def _may_mend(hashes: RowHashes, rows: Fingerprint, earlier: Issued, theirs: Fingerprint) -> bool:
    """Whether these look like the rows that were rejected from that file. A tiny file may well be all new."""
    is_likely = earlier.rows_written >= LEAST_SHARED_ROWS or hashes.begin_with_reject_of(theirs)
    return is_likely and 0 < rows.rows <= earlier.rows_rejected and not rows.shared_with(theirs)[0]


def _with_fingerprints(found: Sequence[Issued]) -> list[tuple[Issued, Fingerprint]]:
    return [(each, _decode(each.fingerprint)) for each in found if each.fingerprint]
