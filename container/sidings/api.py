"""All that a component may import. docs/components.md walks through it."""

from __future__ import annotations

import shlex
import sys
import typing
from collections.abc import Awaitable, Callable, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, BinaryIO, ClassVar, Generic, NamedTuple, Protocol, TypeAlias, TypeVar

import pluggy

from sidings.amqp import AmqpChannel, AmqpConnection, AmqpRefusal
from sidings.descriptors.problems import DescriptorError, Problem, suggestion
from sidings.descriptors.settings import Settings, UnitFile, setting
from sidings.exchange.address import Address
from sidings.exchange.ages import ClockHistory
from sidings.exchange.crash_points import crash_point
from sidings.exchange.deadline import Deadline
from sidings.exchange.exchange import Answer, Exchange, derived_id
from sidings.exchange.failures import CallFailed, NoProvider, Outage, OutcomeUnknown, Rejected
from sidings.exchange.fault import Fault
from sidings.exchange.keeping import KeptFile, Match, Replay
from sidings.exchange.message import BYTES, CONTENT_LIMIT, FILE_NAME, JSON, XML, Attachment, Message, guess_media_type
from sidings.exchange.paths import MessagePath
from sidings.exchange.patterns import Pattern
from sidings.exchange.secrets import Secret, redact
from sidings.exchange.selectors import Selector
from sidings.exchange.system import (
    has_writer,
    may_lease_any_file,
    open_untrusted,
    rename_new,
    sync_folder,
    watch_folder,
)
from sidings.exchange.tls import tls_failure
from sidings.exchange.xml import (
    BadXml,
    Element,
    child_elements,
    local_name,
    namespace_of,
    parse_xml,
    serialize,
    xml_parser,
)
from sidings.plugins import extensions
from sidings.plugins import manager as _manager

if TYPE_CHECKING:
    import ssl

    import click
    from aiohttp import web

__all__ = [
    "BYTES",
    "CONTENT_LIMIT",
    "FILE_NAME",
    "JSON",
    "XML",
    "Address",
    "AdminClient",
    "AmqpChannel",
    "AmqpConnection",
    "AmqpRefusal",
    "Answer",
    "Attachment",
    "BadXml",
    "Call",
    "CallFailed",
    "ClockHistory",
    "Companion",
    "Consumer",
    "Context",
    "Deadline",
    "DescriptorError",
    "Element",
    "Endpoint",
    "Exchange",
    "Fault",
    "HttpHandler",
    "JournalEntry",
    "Keeper",
    "KeptFile",
    "Key",
    "Match",
    "Message",
    "MessagePath",
    "MissingExtra",
    "NoProvider",
    "Offer",
    "Outage",
    "OutcomeUnknown",
    "Output",
    "Pattern",
    "Poll",
    "Problem",
    "Provider",
    "Rejected",
    "Replay",
    "Secret",
    "Selector",
    "Settings",
    "State",
    "Step",
    "UnitFile",
    "Wsdl",
    "child_elements",
    "crash_point",
    "derived_id",
    "extensions",
    "guess_media_type",
    "has_writer",
    "hook",
    "import_extra",
    "local_name",
    "may_lease_any_file",
    "namespace_of",
    "open_untrusted",
    "parse_xml",
    "redact",
    "rename_new",
    "serialize",
    "setting",
    "suggestion",
    "sync_folder",
    "tls_failure",
    "watch_folder",
    "xml_parser",
]

T = TypeVar("T")
SettingsT = TypeVar("SettingsT", bound=Settings)

Key: TypeAlias = tuple[str | int, ...]
HttpHandler: TypeAlias = "Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]"


@dataclass(frozen=True)
class Output:
    """A `consumes` of the unit. Its operation, pattern and timeout apply unless the sender gives its own."""

    name: str
    address: Address
    operation: str = ""
    pattern: Pattern | None = None
    timeout: float = 30.0
    properties: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Offer:
    """A message that a source hands in."""

    key: str
    """Names it among all that the node takes, so begin it with its source. An offer with a known key is dropped.
    Leave it empty for a source that never offers anything twice."""
    message: Message
    operation: str = ""
    order_key: str = ""
    origin: str = ""
    """Defaults to the node's name."""
    subject: str = ""
    """A name by which `sidings trace` finds the flow, such as a file's."""
    is_new: bool = False
    """Records the key, but takes the message even if the key is known."""
    to_self: bool = False
    """Goes to this endpoint's own `handle`, and not to its output `out`."""
    queue: str = ""
    """Goes to this embedded queue, and not to its output `out`."""
    refusal: str = ""
    """Holds it from the start, with this reason."""


@dataclass(frozen=True)
class Companion:
    """An endpoint of another component that is deployed with this one, as if the unit had declared it.

    It is a provider, wired as the output `name`; or, with `feeds`, a source that sends that operation to this endpoint.
    """

    component: str
    name: str
    settings: Mapping[str, str]
    feeds: str = ""


class Poll(NamedTuple):
    again_in: float
    """Seconds until the next poll, unless `Context.wake` comes first."""
    pending: bool = False
    """Something seen is not taken yet, and soon will be: `run --once` stays for it."""


class Wsdl(NamedTuple):
    file: Path
    unit_root: Path


class JournalEntry(NamedTuple):
    time: float
    flow: str
    exchange: str
    cause: str
    place: str
    outcome: str
    summary: str
    seconds: float = 0.0
    subject: str | None = None
    origin: str | None = None
    """With `subject`, only on the entry that begins a flow on this node."""
    taken_in: float | None = None
    """With `subject`: when the first site took it in."""


class State(Protocol):
    """A stateful endpoint's own ordered map. Values are what msgspec can encode, messages included."""

    def get(self, key: Key, kind: type[T]) -> T | None: ...

    def put(self, key: Key, value: object) -> None: ...

    def delete(self, key: Key) -> None: ...

    def scan(self, prefix: Key, kind: type[T], *, after: Key | None = None) -> Iterator[tuple[Key, T]]:
        """The entries whose keys begin with `prefix`, in key order, read page by page as they are asked for."""


class Call(Protocol):
    """A call under way. A coroutine can await it in place of `result`."""

    id: str

    def result(self) -> Message | None:
        """Waits for the reply. Raises `Fault`, `Rejected`, `Outage`, `CallFailed` or, when late, `OutcomeUnknown`."""

    def __await__(self) -> Generator[Any, None, Message | None]: ...


class Step(Protocol):
    """Records a handler's effects. They commit together when it returns, and are dropped when it raises.

    An `output` is the name of one of the unit's outputs, such an output itself, or any address.
    """

    @property
    def now(self) -> datetime: ...

    @property
    def state(self) -> State: ...

    def send(
        self,
        output: str | Output | Address,
        message: Message,
        *,
        operation: str = "",
        order_key: str | None = None,
        strict: bool = False,
        why: str = "",
    ) -> str:
        """Stores a one-way exchange and returns its id. It inherits the order key unless given one ("" for none).

        To an output that is not wired, it is held, with `why` in the reason. `Address.of_queue` is an embedded queue.
        """

    def ask(
        self,
        output: str | Output | Address,
        message: Message,
        *,
        operation: str = "",
        tag: Any = None,
        until: datetime | None = None,
    ) -> str:
        """Stores a request, unordered, whose reply or failure comes back to `handle_answer` with this JSON tag.

        It waits outages out. After `until` it is not tried any more, and the answer is a failure.
        """

    def call(
        self,
        output: str | Output | Address,
        message: Message,
        *,
        operation: str = "",
        pattern: Pattern | None = None,
        timeout: float | None = None,
        review: Callable[[Message], None] | None = None,
    ) -> Call:
        """Starts a call, InOut by default. The callee commits by itself, and is not undone with this step.

        When this step runs again and makes the same call, that gets its first outcome and has no second effect.
        In InOptionalOut, `review` sees the reply and may raise `Fault`, which goes to the provider's `handle_fault`.
        """

    def reply(self, message: Message) -> None:
        """Sets the reply, which leaves after the commit. It is dropped if the pattern has no place for one."""

    def respond(self, message: Message) -> None:
        """Replies if the pattern allows it, and otherwise sends to the output `out`."""

    def defer(self) -> str:
        """Leaves the reply to a later step. Keep the token in the state."""

    def answer(self, token: str, reply: Message | Rejected | None) -> bool:
        """Gives a deferred reply, fault or refusal. False if nobody waits for it any more."""

    def set_timer(self, name: str, due: datetime) -> None:
        """Has `handle_timer` called then. Replaces a timer of that name. For stateful endpoints."""

    def cancel_timer(self, name: str) -> None: ...

    def note(self, summary: str, *, warn: bool = False) -> None:
        """Adds to this step's line in the journal. With `warn`, that line is also logged as a warning."""

    def supersede(self, exchange_id: str, why: str) -> None:
        """Discards that held exchange, because this step makes it needless. The journal records it."""

    def keep_file(self, file: Attachment, receipt: str, notes: Any) -> None:
        """Keeps a file that has taken effect, for the endpoint's `keeper`. The notes are JSON. A repeat is dropped."""

    def renew_file(self, file: KeptFile, receipt: str, notes: Any) -> None:
        """Gives a kept file the receipt and notes of its replay."""

    def progress(self) -> None:
        """Shows that a long step is getting on, so that it is not reported as stuck."""


class Context(Protocol):
    """What the container lends to one endpoint. Its methods that act are for use after `open`, from any thread."""

    @property
    def address(self) -> Address:
        """What a provider provides. A consumer has a private one, which stays the same over redeploys."""

    @property
    def outputs(self) -> Sequence[Output]:
        """The unit's outputs in descriptor order. A consumer's own target comes first, named `out`."""

    @property
    def timeout(self) -> float:
        """The seconds that the unit allows for a call, inside or outside."""

    @property
    def unit_root(self) -> Path: ...

    @property
    def unit_name(self) -> str:
        """How messages call the unit's folder."""

    @property
    def directory(self) -> Path:
        """Where the assembly was deployed from: relative paths in its settings start here."""

    @property
    def parameters(self) -> Mapping[str, str]:
        """What an installed Petals archive set for the whole component."""

    @property
    def wsdl(self) -> Wsdl | None:
        """This provider's own description, if its unit names one."""

    @property
    def siblings(self) -> Sequence[Endpoint[Any]]:
        """This component's endpoints in the same assembly. Not yet known in the constructor."""

    @property
    def home(self) -> Path: ...

    @property
    def node_name(self) -> str: ...

    @property
    def store_id(self) -> str: ...

    def now(self) -> datetime: ...

    def monotonic(self) -> float:
        """Seconds on a clock that never jumps."""

    def output(self, name: str) -> Output | None: ...

    def placeholder(self, name: str) -> str | None: ...

    def import_from_unit(self, module: str) -> ModuleType:
        """Imports a Python module from the unit's folder, apart from modules of that name anywhere else.

        Raises `DescriptorError`, with the file and line.
        """

    def wsdl_of(self, output: Output) -> Wsdl | None:
        """The description of whatever provides that output now."""

    def attach(self, name: str, source: BinaryIO, media_type: str = BYTES) -> Attachment:
        """Copies a stream of any size into the store. It is kept while a stored message refers to it."""

    def accept(self, *offers: Offer, keep: Mapping[str, Any] | None = None) -> list[str | None]:
        """Stores these in one commit, and returns their exchange ids: None for a repeat. Raises `Outage`.

        The same commit keeps the values in `keep`, as `Context.keep` would: a source's place in its input, say.
        """

    def remember(self, key: str) -> bool:
        """Commits a key at once, to mark that something which cannot be undone is about to start. False if known."""

    def kept(self, name: str) -> Any:
        """What `keep` was last given under this name, on any node of the store, or None."""

    def kept_under(self, prefix: str) -> dict[str, Any]:
        """All that is kept under names that begin so, by the rest of the name."""

    def keep(self, name: str, value: Any) -> None:
        """Commits a small JSON value at once, for good. None removes it. Begin the name with the component's."""

    def stamp(self, count: int = 1) -> int:
        """The first of `count` numbers that are higher than all given before, even if the clock was set back.

        They are about the time in microseconds, so those of different stores can be compared too.
        """

    def held(self, order_key: str) -> list[str]:
        """The ids of the held exchanges that have this order key, oldest first."""

    def held_here(self) -> list[Exchange]:
        """The exchanges that are held at this endpoint, oldest first."""

    def kept_files(self, *, after: int = 0, id: str = "") -> list[KeptFile]:
        """This endpoint's, in order: all, those after a position, or the one with an id."""

    def call(
        self,
        message: Message,
        *,
        operation: str = "",
        pattern: Pattern | None = None,
        timeout: float | None = None,
        key: str = "",
    ) -> Call:
        """Starts a new flow with a call to the output `out`.

        A call with the `key` of one that succeeded gets its outcome, and has no effect. Begin a key with its source.
        """

    def wake(self) -> None:
        """Has `poll` called now."""

    def warn(self, warnings: Sequence[str]) -> None:
        """Replaces what `sidings status` says of this endpoint, such as a file that has waited too long."""

    def exclusive(self, name: str) -> AbstractContextManager[bool]:
        """Whether this node alone, among those that share the store, may do the named work for now.

        If the node loses that right inside the block, `accept` raises `Outage` and stores nothing.
        """

    def subscribe(self, queue: str, wants: Callable[[Message], bool] | None = None) -> None:
        """Has `handle` called, in order, for the messages of an embedded queue. A source calls it in `start`.

        A message goes to the first subscriber whose `wants` takes it, else to one with none, and else is held.
        """

    def route(self, path: str, handler: HttpHandler, *, listen: str = "", tls: ssl.SSLContext | None = None) -> str:
        """Serves a path and all below it, and returns its URL. Call it in `start`; `stop` ends it.

        `listen` is a `host:port` other than the node's own. The handler runs on an event loop: it must not block.
        """


class Keeper:
    """The part of an endpoint that `find`, `replay`, `files` and `status` use. Only `replay` runs as a step."""

    days: int = 30
    """For how long its files are kept. 0 is for ever."""

    def missing(self, ids: Sequence[str]) -> set[str]:
        """Those of these receipts that are gone. Raises `Outage` or `Rejected` if that cannot be known."""
        raise NotImplementedError

    def find(self, file: KeptFile, text: str) -> Iterator[Match]:
        """Raises `Rejected` if the file cannot be searched."""
        raise NotImplementedError

    def plan(self, chosen: Sequence[KeptFile]) -> list[Replay]:
        """What it takes to replay these, in order. It changes nothing."""
        raise NotImplementedError

    def replay(self, exchange: Exchange, step: Step) -> None:
        """Handles one exchange of the plan."""
        raise NotImplementedError


class Endpoint(Generic[SettingsT]):
    """One `provides` or `consumes` at run time.

    The constructor is also what `sidings check` runs: it may read the unit's files and raise `DescriptorError`, and
    touches nothing outside. Set the attributes below on the class or in the constructor.
    """

    settings_class: ClassVar[type[Settings]] = Settings

    stateful: bool = False
    """Has state and timers, and runs one step at a time."""
    workers: int = 4
    """How many steps may run at once, unless the unit says otherwise. With 1, the unit cannot."""
    strict_order: bool = False
    """A held exchange keeps later ones with its order key waiting."""
    stuck_after: float = 60.0
    """A step or poll that shows no progress for so many seconds, or its unit's timeout if longer, is stuck."""
    offered: bool = False
    """Other sites may reach it over the link, unless the unit says otherwise."""
    operations: Sequence[str] = ()
    """If it takes only these, `sidings check` reports a unit beside it that sends another."""
    sample: Message | None = None
    """The shape of all that it sends to `out`, where that is fixed. `sidings check` shows it to `check_request`."""
    needs_outputs: Sequence[str] = ()
    """`sidings check` reports those that are not wired."""
    admin_operations: Sequence[str] = ()
    """The names that `administer` answers to."""
    keeper: Keeper | None = None
    notices: Sequence[Problem] = ()
    companions: Sequence[Companion] = ()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for parent in cls.__dict__.get("__orig_bases__", ()):
            for argument in typing.get_args(parent):
                if isinstance(argument, type) and issubclass(argument, Settings):
                    cls.settings_class = argument

    def __init__(self, settings: SettingsT, context: Context) -> None:
        self.settings = settings
        self.context = context

    def open(self) -> None:
        """Before the first step. An outage must not refuse a deployment, so connect on first use."""

    def close(self) -> None:
        """After the last step."""

    def handle(self, exchange: Exchange, step: Step) -> None:
        raise Rejected(f"{self.context.address} takes no messages.")

    def series(self, exchange: Exchange) -> str:
        """Stored exchanges of one series run one at a time, in order. A held one keeps back only its own order key.

        Empty for none. It must be quick, and give the same answer each time.
        """
        return ""

    def partition(self, exchange: Exchange) -> str:
        """Names the part of the outside that it needs, such as a table. Each has its own workers and its own outages.

        There must be few. It must be quick, as `series` is.
        """
        return ""

    def blocks_later(self, exchange: Exchange) -> bool:
        """Whether later exchanges with its order key wait while this one is held."""
        return self.strict_order

    def check_request(self, operation: str, sample: Message) -> None:
        """Raises `Rejected` if it would refuse every message of this shape. It touches nothing outside."""

    def handle_timer(self, name: str, step: Step) -> None:
        raise NotImplementedError

    def handle_answer(self, answer: Answer, message: Message, step: Step) -> None:
        raise NotImplementedError

    def handle_fault(self, exchange: Exchange, fault: Message) -> None:
        """The consumer answered this provider's InOptionalOut reply with a fault."""

    def administer(self, operation: str, arguments: Mapping[str, Any], step: Step) -> Any:
        """Runs one of `admin_operations` as a step, and returns JSON."""
        raise NotImplementedError


class Provider(Endpoint[SettingsT]):
    """Serves a `provides`: it receives for as long as its unit is not shut down."""


class Consumer(Endpoint[SettingsT]):
    """Serves a `consumes`: a source, which brings messages in while its unit is started."""

    listens: bool = False
    """Opens a port, so `run --once` leaves it stopped."""
    keeps_thread: bool = True
    """Each `poll`, and `stop`, run on one thread of its own. Without that, it has no thread while it is idle."""

    def start(self) -> None: ...

    def stop(self) -> None:
        """After the last `poll`."""

    def poll(self) -> Poll | None:
        """Looks once for input, blocking for a second at most. None: only on `wake` again.

        Any exception shows the endpoint as down until a later poll succeeds.
        """
        return None


class AdminClient(Protocol):
    """What a component's command finds as `click.Context.obj`: the node in the home, running or not."""

    def ask(self, operation: str, /, **arguments: Any) -> Any:
        """Runs an operation of docs/admin-api.md, and returns its JSON."""

    def show(self, rows: Sequence[Mapping[str, Any]], *, as_json: bool, empty: str) -> None:
        """Prints a listing as the other commands do."""


hook = pluggy.HookimplMarker("sidings")
_specification = pluggy.HookspecMarker("sidings")


class Hooks:
    """The functions that a component's module may define, each marked with `@hook`."""

    @_specification(firstresult=True)
    def sidings_provider(self) -> type[Provider[Any]] | None:
        """The class that serves each `provides`."""

    @_specification(firstresult=True)
    def sidings_consumer(self) -> type[Consumer[Any]] | None:
        """The class that serves each `consumes` that is not named as an output."""

    @_specification(firstresult=True)
    def sidings_check(self, endpoints: Sequence[Endpoint[Any]]) -> Sequence[Problem] | None:
        """Checks this component's endpoints in one assembly against each other."""

    @_specification(firstresult=True)
    def sidings_commands(self) -> Sequence[click.Command] | None:
        """The commands that the component's jbi.xml announces."""

    @_specification
    def sidings_observe(self, entries: Sequence[JournalEntry]) -> None:
        """Sees the journal's entries as they are committed. It must be quick.

        To be imported for this even where no unit uses the component, put `<s:observes/>` in its jbi.xml.
        """

    @_specification
    def sidings_formats(self) -> Sequence[object] | None:
        """File formats, of the type that `sidings_kit.records` defines. Announce the hook with `<s:extends>`."""

    @_specification
    def sidings_folders(self) -> Sequence[object] | None:
        """Kinds of folder, of the type that `sidings_kit.folders` defines. Announce the hook with `<s:extends>`."""


_manager.add_hookspecs(Hooks)


class MissingExtra(Rejected):
    """An optional dependency is not installed."""


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError:
        # This Python has Sidings, from a clone or a wheel, so its pip fetches only the extra's libraries.
        command = f'{shlex.quote(sys.executable)} -m pip install "sidings[{extra}]"'
        raise MissingExtra(f"{module} is not installed. Run: {command}") from None
