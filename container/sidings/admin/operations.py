"""The operations that the CLI, the console and the admin API share. Each takes and returns JSON."""

from __future__ import annotations

import copy
import importlib
import inspect
import pkgutil
import secrets
import threading
import time
import typing
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import msgspec

from sidings.admin.roles import HOME_OWNER, Role, User
from sidings.api import Attachment, Message, suggestion
from sidings.deployment.refusals import WrongUsage
from sidings.node.node import Node
from sidings.store.audit import AuditEntry
from sidings.store.changes import Change

F = TypeVar("F", bound=Callable[..., Any])
_LOAN_SECONDS = 600
_operations: dict[str, tuple[Callable[..., Any], bool]] = {}
_roles: dict[str, Role] = {}


def operation(function: F) -> F:
    """Marks a function of this package whose first parameter is the `Admin`."""
    _operations[function.__name__] = function, False
    return function


def exclusive_operation(function: F) -> F:
    """One that reads or changes what is deployed, and so takes turns with the others that do."""
    _operations[function.__name__] = function, True
    return function


def open_to(role: Role) -> Callable[[F], F]:
    """States the least role that may run an operation. One that states none is for admins."""

    def mark(function: F) -> F:
        _roles[function.__name__] = role
        return function

    return mark


@cache
def operations() -> Mapping[str, tuple[Callable[..., Any], bool]]:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        importlib.import_module(f"{__package__}.{module.name}")
    return _operations


@cache
def _arguments_of(name: str) -> type[msgspec.Struct]:
    function = operations()[name][0]
    hints = typing.get_type_hints(function)
    fields: list[Any] = [
        (each.name, hints[each.name], msgspec.NODEFAULT if each.default is each.empty else each.default)
        for each in list(inspect.signature(function).parameters.values())[1:]
    ]
    return msgspec.defstruct(name, fields, kw_only=True, forbid_unknown_fields=True)


class Payload(msgspec.Struct, frozen=True):
    """A message as JSON. Attachments are the tokens of uploads."""

    content: bytes = b""
    media_type: str = "application/xml"
    properties: dict[str, Any] = {}
    attachments: list[str] = []


class Admin:
    """Runs operations as its `user`, who is at first the home's owner."""

    user = HOME_OWNER
    action = ""
    """The name of the operation that was given this `Admin`."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self._loans: dict[str, tuple[Attachment, float]] = {}
        self._loans_lock = threading.Lock()
        node.chores.append(self._end_loans)

    def acting_for(self, user: User, action: str = "") -> Admin:
        other = copy.copy(self)
        other.user, other.action = user, action
        return other

    def require_role_for(self, name: str) -> None:
        if name not in operations():
            raise WrongUsage(f'There is no operation "{name}".{suggestion(name, operations())}')
        self.user.require(_roles.get(name, Role.ADMIN), name)

    def run(self, name: str, arguments: bytes) -> bytes:
        self.require_role_for(name)
        function, is_exclusive = operations()[name]
        try:
            given = msgspec.json.decode(arguments or b"{}", type=_arguments_of(name))
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            raise WrongUsage(f"{name}: {error}") from None
        with self._taking_turn(name) if is_exclusive else nullcontext():
            return msgspec.json.encode(function(self.acting_for(self.user, name), **msgspec.structs.asdict(given)))

    @contextmanager
    def _taking_turn(self, name: str) -> Iterator[None]:
        with self.node.administering, self.node.records.changed_by(self.user.name, name):
            try:
                yield
                for follow in self.node.followers:
                    follow()
            except Exception:
                self.node.distrust()
                raise

    def ask(self, name: str, /, **arguments: Any) -> Any:
        return msgspec.json.decode(self.run(name, msgspec.json.encode(arguments)))

    def audit_entry(self, about: str, detail: str = "", flow: str = "", exchange: str = "") -> AuditEntry:
        return AuditEntry(self.node.clock.time(), self.user.name, self.action, about, detail, flow, exchange)

    def record(self, *entries: AuditEntry) -> None:
        """Adds to the audit trail, in the `bus.write` that makes the change."""
        self.node.store.write([Change(audit=entries)], self.node.clock.time())

    # Attachments may be of any size, so they are streamed apart from the JSON, which holds a token for each.

    def upload(self, name: str, source: BinaryIO, media_type: str) -> str:
        self.user.require(Role.OPERATOR, "an upload")
        return self.lend(self.node.store.blobs.attach(name, source, media_type))

    def lend(self, attachment: Attachment) -> str:
        with self._loans_lock:
            self._loans[token := secrets.token_hex(16)] = attachment, time.monotonic() + _LOAN_SECONDS
        return token

    def redeem(self, token: str) -> Attachment:
        self.user.require(Role.VIEWER, "a download")
        with self._loans_lock:
            if token not in self._loans:
                raise WrongUsage("That attachment's token was used, or is more than ten minutes old.")
            return self._loans.pop(token)[0]

    def message_from(self, payload: Payload) -> Message:
        attachments = tuple(map(self.redeem, payload.attachments))
        return Message(payload.content, payload.media_type, payload.properties, attachments=attachments)

    def describe(self, message: Message) -> dict[str, Any]:
        attachments = [
            {"name": each.name, "size": each.size, "media_type": each.media_type, "token": self.lend(each)}
            for each in message.attachments
        ]
        return msgspec.structs.asdict(message) | {"attachments": attachments}

    def _end_loans(self) -> None:
        with self._loans_lock:
            for token in [token for token, (_, end) in self._loans.items() if end <= time.monotonic()]:
                del self._loans[token]
