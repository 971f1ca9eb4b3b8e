"""The node on which one case runs, and the steps that act on it."""

from __future__ import annotations

import os
from collections import defaultdict, deque
from pathlib import Path
from typing import Any

import msgspec
import sqlalchemy as sa

from sidings.admin.deploying import spellings
from sidings.admin.messaging import find_service
from sidings.api import (
    Address,
    Answer,
    Attachment,
    Exchange,
    Message,
    Offer,
    Output,
    Pattern,
    Provider,
    Settings,
    Step,
    suggestion,
)
from sidings.bus import intake
from sidings.bus.binding import INTERNAL, NO_UNIT, Binding
from sidings.bus.registry import resolve
from sidings.descriptors.archives import pack
from sidings.exchange.address import QUEUES
from sidings.exchange.exchange import ReplyTo, new_id
from sidings.store.changes import Change, Outgoing
from sidings.testing.cases_file import Case, Line
from sidings.testing.cases_sandbox import Sandbox, StandIn, message_of
from sidings.testing.harness import Harness

_CALLER = Address(f"{INTERNAL}case", "caller", link_type="hard")
_DRIVERS = {"postgres": "postgresql+psycopg", "postgresql": "postgresql+psycopg"}
_DRIVERS |= {"mysql": "mysql+pymysql", "mariadb": "mariadb+pymysql"}
# How long a step lets files become quiet and failures be tried again.
_SETTLING_SECONDS = 900
_RETRY_TICK = 0.5


class Failure(Exception):
    """The assembly did not do what the case says."""


class _Extra(Provider[Settings]):
    """An endpoint that no unit declares: a stand-in, or the caller of `call`."""

    workers = 1

    def __init__(self, stand_in: StandIn | None = None) -> None:
        super().__init__(*NO_UNIT)
        self._stand_in = stand_in
        self.answers: deque[tuple[Answer, Message]] = deque()

    def handle(self, exchange: Exchange, step: Step) -> None:
        assert self._stand_in
        self._stand_in.handle(exchange, step)

    def handle_answer(self, answer: Answer, message: Message, step: Step) -> None:
        self.answers.append((answer, message))


class Stage:
    def __init__(self, case: Case, scratch: Path) -> None:
        self._case = case
        pairs = (each.partition("=") for each in case.subjects("set"))
        placeholders = {name.strip(): value.strip() for name, _, value in pairs}
        self.sandbox = Sandbox(scratch, placeholders, case.subjects("stand-in"))
        self._placeholders = placeholders
        self.harness = Harness(scratch / "home", surroundings=self.sandbox)
        self.caller = _Extra()
        self._extras = [Binding(self.caller, _CALLER, "the case")]
        self._taken: defaultdict[str, deque[Message]] = defaultdict(deque)
        self._attachments: list[Attachment] = []
        self._database = ""

    def close(self) -> None:
        self.harness.close()

    def deploy(self, assembly: Path, folder: Path) -> None:
        """Other assemblies and components are found from `folder`."""
        harness = self.harness
        for name in self._case.subjects("install"):
            harness.install(_beside(folder, name))
        archives = [
            pack(each) for each in (assembly, *(_beside(folder, name) for name in self._case.subjects("deploy")))
        ]
        harness.ask("deploy", archives=archives, values=self._placeholders, directory=str(self.sandbox.place("")))
        registry = harness.node.bus.registry
        for wanted in (output.address for each in harness.node.endpoints for output in each.binding.outputs):
            known = [*registry.active.values(), *(each.address for each in self._extras)]
            if not resolve(wanted, known, registry.connections):
                name = wanted.service or wanted.interface
                address = Address(name, wanted.endpoint or "stand-in", wanted.interface)
                stand_in = self.sandbox.stand_ins[address.key] = StandIn(address)
                self._extras.append(Binding(_Extra(stand_in), address, str(address)))
        harness.node.bus.activate(self._extras)
        self.settle()

    def settle(self) -> None:
        """Works until nothing moves, letting only as much time pass as quiet files and retries need."""
        harness, waited = self.harness, 0.0
        harness.drain()
        while waited < _SETTLING_SECONDS:
            waits = [each.last.again_in for each in harness.node.sources if each.last and each.last.pending]
            waits += [_RETRY_TICK for lane in harness.node.bus.lanes.values() if lane.awaits_retry]
            if not waits:
                return
            harness.clock.advance(seconds := max(min(waits), 0.1))
            waited += seconds

    def act(self, line: Line) -> None:
        harness, name = self.harness, line.subject
        match line.verb:
            case "stand-in":
                self.stand_in(name).rules.append(line)
            case "attach":
                self._attachments.append(harness.attach(name, line.body or b""))
            case "put":
                harness.put(name, self._message(line))
            case "send":
                harness.send(name, self._message(line), operation=line.options.get("operation", ""))
            case "call":
                self._call(line)
            case "drop":
                (file := self.sandbox.place(name)).parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(as_file(line))
            case "database":
                self._database = name
            case "sql":
                self.query(f"{name}\n{(line.body or b'').decode()}")
            case "wait":
                harness.clock.advance(line.seconds)
            case "restart":
                harness.restart(down_for=line.seconds)
                harness.node.bus.activate(self._extras)
            case _:
                return
        self.settle()

    def stand_in(self, service: str) -> StandIn:
        known = self.sandbox.stand_ins.values()
        for each in known:
            if service in spellings(each.address):
                return each
        names = sorted({str(each.address._replace(endpoint="")) for each in known})
        hint = suggestion(service, names) or f" Those that do: {', '.join(names) or 'none'}."
        raise Failure(f'No service "{service}" has a stand-in.{hint}')

    def queues(self) -> dict[str, deque[Message]]:
        """What has reached each queue that nothing reads, and has not been expected yet."""
        node = self.harness.node
        for address in map(Address.of_channel, node.bus.write(lambda _: node.store.channels())):
            while address.service == QUEUES and not node.bus.binding_for(address):
                if not (taken := self.harness.take(address.endpoint)):
                    break
                self._taken[address.endpoint] += taken
        return self._taken

    def query(self, statement: str) -> list[Any]:
        databases = self.sandbox.databases
        if self._database not in databases and (self._database or len(databases) != 1):
            raise Failure(f"The assembly's settings name {len(databases)} databases. Choose one with: database URL")
        url = sa.make_url((databases.get(self._database) or next(iter(databases.values()))).removeprefix("jdbc:"))
        engine = sa.create_engine(url.set(drivername=_DRIVERS.get(url.drivername)), poolclass=sa.NullPool)
        try:
            with engine.begin() as connection:
                result = connection.execution_options(no_parameters=True).exec_driver_sql(statement)
                return list(result) if result.returns_rows else []
        except sa.exc.DBAPIError as error:
            raise Failure(f"The database says: {error.orig}") from None

    def _message(self, line: Line) -> Message:
        attachments, self._attachments = self._attachments, []
        return message_of(line).with_attachments(*attachments)

    def _call(self, line: Line) -> None:
        """As a stored request, whose reply can wait for the fake clock."""
        node = self.harness.node
        output = Output("", find_service(node, line.subject), pattern=Pattern.IN_OUT)
        offer = Offer("", self._message(line), line.options.get("operation", ""))
        exchange = intake.first_exchange(new_id(), offer, output, node.name)
        request = msgspec.structs.replace(exchange, reply_to=ReplyTo(_CALLER, None))
        node.bus.commit([Change(sends=[Outgoing.of(request)])])


def as_file(line: Line) -> bytes:
    """Indented lines make a text file, which ends in a line break."""
    return line.body + b"\n" if line.body and "from" not in line.options else line.body or b""


def _beside(folder: Path, name: str) -> Path:
    # An archive has no folder that `..` could lead out of.
    return Path(os.path.normpath(folder / name))
