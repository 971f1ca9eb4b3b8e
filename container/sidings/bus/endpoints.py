"""Which endpoints are on the bus, and which of them each channel leads to. It keeps the scheduler told."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

from sidings.api import Address, Provider
from sidings.bus.binding import NO_UNIT, Binding
from sidings.bus.registry import Registry
from sidings.bus.scheduler.scheduler import Scheduler
from sidings.bus.scheduler.work import Mode, Read
from sidings.exchange.address import QUEUES


class Endpoints:
    """Its methods need the bus's lock. An endpoint and its lane are known by the key of its address."""

    def __init__(self, scheduler: Scheduler, *, shares_store: bool) -> None:
        self._scheduler, self._shares_store = scheduler, shares_store
        self.registry = Registry()
        self.bindings: dict[str, Binding] = {}
        self.link: Callable[[Address], Binding] | None = None
        """Makes the endpoint that takes exchanges for an address to another site."""
        self.paused: Collection[str] = ()
        self.delivers = False
        """Until then only calls run, and the endpoints in `always`."""
        self.always: Collection[str] = ()
        self._modes: dict[str, Mode] = {}
        """As deployment wants them, before pauses."""
        self._routes: dict[str, str | None] = {}
        self._unwired: defaultdict[str, set[str]] = defaultdict(set)
        """For a channel: where the outputs that lead to it put their messages while they were not wired."""

    def add(self, binding: Binding, mode: Mode) -> str:
        self.bindings[key := binding.address.key] = binding
        for output in binding.outputs:
            self._unwired[output.address.channel].add(binding.unwired(output.name).channel)
        self.set_mode(key, mode)
        return key

    def set_mode(self, key: str, mode: Mode) -> None:
        self._modes[key], binding = mode, self.bindings[key]
        if mode is Mode.RUNNING and (key in self.paused or not (self.delivers or key in self.always)):
            mode = Mode.CALLS_ONLY
        self._scheduler.configure(key, mode, binding.workers, needs_lease=self._shares_store and binding.has_one_owner)

    def revise_modes(self) -> None:
        """After a change to `paused` or `delivers`."""
        for key, mode in self._modes.items():
            self.set_mode(key, mode)

    def remove_retired(self) -> list[str]:
        keys = self._scheduler.next_retired()
        for key in keys:
            del self.bindings[key], self._modes[key]
            self._routes = {channel: reader for channel, reader in self._routes.items() if reader != key}
        return keys

    def key_for(self, channel: str) -> str | None:
        if channel not in self._routes:
            self._route(channel)
        return self._routes[channel]

    def revise_routes(self) -> None:
        """After a change to what addresses mean."""
        for channel in self._routes:
            self._route(channel)
        self._scheduler.rewind()

    def stored(self, channels: Iterable[str]) -> None:
        """The store has exchanges in these."""
        self._scheduler.stored([each for each in channels if self.key_for(each)])

    def how_to_read(self, read: Read) -> tuple[Binding, list[str]]:
        """Whom it is for, and the channels in which a held exchange keeps later ones with its order key back."""
        # What was held before an output was wired still goes before what that output sends now.
        unwired = [each for channel in read.channels for each in self._unwired.get(channel, ())]
        return self.bindings[read.lane], read.channels + unwired

    def _route(self, channel: str) -> None:
        self._routes[channel] = key = self._resolve(Address.of_channel(channel))
        self._scheduler.route(channel, key)

    def _resolve(self, address: Address) -> str | None:
        if key := self.registry.key_for(address):
            if key not in self.bindings and address.service == QUEUES:
                self.add(Binding(Provider(*NO_UNIT), address, str(address)), Mode.RUNNING)
            return key if key in self.bindings else None
        if self.link and (remote := self.registry.elsewhere(address)):
            binding = self.link(remote)
            return binding.address.key if binding.address.key in self.bindings else self.add(binding, Mode.RUNNING)
        return None
