"""Operations that put messages on the bus, and take them off its embedded queues."""

from typing import Any

import msgspec
import sqlalchemy as sa

from sidings.admin.deploying import find_endpoint, spellings
from sidings.admin.operations import Admin, Payload, open_to, operation
from sidings.admin.roles import Role
from sidings.api import JSON, Address, Exchange, Fault, Message, Offer, Outage, Output, Pattern, local_name, suggestion
from sidings.bus import intake
from sidings.bus.binding import Binding
from sidings.bus.calls import PendingCall
from sidings.bus.journal import journal_entry
from sidings.deployment.life_cycle import State
from sidings.deployment.refusals import Refused, WrongUsage
from sidings.node.node import Node
from sidings.store import tables
from sidings.store.changes import Change

_ADMINISTER_SECONDS = 60
# The components' operations on which the console and `status` rely. All others are for admins.
_ROLES = {"groups": Role.VIEWER, "backlog": Role.VIEWER, "close_group": Role.OPERATOR}


def find_service(node: Node, name: str) -> Address:
    """Among what is provided here, and then among what is consumed here, which another site may provide."""
    provided = [*node.bus.registry.deployed, *node.bus.registry.active.values()]
    consumed = [output.address for each in node.endpoints for output in each.binding.outputs]
    for known in (provided, consumed):
        found = {
            each if name in (str(each), each.key) else Address(each.service) if each.service else each
            for each in known
            if name in spellings(each)
        } or {
            Address(interface=each.interface) for each in known if name in (each.interface, local_name(each.interface))
        }
        if len({each.service or each.interface for each in found}) > 1:
            choices = sorted({each.service or each.interface for each in found})
            raise WrongUsage(f'"{name}" could be any of: {", ".join(choices)}.')
        if found and name:
            return min(found)
    if name.startswith("{") and "|" not in name:
        return Address(name)
    hint = suggestion(name, [local_name(each.service) for each in provided]) or " `sidings endpoints` lists them."
    raise WrongUsage(f'There is no service "{name}".{hint}')


def _accept(admin: Admin, target: Address, messages: list[Message], operation: str = "") -> list[str | None]:
    node = admin.node
    if node.bus.intake_closed:
        raise Outage(node.bus.intake_closed)
    offers = [
        Offer("", each, operation, subject=next((file.name for file in each.attachments), "")) for each in messages
    ]
    addressed = [(offer, Output("", target)) for offer in offers]
    return intake.accept(node.bus, "operator", node.name, addressed, audit=admin.audit_entry(str(target), operation))


@operation
def send(
    admin: Admin,
    service: str,
    message: Payload,
    operation: str = "",
    pattern: Pattern = Pattern.IN_ONLY,
    timeout: float = 30,
) -> Any:
    """Stores a one-way message, or calls a service. Returns `id`, and `reply` or `fault` if there is one."""
    node = admin.node
    target, request, operation = find_service(node, service), admin.message_from(message), local_name(operation)
    if pattern is Pattern.IN_ONLY:
        return {"id": _accept(admin, target, [request], operation)[0]}
    exchange = intake.first_call(request, operation, pattern, Output("", target), node.name)
    # What a call changes may be outside the store, so its entry is committed first.
    node.bus.commit([Change(audit=(admin.audit_entry(str(target), operation, exchange.flow, exchange.id),))])
    try:
        reply = node.bus.call(PendingCall(exchange, min(timeout, 86400))).result()
    except Fault as fault:
        return {"id": exchange.id, "fault": admin.describe(fault.message)}
    return {"id": exchange.id, "reply": reply and admin.describe(reply)}


@operation
def queue_put(admin: Admin, name: str, messages: list[Payload]) -> Any:
    """Puts messages on an embedded queue, in one commit, and returns their ids."""
    if not name.isprintable() or not 0 < len(name) <= 255:
        raise WrongUsage("A queue's name has 1 to 255 printable characters.")
    return _accept(admin, Address.of_queue(name), [admin.message_from(each) for each in messages])


@operation
def queue_get(admin: Admin, name: str, count: int = 1, keep: bool = False, ids: list[str] | None = None) -> Any:
    """Takes the first messages off an embedded queue that no unit reads. With `keep`, they stay there.

    To lose none, read with `keep`, and then take those `ids`.
    """
    node, queue, column = admin.node, Address.of_queue(name), tables.exchanges.c
    if not keep and (reader := node.bus.binding_for(queue)):
        raise Refused(f"{reader.name} reads the queue {name}. Stop it first, or leave the messages there.")

    def take(connection: sa.Connection) -> list[Exchange]:
        first = sa.select(tables.exchanges).where(column.channel == queue.channel, column.held_at.is_(None))
        rows = connection.execute(first.order_by(column.position).limit(max(min(count, 10_000), 0))).all()
        rows = [row for row in rows if ids is None or row.id in ids]
        exchanges = [node.store.exchange_or_placeholder(row.body, row.id, row.channel) for row in rows]
        if not keep:
            connection.execute(sa.delete(tables.exchanges).where(column.position.in_([row.position for row in rows])))
            node.store.blobs.release([row.blob_holder for row in rows])
            for each in exchanges:
                entry = admin.audit_entry(str(queue), "taken", each.flow, each.id)
                step = journal_entry(entry.time, each, "operator", "taken")
                node.store.write([Change(journal=[step], audit=(entry,))], entry.time)
        return exchanges

    return [
        {"id": each.id, "operation": each.operation} | admin.describe(each.message) for each in node.bus.write(take)
    ]


@operation
@open_to(Role.VIEWER)
def administer(admin: Admin, operation: str, endpoint: str = "", arguments: dict[str, Any] | None = None) -> Any:
    """Runs a component's own operation on each endpoint that offers it, or on one. Returns `endpoint` and `result`."""
    node, arguments, role = admin.node, arguments or {}, _ROLES.get(operation, Role.ADMIN)
    admin.user.require(role, operation)
    units = [
        unit for loaded in node.assemblies.loaded.values() for unit in loaded.units if unit.state != State.SHUTDOWN
    ]
    offering = [
        each for unit in units for each in unit.endpoints if operation in each.binding.endpoint.admin_operations
    ]

    def ask(binding: Binding) -> msgspec.Raw:
        # The other arguments may hold secrets, so the step's own notes say what it did.
        about = " ".join(filter(None, [operation, str(arguments.get("group", "")), "at", binding.name]))
        audit = {"user": admin.user.name, "action": admin.action, "about": about}
        return ask_endpoint(node, binding, operation, arguments, audit=None if role is Role.VIEWER else audit)

    return [
        {"endpoint": each.binding.name, "result": ask(each.binding)}
        for each in ([find_endpoint(offering, endpoint)] if endpoint else offering)
    ]


def ask_endpoint(
    node: Node,
    binding: Binding,
    operation: str,
    arguments: dict[str, Any],
    seconds: float = _ADMINISTER_SECONDS,
    audit: dict[str, str] | None = None,
) -> msgspec.Raw:
    """Runs one of an endpoint's `admin_operations`, and returns its JSON. The step commits the `audit` entry."""
    message = Message(msgspec.json.encode(arguments), JSON, audit or {})
    exchange = intake.first_call(message, operation, None, Output("", binding.own_address), node.name)
    reply = node.bus.call(PendingCall(msgspec.structs.replace(exchange, admin=True), seconds)).result()
    return msgspec.Raw(reply.content if reply else b"null")
