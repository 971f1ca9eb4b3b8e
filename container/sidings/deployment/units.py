"""Moves units between Shutdown, Stopped and Started."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from sidings.api import Consumer, DescriptorError, Rejected
from sidings.bus.binding import Binding
from sidings.bus.bus import Bus
from sidings.bus.sources import Source
from sidings.deployment.life_cycle import State
from sidings.deployment.refusals import Refused, StillBusy
from sidings.deployment.unit_builder import PlannedEndpoint, PlannedUnit

log = logging.getLogger(__name__)


def _endpoints(units: Sequence[PlannedUnit]) -> list[PlannedEndpoint]:
    return [endpoint for unit in units for endpoint in unit.endpoints]


class Units:
    """Going up has two halves: `prepare` may fail and can be undone, and `release` lets the work begin."""

    def __init__(self, bus: Bus, patience: float, starts: Callable[[Consumer[Any]], bool], *, on_demand: bool) -> None:
        """`starts` says which sources may run here. With `on_demand`, they poll only when asked to."""
        self._bus, self._patience, self._starts, self._on_demand = bus, patience, starts, on_demand
        self._open: set[PlannedEndpoint] = set()

    def keys_of(self, units: Sequence[PlannedUnit]) -> set[str]:
        """Of the lanes that are still theirs: a successor may have taken one over."""
        bindings = {each.binding for each in _endpoints(units)}
        return {key for key, lane in self._bus.lanes.items() if lane.binding in bindings}

    def move(self, wanted: dict[PlannedUnit, State]) -> None:
        leaving = [unit for unit, state in wanted.items() if state is State.SHUTDOWN and unit.state != state]
        if leaving:
            self.halt(leaving)
            self._bus.deactivate(self.keys_of(leaving))
        moving = {unit: state for unit, state in wanted.items() if unit.state != state}
        self._stop_sources(_endpoints(list(moving)))
        try:
            self.prepare(moving)
        except BaseException:
            self._stop_sources(_endpoints(list(moving)))
            self.discard([unit for unit in moving if unit.state is State.SHUTDOWN])
            raise
        self.release(moving)

    def halt(self, units: Sequence[PlannedUnit], *, insist: bool = False) -> None:
        """Lets running steps finish, and closes the endpoints. Their lanes stay, suspended, for a successor."""
        units = [unit for unit in units if unit.state is not State.SHUTDOWN]
        self._stop_sources(_endpoints(units))
        if not self._bus.suspend(self.keys_of(units), self._patience):
            if not insist:
                before = {unit: unit.state for unit in units}
                self.prepare(before)
                self.release(before)
                raise StillBusy(
                    f"Running steps did not finish within {self._patience:g} s. Nothing changed: try again."
                )
            log.warning("steps were still running after %g s: they will run again", self._patience)
            return
        self.discard(units)

    def prepare(self, wanted: dict[PlannedUnit, State]) -> None:
        for each in _endpoints([unit for unit, state in wanted.items() if state is not State.SHUTDOWN]):
            if each not in self._open:
                with _reported(each):
                    if each.was_opened:
                        each.binding = replace(each.binding, endpoint=each.build())
                    each.was_opened = True
                    each.binding.endpoint.open()
                self._open.add(each)
        for each in _endpoints([unit for unit, state in wanted.items() if state is State.STARTED]):
            consumer = each.binding.endpoint
            if isinstance(consumer, Consumer) and self._starts(consumer):
                each.context.source = Source(self._bus.poller, each.binding, consumer, on_demand=self._on_demand)
                with _reported(each):
                    consumer.start()

    def release(self, wanted: dict[PlannedUnit, State]) -> None:
        flowing: list[Binding] = []
        still: list[Binding] = []
        for unit, state in wanted.items():
            unit.state = state
            for each in unit.endpoints if state is not State.SHUTDOWN else ():
                is_stopped_source = isinstance(each.binding.endpoint, Consumer) and not each.context.source
                (still if is_stopped_source else flowing).append(each.binding)
        self._bus.activate(flowing)
        self._bus.activate(still, takes_stored=False)
        for each in _endpoints(list(wanted)):
            if each.context.source:
                each.context.source.start()
            for url in each.context.urls:
                log.info("%s is served at %s", each.binding.name, url)

    def discard(self, units: Sequence[PlannedUnit]) -> None:
        """Undoes `prepare`, for units on which no step runs."""
        self._stop_sources(_endpoints(units))
        for each in _endpoints(units):
            if each in self._open:
                self._open.remove(each)
                try:
                    each.binding.endpoint.close()
                except Exception:
                    log.exception("%s did not close cleanly", each.binding.name)
        for unit in units:
            unit.state = State.SHUTDOWN

    def _stop_sources(self, endpoints: Sequence[PlannedEndpoint]) -> None:
        for context in (each.context for each in endpoints):
            context.while_started.close()
            if context.source:
                context.source.stop(self._patience)
                context.source, context.warnings = None, ()


@contextmanager
def _reported(endpoint: PlannedEndpoint) -> Iterator[None]:
    try:
        yield
    except DescriptorError:
        raise
    except (Exception, SystemExit) as error:
        cause = str(error) if isinstance(error, Rejected | Refused) else f"{type(error).__name__}: {error}"
        raise Refused(str(endpoint.problem(f"{endpoint.binding.name} cannot start. {cause}"))) from error
