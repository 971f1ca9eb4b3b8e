"""Operations on the files that endpoints keep: finding a value in them, and loading them again."""

import time
import zlib
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import islice
from pathlib import PurePosixPath
from typing import Annotated, Any, NamedTuple

import msgspec
import sqlalchemy as sa

from sidings.admin.files import BusinessDay
from sidings.admin.operations import Admin, open_to, operation
from sidings.admin.outcomes import OPERATOR, REPLAYED
from sidings.admin.roles import Role
from sidings.admin.times import iso
from sidings.api import FILE_NAME, JSON, Exchange, Message, Outage, Rejected, Replay, crash_point, derived_id, redact
from sidings.bus.binding import Binding
from sidings.bus.journal import journal_entry
from sidings.deployment.refusals import Refused, WrongUsage
from sidings.exchange.exchange import new_id
from sidings.node.node import Node
from sidings.store import tables
from sidings.store.changes import Change, Outgoing
from sidings.store.codec import storable
from sidings.store.kept_files import IS_MISSING, column

_ORDER_KEYS = "replay:"
_SEARCH_SECONDS = 1.0
_FILES_PER_SEARCH = 2000
_NOT_DEPLOYED = "The job that loaded it is not deployed."


class _Planned(NamedTuple):
    binding: Binding
    row: sa.Row[Any]
    replay: Replay


def _chosen(node: Node, day: str, origin: str, file: str) -> list[sa.ColumnElement[bool]]:
    """An origin covers its subfolders."""
    chosen, origin, file = [], storable(origin.rstrip("/")), storable(file)
    if day:
        wanted = BusinessDay(node, day)
        chosen += [column.taken_in >= wanted.start, column.taken_in < wanted.end]
    if origin:
        chosen += [(column.origin == origin) | (sa.func.substr(column.origin, 1, len(origin) + 1) == f"{origin}/")]
    return chosen + [column.name == file] * bool(file)


def _described(row: sa.Row[Any]) -> dict[str, Any]:
    return {"file": PurePosixPath(row.name).name, "origin": row.origin, "time": iso(row.taken_in), "flow": row.flow}


@operation
@open_to(Role.VIEWER)
def find(
    admin: Admin,
    text: Annotated[str, msgspec.Meta(max_length=1000)],
    day: str = "",
    origin: str = "",
    file: str = "",
    after: Annotated[int, msgspec.Meta(ge=0, lt=2**63 - 1)] = 0,
    limit: Annotated[int, msgspec.Meta(ge=1, le=100_000)] = 1000,
) -> Any:
    """Searches kept files for about a second. While files are `left`, ask again with the `after` that it gives."""
    if not text.strip() or len(text.splitlines()) > 1:
        raise WrongUsage("Give the text to find, on one line.")
    node, kept = admin.node, admin.node.store.kept_files
    chosen, keepers = [*_chosen(node, day, origin, file), column.position > after], node.keepers()
    matches: list[dict[str, Any]] = []
    unsearched, searched, end = [], 0, time.monotonic() + _SEARCH_SECONDS
    for row in kept.rows(*chosen, most=_FILES_PER_SEARCH):
        try:
            if row.owner not in keepers:
                raise Rejected(_NOT_DEPLOYED)
            found = keepers[row.owner].find(kept.file(row, node.home.path), text.strip())
            for each in islice(found, limit + 1 - len(matches)):
                matches.append(_described(row) | each._asdict() | {"text": storable(redact(each.text))})
        except (Rejected, OSError, EOFError, zlib.error) as error:
            unsearched.append(_described(row) | {"why": redact(str(error))})
        searched, after = searched + 1, row.position
        if len(matches) > limit or time.monotonic() > end:
            break
    return {
        "matches": matches[:limit],
        "has_more": len(matches) > limit,
        "unsearched": unsearched,
        "searched": searched,
        "left": kept.count(*chosen, column.position > after),
        "after": after,
    }


@operation
@open_to(Role.OPERATOR)
def replay(
    admin: Admin, day: str = "", origin: str = "", file: str = "", missing: bool = False, dry_run: bool = False
) -> Any:
    """Has kept files loaded again, and returns those `files` in order. If any is `refused`, none is."""
    node, kept, keepers = admin.node, admin.node.store.kept_files, admin.node.keepers()
    if not (chosen := _chosen(node, day, origin, file)) and not missing:
        raise WrongUsage("Say what to replay: a day, an origin, a file, or those that are missing.")
    for owner, keeper in keepers.items() if missing else ():
        node.receipt_checks.check(owner, keeper, *chosen)
    rows = kept.rows(*chosen, *[IS_MISSING] * missing)
    if not rows and not missing:
        raise Refused(f"No such file is kept. {_what_is_kept(node)}")
    planned = list(_plan(node, rows))
    refused = [_described(row) | {"why": _NOT_DEPLOYED} for row in rows if row.owner not in keepers]
    refused += [_listed(each) for each in planned if each.replay.is_refused]
    if planned and not (refused or dry_run):
        if node.bus.intake_closed:
            raise Outage(node.bus.intake_closed)
        with crash_point("the commit of a replay"):
            node.bus.commit([_change(admin, each) for each in planned])
    files = [_listed(each) for each in planned if each.replay.why and not each.replay.is_refused]
    return {"files": files, "refused": refused, "started": bool(planned) and not (refused or dry_run)}


@operation
@open_to(Role.VIEWER)
def replays(admin: Admin) -> Any:
    """How many steps of replays are `waiting`, `held`, or `blocked` behind a held one, and what `stalls` them."""
    node, exchanges = admin.node, tables.exchanges.c
    blocking = sa.func.max(sa.case((exchanges.blocks, 1), else_=0))
    counting = sa.select(exchanges.order_key, sa.func.count(), sa.func.count(exchanges.held_at), blocking)
    with node.store.database.connect() as connection:
        groups = connection.execute(
            counting.where(exchanges.order_key.startswith(_ORDER_KEYS)).group_by(exchanges.order_key)
        ).all()
    jobs = [each for each in _keeping(node) if any(key.startswith(_keys_of(each)) for key, *_ in groups)]
    return {
        "waiting": sum(count - held for _, count, held, blocks in groups if not blocks),
        "blocked": sum(count - held for _, count, held, blocks in groups if blocks),
        "held": sum(held for _, _, held, _ in groups),
        "stalls": [stall for each in jobs if (stall := _stall(node, each))] if jobs or not groups else [_NOT_DEPLOYED],
    }


def _stall(node: Node, binding: Binding) -> str:
    lane = node.bus.lane(binding.address.key)
    if lane is None or node.bus.is_paused(binding.address.key):
        return f"{binding.name} is paused or shut down."
    return f"{binding.name} is down: {lane.down.reason}" if lane.down else ""


def _keeping(node: Node) -> list[Binding]:
    return [each.binding for each in node.endpoints if each.binding.endpoint.keeper]


def _keys_of(binding: Binding) -> str:
    return f"{_ORDER_KEYS}{derived_id(binding.address.key)}:"


def _plan(node: Node, rows: Sequence[sa.Row[Any]]) -> Iterator[_Planned]:
    kept = node.store.kept_files
    for binding in _keeping(node):
        keeper = binding.endpoint.keeper
        own = [kept.file(row, node.home.path) for row in rows if row.owner == binding.address.key]
        if keeper and own:
            replays = keeper.plan(own)
            by_id = {row.id: row for row in kept.rows(column.owner == binding.address.key)}
            yield from (_Planned(binding, by_id[each.file.id], each) for each in replays)


def _listed(planned: _Planned) -> dict[str, Any]:
    return _described(planned.row) | {"endpoint": planned.binding.name, "why": redact(planned.replay.why)}


def _change(admin: Admin, planned: _Planned) -> Change:
    """It joins the file's own flow, so that `files` and `trace` tell of it."""
    binding, row, replay = planned
    exchange = Exchange(
        new_id(),
        binding.own_address,
        Message(msgspec.json.encode(replay.arguments), JSON, environment={FILE_NAME: _described(row)["file"]}),
        flow=row.flow,
        origin=row.origin,
        order_key=_keys_of(binding) + derived_id(replay.group),
        strict=replay.strict,
        is_replay=True,
    )
    entry = admin.audit_entry(f"{row.name} from {row.origin}", replay.why, row.flow, exchange.id)
    step = journal_entry(entry.time, exchange, OPERATOR, REPLAYED, replay.why)
    return Change(sends=[Outgoing.of(exchange)], journal=[step], audit=(entry,) if replay.why else ())


def _what_is_kept(node: Node) -> str:
    with node.store.database.connect() as connection:
        first, last = connection.execute(sa.select(sa.func.min(column.taken_in), sa.func.max(column.taken_in))).one()
    if first is None:
        return "This node keeps none: only the node whose job loaded a file keeps it."
    first, last = (f"{datetime.fromtimestamp(each):%Y-%m-%d %H:%M}" for each in (first, last))
    return f"Those that are were taken in from {first} to {last}. A day is as in `sidings files`."
