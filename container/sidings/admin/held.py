"""Operations on held exchanges."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import sqlalchemy as sa
from msgspec.structs import replace

from sidings.admin.operations import Admin, exclusive_operation, operation
from sidings.admin.times import iso
from sidings.api import Address, Exchange, JournalEntry, Message, Selector
from sidings.bus.binding import UNWIRED
from sidings.bus.journal import journal_entry
from sidings.bus.registry import resolve
from sidings.deployment.node import Node
from sidings.deployment.refusals import WrongUsage
from sidings.store import tables
from sidings.store.changes import Change
from sidings.store.codec import encode

_column = tables.exchanges.c
_IS_HELD = _column.held_at.is_not(None)
_SHORTEST_PREFIX = 4
_PAGE = 16


class _Held:
    def __init__(self, node: Node, row: sa.Row[Any]) -> None:
        self.row = row
        self.exchange = node.store.exchange_or_husk(row.id, row.channel, row.body)

    @property
    def details(self) -> dict[str, Any]:
        return dict(json.loads(self.row.details or "{}"))

    def summary(self) -> dict[str, Any]:
        exchange, message = self.exchange, self.exchange.message
        return {
            "id": exchange.id,
            "reason": self.row.reason,
            "held_at": iso(self.row.held_at),
            "endpoint": self.row.place,
            "operation": exchange.operation,
            "origin": exchange.origin,
            "file": message.environment.get("File/Name") or next((each.name for each in message.attachments), None),
            "flow": exchange.flow,
            "attempts": self.row.attempts,
            "blocks_later": bool(self.row.blocks),
            "needs_confirmation": bool(self.row.needs_confirmation),
            "new_rows": self.details.get("new_rows"),
        }


def _positions(node: Node, *conditions: Any) -> list[int]:
    with node.store.database.reading() as connection:
        return sorted(connection.scalars(sa.select(_column.position).where(_IS_HELD, *conditions)))


def _pages(positions: list[int]) -> Iterator[sa.Select[Any]]:
    """Bodies may be large, so few are read at a time."""
    for start in range(0, len(positions), _PAGE):
        wanted = _column.position.in_(positions[start : start + _PAGE])
        yield sa.select(tables.exchanges).where(_IS_HELD, wanted).order_by(_column.position)


def _read(node: Node, positions: list[int]) -> Iterator[_Held]:
    for page in _pages(positions):
        with node.store.database.reading() as connection:
            rows = connection.execute(page).all()
        yield from (_Held(node, row) for row in rows)


def _matching(node: Node, where: str) -> Iterator[_Held]:
    try:
        selector = Selector(where)
    except ValueError as error:
        raise WrongUsage(f"--where: {error}") from None
    for held in _read(node, _positions(node)):
        fields = {name: value for name, value in held.summary().items() if value is not None}
        if selector.matches(held.exchange.message.properties | fields):
            yield held


def _named(node: Node, id: str) -> list[int]:
    """By its id, or by the start of it."""
    is_id = len(id) >= _SHORTEST_PREFIX and id.isascii() and id.isalnum()
    with node.store.database.reading() as connection:
        query = sa.select(_column.position, _column.id).where(_IS_HELD, _column.id.startswith(id))
        rows = connection.execute(query).all() if is_id else []
    if not rows:
        raise WrongUsage(f'No held exchange has the id "{id}". `sidings failed` lists them.')
    if len({row.id for row in rows}) > 1:
        raise WrongUsage(f'Several held exchanges have an id that begins "{id}". Give more of it.')
    return [row.position for row in rows]


def _chosen(node: Node, ids: list[str] | None, everything: bool, where: str) -> list[int]:
    if bool(ids) == bool(everything or where):
        raise WrongUsage("Give the ids of held exchanges, or else --all or --where.")
    if ids:
        return sorted({position for id in ids for position in _named(node, id)})
    return [held.row.position for held in _matching(node, where)] if where else _positions(node)


def _change_each(node: Node, positions: list[int], change: Callable[[sa.Connection, _Held], None]) -> None:
    # In several commits, so that the rest of the node goes on meanwhile.
    for start in range(0, len(positions), 16 * _PAGE):

        def run(connection: sa.Connection, start: int = start) -> None:
            for page in _pages(positions[start : start + 16 * _PAGE]):
                for row in connection.execute(page).all():
                    change(connection, _Held(node, row))

        node.bus.write(run, rewind=True)


def _note(node: Node, held: _Held, outcome: str, summary: str = "") -> None:
    now = node.clock.time()
    node.store.write([Change(journal=[journal_entry(now, held.exchange, "operator", outcome, summary)])], now)


@operation
def failed(admin: Admin, where: str = "", limit: int | None = None) -> Any:
    """The held exchanges, oldest first. `where` is a selector on these fields and on the message's properties."""
    return [held.summary() for held, _ in zip(_matching(admin.node, where), range(limit or 2**63), strict=False)]


@operation
def show(admin: Admin, id: str) -> Any:
    """One held exchange with its message."""
    for held in _read(admin.node, _named(admin.node, id)):
        return held.summary() | {"details": held.details, "message": admin.describe(held.exchange.message)}
    raise WrongUsage(f"{id} is no longer held.")


@operation
def retry(
    admin: Admin,
    ids: list[str] | None = None,
    all: bool = False,
    where: str = "",
    content: bytes | None = None,
    attachment: str | None = None,
    only_new: bool = False,
) -> Any:
    """Lets held exchanges go again. For one id, `content` or the upload `attachment` replaces what it carried.

    With `only_new`, a file that has grown loads only its new rows.
    """
    node = admin.node
    positions = _chosen(node, ids, all, where)
    corrects = content is not None or attachment is not None
    if corrects and len(ids or ()) != 1:
        raise WrongUsage("A correction is for one held exchange: give its id alone.")
    if only_new and (corrects or not ids):
        raise WrongUsage("To load only the new rows of a file, give its id, and no correction.")
    upload = admin.redeem(attachment) if attachment else None
    retried: list[str] = []
    skipped: list[dict[str, str]] = []

    def corrected(message: Message) -> Message:
        if upload and len(message.attachments) == 1:
            old = message.attachments[0]
            message = replace(message, attachments=(replace(upload, name=old.name, media_type=old.media_type),))
        elif upload:
            names = [each.name for each in message.attachments]
            if upload.name not in names:
                raise WrongUsage(
                    f"It has no attachment named {upload.name}. Its attachments: {', '.join(names) or 'none'}."
                )
            attachments = tuple(upload if each.name == upload.name else each for each in message.attachments)
            message = replace(message, attachments=attachments)
        return message if content is None else replace(message, content=content)

    def let_go(connection: sa.Connection, held: _Held) -> None:
        exchange = _rewired(node, held.exchange)
        if exchange is None:
            return skipped.append({"id": held.row.id, "why": "its output is still not wired"})
        if held.row.needs_confirmation and not ids:
            return skipped.append({"id": held.row.id, "why": "only a retry that names its id lets it through"})
        if only_new and not held.details.get("new_rows"):
            return skipped.append({"id": held.row.id, "why": "it is not held as a file that has grown"})
        if corrects:
            # What was confirmed is what was held, so a correction is judged afresh.
            exchange = replace(exchange, message=corrected(exchange.message), confirmed=False, only_new=False)
        elif held.row.needs_confirmation:
            exchange = replace(exchange, confirmed=not only_new, only_new=only_new)
        body, blobs = encode(exchange)
        holder = node.store.move_blobs(held.row.blob_holder, blobs)
        values = {"channel": exchange.target.channel, "body": body, "blob_holder": holder}
        afresh = {
            "held_at": None,
            "reason": None,
            "details": None,
            "blocks": False,
            "needs_confirmation": False,
            "attempts": 0,
            "crashes": 0,
        }
        connection.execute(sa.update(tables.exchanges).where(_column.position == held.row.position), values | afresh)
        _note(node, held, "retried", "with a correction" if corrects else "")
        return retried.append(exchange.id)

    _change_each(node, positions, let_go)
    return {"retried": retried, "skipped": skipped}


def _rewired(node: Node, exchange: Exchange) -> Exchange | None:
    if exchange.target.service != UNWIRED:
        return exchange
    name, _, key = exchange.target.endpoint.partition(" ")
    output = next((each.binding.output(name) for each in node.endpoints if each.binding.address.key == key), None)
    if output is None:
        return None
    return replace(
        exchange,
        target=output.address,
        operation=exchange.operation or output.operation,
        pattern=output.pattern or exchange.pattern,
        message=exchange.message.with_properties(dict(output.properties)),
    )


def discard_exchanges(node: Node, connection: sa.Connection, chosen: sa.ColumnElement[bool]) -> list[str]:
    """For exchanges that no lane has read."""
    deleting = sa.delete(tables.exchanges).where(chosen).returning(_column.id, _column.flow, _column.blob_holder)
    rows, now = connection.execute(deleting).all(), node.clock.time()
    node.store.release_blobs([row.blob_holder for row in rows])
    node.store.write(
        [Change(journal=[JournalEntry(now, row.flow, row.id, "", "operator", "discarded", "") for row in rows])], now
    )
    return [row.id for row in rows]


@operation
def discard(admin: Admin, ids: list[str] | None = None, all: bool = False, where: str = "") -> Any:
    """Deletes held exchanges for good. The journal records it."""
    node, discarded = admin.node, []

    def delete(connection: sa.Connection, held: _Held) -> None:
        discarded.extend(discard_exchanges(node, connection, _column.position == held.row.position))

    _change_each(node, _chosen(node, ids, all, where), delete)
    return {"discarded": discarded}


@exclusive_operation
def discard_waiting(admin: Admin, target: str) -> Any:
    """Deletes what waits for a service that nothing provides, here or over a link."""
    node = admin.node
    registry = node.bus.registry

    def is_orphan(address: Address) -> bool:
        return not (node.bus.lane_for(address) or resolve(address, registry.deployed, registry.connections))

    def delete(connection: sa.Connection) -> list[str]:
        addresses = map(Address.of_channel, node.store.channels())
        channels = [each.channel for each in addresses if str(each) == target and is_orphan(each)]
        if not channels:
            raise WrongUsage(f'Nothing waits in vain for "{target}". Use the name that `sidings status` gives.')
        return discard_exchanges(node, connection, _column.channel.in_(channels) & ~_IS_HELD)

    return {"discarded": node.bus.write(delete)}
