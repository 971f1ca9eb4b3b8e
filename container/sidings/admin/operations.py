"""The operations that the CLI, the console and the admin API share. Each takes and returns JSON."""

from __future__ import annotations

import importlib
import inspect
import pkgutil
import secrets
import threading
import time
import typing
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import msgspec

from sidings.api import Attachment, Message, suggestion
from sidings.deployment.refusals import WrongUsage
from sidings.node.node import Node

F = TypeVar("F", bound=Callable[..., Any])
_LOAN_SECONDS = 600
_operations: dict[str, tuple[Callable[..., Any], bool]] = {}


def operation(function: F) -> F:
    """Marks a function of this package whose first parameter is the `Admin`."""
    _operations[function.__name__] = function, False
    return function


def exclusive_operation(function: F) -> F:
    """One that reads or changes what is deployed, and so takes turns with the others that do."""
    _operations[function.__name__] = function, True
    return function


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
    def __init__(self, node: Node) -> None:
        self.node = node
        self._loans: dict[str, tuple[Attachment, float]] = {}
        self._loans_lock = threading.Lock()
        node.chores.append(self._end_loans)
        if node.configuration.alerts and node.mode.delivers:
            from sidings.admin.absences import Absences
            from sidings.admin.alerts import Alerts

            node.chores.append(Alerts(node, Absences(self)).look)

    def run(self, name: str, arguments: bytes) -> bytes:
        if name not in operations():
            raise WrongUsage(f'There is no operation "{name}".{suggestion(name, operations())}')
        function, is_exclusive = operations()[name]
        try:
            given = msgspec.json.decode(arguments or b"{}", type=_arguments_of(name))
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            raise WrongUsage(f"{name}: {error}") from None
        with self.node.administering if is_exclusive else nullcontext():
            try:
                result = function(self, **msgspec.structs.asdict(given))
                for follow in self.node.followers if is_exclusive else ():
                    follow()
                return msgspec.json.encode(result)
            except Exception:
                if is_exclusive:
                    self.node.distrust()
                raise

    def ask(self, name: str, /, **arguments: Any) -> Any:
        return msgspec.json.decode(self.run(name, msgspec.json.encode(arguments)))

    # Attachments may be of any size, so they are streamed apart from the JSON, which holds a token for each.

    def upload(self, name: str, source: BinaryIO, media_type: str) -> str:
        return self.lend(self.node.store.blobs.attach(name, source, media_type))

    def lend(self, attachment: Attachment) -> str:
        with self._loans_lock:
            self._loans[token := secrets.token_hex(16)] = attachment, time.monotonic() + _LOAN_SECONDS
        return token

    def redeem(self, token: str) -> Attachment:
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
            self._loans = {token: loan for token, loan in self._loans.items() if loan[1] > time.monotonic()}
