"""Operations on held exchanges."""

import codecs
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import sqlalchemy as sa
from msgspec.structs import replace

from sidings.admin.corrections import changed_parts, corrected
from sidings.admin.operations import Admin, exclusive_operation, open_to, operation
from sidings.admin.outcomes import OPERATOR, batches
from sidings.admin.roles import Role
from sidings.admin.times import iso
from sidings.api import Address, Exchange, JournalEntry, Selector
from sidings.bus.binding import UNWIRED
from sidings.bus.journal import REASON_LIMIT, fit_to_show, journal_entry
from sidings.bus.registry import resolve
from sidings.deployment.refusals import Refused, WrongUsage
from sidings.node.node import Node
from sidings.store import tables
from sidings.store.changes import Change
from sidings.store.codec import encode
from sidings.store.search import short_cause

_column = tables.exchanges.c
_IS_HELD = _column.held_at.is_not(None)
_SHORTEST_PREFIX = 4
_PAGE = 16
_CHANGED = "it has changed since you saw it"
_GONE = "it is no longer held"


class Held:
    def __init__(self, node: Node, row: sa.Row[Any]) -> None:
        self.row = row
        self.exchange = node.store.exchange_or_placeholder(row.body, row.id, row.channel)

    @property
    def details(self) -> dict[str, Any]:
        return dict(json.loads(self.row.details or "{}"))

    @property
    def encoding(self) -> str:
        """In which its file was read, as far as is known."""
        try:
            return codecs.lookup(str(self.details.get("encoding"))).name
        except LookupError:
            return "utf-8"

    @property
    def file(self) -> str | None:
        message = self.exchange.message
        return message.file_name or next((each.name for each in message.attachments), None)

    def summary(self) -> dict[str, Any]:
        exchange = self.exchange
        return {
            "id": exchange.id,
            "version": self.row.version,
            "reason": self.row.reason,
            "cause": short_cause(self.row.reason, self.row.details),
            "held_at": iso(self.row.held_at),
            "endpoint": self.row.place,
            "operation": exchange.operation,
            "origin": exchange.origin,
            "file": self.file,
            "flow": exchange.flow,
            "attempts": self.row.attempts,
            "blocks_later": bool(self.row.blocks),
            "needs_confirmation": bool(self.row.needs_confirmation),
            "new_rows": self.details.get("new_rows"),
        }


def _positions(node: Node, *conditions: Any) -> list[int]:
    with node.store.database.connect() as connection:
        return sorted(connection.scalars(sa.select(_column.position).where(_IS_HELD, *conditions)))


def _pages(positions: Sequence[int]) -> Iterator[sa.Select[Any]]:
    """Bodies may be large, so few are read at a time."""
    for page in batches(positions, _PAGE):
        yield sa.select(tables.exchanges).where(_IS_HELD, _column.position.in_(page)).order_by(_column.position)


def read_held(node: Node, positions: list[int]) -> Iterator[Held]:
    for page in _pages(positions):
        with node.store.database.connect() as connection:
            rows = connection.execute(page).all()
        yield from (Held(node, row) for row in rows)


def _matching(node: Node, where: str) -> Iterator[Held]:
    try:
        selector = Selector(where)
    except ValueError as error:
        raise WrongUsage(f"--where: {error}") from None
    for held in read_held(node, _positions(node)):
        fields = {name: value for name, value in held.summary().items() if value is not None}
        if selector.matches(held.exchange.message.properties | fields):
            yield held


def _named(node: Node, id: str) -> list[int]:
    """By its id, or by the start of it."""
    is_id = len(id) >= _SHORTEST_PREFIX and id.isascii() and id.isalnum()
    with node.store.database.connect() as connection:
        query = sa.select(_column.position, _column.id).where(_IS_HELD, _column.id.startswith(id))
        rows = connection.execute(query).all() if is_id else []
    if not rows:
        raise WrongUsage(f'No held exchange has the id "{id}". `sidings failed` lists them.')
    if len({row.id for row in rows}) > 1:
        raise WrongUsage(f'Several held exchanges have an id that begins "{id}". Give more of it.')
    return [row.position for row in rows]


class _Choice:
    """The held exchanges that an operation is for. `versions` leaves out each that is not as the operator saw it."""

    def __init__(
        self, node: Node, ids: list[str] | None, everything: bool, where: str, versions: dict[str, int] | None
    ) -> None:
        self._node, self._versions = node, versions
        self.skipped: list[dict[str, str]] = []
        if versions is not None:
            if everything or where or (ids and set(ids) != set(versions)):
                raise WrongUsage("Give versions alone, or with the same ids in full.")
            found = (_positions(node, _column.id.in_(batch)) for batch in batches(list(versions)))
            self.positions = sorted(position for batch in found for position in batch)
        elif bool(ids) == bool(everything or where):
            raise WrongUsage("Give the ids of held exchanges, or else --all or --where.")
        elif ids:
            self.positions = sorted({position for id in ids for position in _named(node, id)})
        else:
            self.positions = [held.row.position for held in _matching(node, where)] if where else _positions(node)

    def skip(self, id: str, why: str) -> None:
        self.skipped.append({"id": id, "why": why})

    def change_each(self, change: Callable[[sa.Connection, Held], None]) -> None:
        unmet = dict.fromkeys(self._versions or ())
        # In several commits, so that the rest of the node goes on meanwhile.
        for batch in batches(self.positions, 16 * _PAGE):

            def run(connection: sa.Connection, batch: Sequence[int] = batch) -> None:
                # Locked, so that another node cannot change a row between the check and the change.
                for row in (row for page in _pages(batch) for row in connection.execute(page.with_for_update()).all()):
                    unmet.pop(row.id, None)
                    if self._versions and self._versions[row.id] != row.version:
                        self.skip(row.id, _CHANGED)
                    else:
                        change(connection, Held(self._node, row))

            self._node.bus.write(run, rewind=True)
        for id in unmet:
            self.skip(id, _GONE)


def _note(admin: Admin, held: Held, outcome: str, summary: str = "") -> None:
    """In the journal and the audit trail."""
    exchange, summary = held.exchange, fit_to_show(summary, REASON_LIMIT)
    detail = f"{outcome}, {summary}" if summary and outcome == "let through" else f"{outcome} {summary}".strip()
    entry = admin.audit_entry(_about(held.file, exchange.origin, exchange.id), detail, exchange.flow, exchange.id)
    step = journal_entry(entry.time, exchange, OPERATOR, outcome)._replace(summary=summary)
    admin.node.store.write([Change(journal=[step], audit=(entry,))], entry.time)


def _about(file: str | None, origin: str | None, id: str) -> str:
    return f"{file or id} from {origin}" if origin else file or id


@operation
@open_to(Role.VIEWER)
def failed(admin: Admin, where: str = "", limit: int | None = None) -> Any:
    """The held exchanges, oldest first. `where` is a selector on these fields and on the message's properties."""
    return [held.summary() for held, _ in zip(_matching(admin.node, where), range(limit or 2**63), strict=False)]


@operation
@open_to(Role.VIEWER)
def show(admin: Admin, id: str) -> Any:
    """One held exchange with its message."""
    for held in read_held(admin.node, _named(admin.node, id)):
        return held.summary() | {"details": held.details, "message": admin.describe(held.exchange.message)}
    raise WrongUsage(f"{id} is no longer held.")


@operation
@open_to(Role.OPERATOR)
def compare(admin: Admin, id: str, version: int, content: bytes | None = None, attachment: str | None = None) -> Any:
    """The `parts` that a correction would change, and a new token for the `attachment`. It changes nothing."""
    node, upload = admin.node, admin.redeem(attachment) if attachment else None
    held = next(read_held(node, _positions(node, _column.id == id)), None)
    if held is None or held.row.version != version:
        raise Refused(f"Nothing was sent: {_CHANGED if held else _GONE}.")
    old = held.exchange.message
    parts = changed_parts(old, corrected(old, content, upload), held.encoding)
    return {"parts": list(parts), "attachment": upload and admin.lend(upload)}


@operation
@open_to(Role.OPERATOR)
def retry(
    admin: Admin,
    ids: list[str] | None = None,
    all: bool = False,
    where: str = "",
    versions: dict[str, int] | None = None,
    content: bytes | None = None,
    attachment: str | None = None,
    replaced_by: str = "",
    only_new: bool = False,
) -> Any:
    """Lets held exchanges go again. For one id, `content` or the upload `attachment` replaces what it carried.

    `replaced_by` tells the journal that this is another file, and which. With `only_new`, a file that has grown loads
    only its new rows.
    """
    node = admin.node
    choice = _Choice(node, ids, all, where, versions)
    corrects = content is not None or attachment is not None
    if corrects and len(ids or ()) != 1:
        raise WrongUsage("A correction is for one held exchange: give its id alone.")
    if only_new and (corrects or not ids):
        raise WrongUsage("To load only the new rows of a file, give its id, and no correction.")
    upload = admin.redeem(attachment) if attachment else None
    # Large files take a while to compare, so that is done before the commit.
    changes: dict[tuple[int, int], list[str]] = {}
    for held in read_held(node, choice.positions if corrects else []):
        old = held.exchange.message
        parts = changed_parts(old, corrected(old, content, upload), held.encoding)
        changes[held.row.position, held.row.version] = list(map(str, parts))
    retried: list[str] = []

    def let_go(connection: sa.Connection, held: Held) -> None:
        row, exchange = held.row, _rewired(node, held.exchange)
        if exchange is None:
            return choice.skip(row.id, "its output is still not wired")
        if row.needs_confirmation and not ids:
            return choice.skip(row.id, "only a retry that names its id lets it through")
        if only_new and not held.details.get("new_rows"):
            return choice.skip(row.id, "it is not held as a file that has grown")
        outcome, summary = "retried", ""
        if corrects:
            if (row.position, row.version) not in changes:
                return choice.skip(row.id, _CHANGED)
            # What was confirmed is what was held, so a correction is judged afresh.
            message = corrected(exchange.message, content, upload)
            exchange = replace(exchange, message=message, confirmed=False, only_new=False)
            outcome, how = ("replaced", f"by {replaced_by}") if replaced_by else ("retried", "with a correction")
            summary = "\n".join([how, *changes[row.position, row.version]])
        elif row.needs_confirmation:
            exchange = replace(exchange, confirmed=not only_new, only_new=only_new)
            outcome, summary = "let through", "only its new rows" if only_new else "all of it"
        _store_afresh(node, connection, row, exchange)
        _note(admin, held, outcome, summary)
        return retried.append(exchange.id)

    choice.change_each(let_go)
    return {"retried": retried, "skipped": choice.skipped}


def _store_afresh(node: Node, connection: sa.Connection, row: sa.Row[Any], exchange: Exchange) -> None:
    body, blobs = encode(exchange)
    holder = node.store.move_blobs(row.blob_holder, blobs)
    values = {"channel": exchange.target.channel, "body": body, "blob_holder": holder, "version": row.version + 1}
    values |= dict.fromkeys(("held_at", "reason", "details", "search_text"))
    values |= {"blocks": False, "needs_confirmation": False, "attempts": 0, "crashes": 0}
    connection.execute(sa.update(tables.exchanges).where(_column.position == row.position), values)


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


def discard_waiting_exchanges(admin: Admin, connection: sa.Connection, chosen: sa.ColumnElement[bool]) -> list[str]:
    """For exchanges that no lane has read. There may be many, so their bodies are not read."""
    deleting = sa.delete(tables.exchanges).where(chosen).returning(_column.id, _column.flow, _column.blob_holder)
    rows, journal = connection.execute(deleting).all(), tables.journal.c
    named = sa.select(*journal["flow", "subject", "origin"]).where(journal.subject.is_not(None))
    found = (connection.execute(named.where(journal.flow.in_(each))) for each in batches([row.flow for row in rows]))
    files = {flow: (name, origin) for each in found for flow, name, origin in each}
    audit = tuple(
        admin.audit_entry(_about(*files.get(flow, (None, None)), id), "discarded", flow, id) for id, flow, _ in rows
    )
    steps = [JournalEntry(each.time, each.flow, each.exchange, "", OPERATOR, "discarded", "") for each in audit]
    admin.node.store.blobs.release([row.blob_holder for row in rows])
    admin.node.store.write([Change(journal=steps, audit=audit)], admin.node.clock.time())
    return [row.id for row in rows]


@operation
@open_to(Role.OPERATOR)
def discard(
    admin: Admin,
    ids: list[str] | None = None,
    all: bool = False,
    where: str = "",
    versions: dict[str, int] | None = None,
) -> Any:
    """Deletes held exchanges for good. The journal and the audit trail record it."""
    node, discarded = admin.node, []
    choice = _Choice(node, ids, all, where, versions)

    def delete(connection: sa.Connection, held: Held) -> None:
        connection.execute(sa.delete(tables.exchanges).where(_column.position == held.row.position))
        node.store.blobs.release([held.row.blob_holder])
        _note(admin, held, "discarded")
        discarded.append(held.row.id)

    choice.change_each(delete)
    return {"discarded": discarded, "skipped": choice.skipped}


@exclusive_operation
@open_to(Role.OPERATOR)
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
        return discard_waiting_exchanges(admin, connection, _column.channel.in_(channels) & ~_IS_HELD)

    return {"discarded": node.bus.write(delete)}
