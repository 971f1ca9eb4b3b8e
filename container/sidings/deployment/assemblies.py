"""Deploys assemblies, and keeps what runs here in step with what the store says should."""

from __future__ import annotations

import logging
import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from sidings.api import DescriptorError, Outage, Problem, redact, suggestion
from sidings.bus.registry import Registry
from sidings.deployment.candidates import Candidate, build_candidate, conflicts, lasting_pauses, loose_ends
from sidings.deployment.installed import Installed
from sidings.deployment.kept_values import KeptValues
from sidings.deployment.life_cycle import Action, State, after, lowest
from sidings.deployment.plans import Plan, Planner
from sidings.deployment.records import Record, Records, SiteValues, Version
from sidings.deployment.refusals import Refused, StillBusy, WrongUsage
from sidings.deployment.unit_builder import PlannedEndpoint, PlannedUnit
from sidings.deployment.units import Units
from sidings.descriptors.archives import Archive
from sidings.descriptors.problems import refuse_errors
from sidings.plugins import Catalog

_RETRY_SECONDS = 10
log = logging.getLogger(__name__)


@dataclass
class LoadedAssembly:
    """An assembly as it is on this node."""

    signature: tuple[str, ...]
    plan: Plan | None = None
    failure: str | None = None
    retry_at: float = math.inf

    @property
    def units(self) -> list[PlannedUnit]:
        return self.plan.units if self.plan else []


def _may_pass(error: BaseException | None) -> bool:
    """Whether it comes of such a thing as a full disk or a port in use."""
    return error is not None and (isinstance(error, OSError | Outage) or _may_pass(error.__context__))


class Assemblies:
    """Its methods need the node's `administering` lock."""

    def __init__(
        self, planner: Planner, units: Units, records: Records, kept_values: KeptValues, installed: Installed
    ) -> None:
        self._planner, self._units, self._records = planner, units, records
        self._kept_values, self._installed = kept_values, installed
        self._bus, self._http = planner.host.bus, planner.host.http
        self.loaded: dict[str, LoadedAssembly] = {}

    @property
    def endpoints(self) -> list[PlannedEndpoint]:
        return [each for loaded in self.loaded.values() if loaded.plan for each in loaded.plan.endpoints]

    def check(self, archives: Sequence[Archive], values: Mapping[str, str], directory: Path) -> list[Problem]:
        with ExitStack() as cleanup:
            return self._candidates(archives, values, directory, cleanup, {}, ())[1]

    def deploy(
        self,
        archives: Sequence[Archive],
        values: Mapping[str, str],
        directory: Path,
        *,
        only_values: Mapping[str, Mapping[str, str]] | None = None,
        may_be_unused: Collection[str] = (),
    ) -> tuple[list[str], list[Problem]]:
        """Deploys and starts all of them or none. Returns their names, and the notices.

        The assemblies named in `only_values` take those in place of `values`, and stay in the state that they have.
        """
        only_values = only_values or {}
        with ExitStack() as cleanup:
            candidates, problems = self._candidates(archives, values, directory, cleanup, only_values, may_be_unused)
            refuse_errors(problems)
            records, successors = self._records.all("assembly"), []
            for each in candidates:
                name, old = each.plan.name, records.get(each.plan.name, Record())
                if old.version and self._changes_nothing(old.version, each):
                    same = replace(each.version, stamp=old.version.stamp, deployed_at=old.version.deployed_at)
                    record = Record(same, old.previous)
                else:
                    record = Record(replace(each.version, deployed_at=self._bus.clock.time()), old.version)
                    self._kept_values.offer(name, each.version, each.site)
                    cleanup.callback(self._settle_values, name)
                if name in only_values:
                    record = replace(record, wanted=old.wanted, units=old.units)
                successors.append((each.plan, record))
            self._replace(successors, archives)
        plans = [each.plan for each in candidates]
        return [plan.name for plan in plans], problems + lasting_pauses(self._records.paused(), plans)

    def roll_back(self, name: str) -> None:
        old = self.record(name)
        if old.previous is None:
            raise Refused(f"{name} has no earlier version to go back to. Deploy the one that you want.")
        with ExitStack() as cleanup:
            plan = self.plan(name, old.previous, self._installed.catalog)
            cleanup.callback(self._close_unless_loaded, plan)
            refuse_errors(plan.problems + conflicts(self._records.all("assembly"), [plan], self._installed.state))
            self._replace([(plan, Record(old.previous, None, old.wanted))], ())

    def undeploy(self, name: str) -> None:
        self.record(name)
        keys = [each.binding.address.key for each in self.endpoints if each.binding.assembly == name]
        self._unload(name)
        self._records.put("assembly", name, None)
        self._records.end_pauses(name, keys)
        self._kept_values.settle(name, None)
        self.reconcile()

    def move(self, name: str, unit: str | None, action: Action) -> None:
        old = self.record(name)
        if name not in self.loaded:
            self._load(name, old)
        if unit is None:
            units = {} if action is Action.START else {each: after(state, action) for each, state in old.units.items()}
            record = replace(old, wanted=after(old.wanted, action), units=units)
        else:
            known = [each.name for each in self.loaded[name].units]
            if unit not in known:
                raise WrongUsage(f'{name} has no unit "{unit}".{suggestion(unit, known)}')
            record = replace(old, units=old.units | {unit: after(old.units.get(unit, old.wanted), action)})
        if self.loaded[name].failure and action is Action.START:
            self._load(name, record)
            if failure := self.loaded[name].failure:
                raise Refused(failure)
        self._units.move(self._wanted(record, self.loaded[name].units))
        self._records.put("assembly", name, record)
        self.reconcile()

    def record(self, name: str) -> Record:
        records = self._records.all("assembly")
        if name not in records:
            raise WrongUsage(f'No assembly "{name}" is deployed.{suggestion(name, records)}')
        return records[name]

    def plan(self, name: str, version: Version, catalog: Catalog) -> Plan:
        plan = self._planner.open(self._records.archive(version))
        plan.build(catalog, self._kept_values.get(name, version) or SiteValues({}, Path.cwd()))
        return plan

    def name_of(self, archive: Archive) -> str:
        """Empty for one that cannot be read, which a deployment reports along with all other problems."""
        try:
            with closing(self._planner.open(archive)) as plan:
                return plan.name
        except DescriptorError:
            return ""

    def reconcile(self) -> bool:
        """An assembly that cannot run is marked with its failure, and the others run. False if any was too busy."""
        records, busy = self._records.all("assembly"), set()
        self._publish(records)
        # All that is outdated stops first, since an endpoint or a path may be moving between assemblies.
        for name, loaded in self.loaded.items():
            try:
                if name not in records:
                    self._unload(name)
                elif loaded.signature != self._signature(records[name]):
                    self._units.halt(loaded.units)
            except StillBusy:
                busy.add(name)
        for name, record in records.items():
            try:
                if name in busy:
                    continue
                if name not in self.loaded or self.loaded[name].signature != self._signature(record):
                    self._load(name, record)
                else:
                    self._units.move(self._wanted(record, self.loaded[name].units))
            except StillBusy:
                busy.add(name)
            except (DescriptorError, Refused) as error:
                self._fail(name, record, error)
        self._http.prune()
        return not busy

    def retry_failed(self) -> None:
        now = self._bus.clock.monotonic()
        for name in [name for name, loaded in self.loaded.items() if loaded.retry_at <= now]:
            self.loaded[name].retry_at = now + _RETRY_SECONDS
            if record := self._records.all("assembly").get(name):
                self._load(name, record)
                self._http.prune()
                if not self.loaded[name].failure:
                    log.info("%s runs again", name)

    def close(self) -> None:
        self._units.halt([unit for loaded in self.loaded.values() for unit in loaded.units], insist=True)

    def _candidates(
        self,
        archives: Sequence[Archive],
        values: Mapping[str, str],
        directory: Path,
        cleanup: ExitStack,
        only_values: Mapping[str, Mapping[str, str]],
        may_be_unused: Collection[str],
    ) -> tuple[list[Candidate], list[Problem]]:
        candidates: list[Candidate] = []
        problems: list[Problem] = []
        deployed = self._records.all("assembly")
        for archive in archives:
            try:
                plan = self._planner.open(archive)
            except DescriptorError as error:
                problems += error.problems
                continue
            cleanup.callback(self._close_unless_loaded, plan)
            given = SiteValues(only_values.get(plan.name, values), directory)
            kept = self._kept_values.get(plan.name, deployed.get(plan.name, Record()).version)
            candidates.append(build_candidate(archive, plan, given, kept, self._installed.catalog))
            problems += plan.problems
        plans = [each.plan for each in candidates]
        problems += conflicts(deployed, plans, self._installed.state)
        if all(problem.notice for problem in problems):
            problems += loose_ends(deployed, plans, [name for name in values if name not in may_be_unused])
        return candidates, problems

    def _changes_nothing(self, version: Version, candidate: Candidate) -> bool:
        kept = self._kept_values.get(candidate.plan.name, version)
        return version.digest == candidate.version.digest and kept == candidate.site

    def _settle_values(self, name: str) -> None:
        # Each start does this again, so a full disk or an outage need not hide the outcome of a deployment.
        with suppress(OSError, Outage):
            self._kept_values.settle(name, self._records.all("assembly").get(name))

    def _replace(self, successors: Sequence[tuple[Plan, Record]], archives: Sequence[Archive]) -> None:
        """All or nothing: the new versions do no work until they are open and stored."""
        before = {
            unit: unit.state for plan, _ in successors for unit in self.loaded.get(plan.name, LoadedAssembly(())).units
        }
        wanted = {
            unit: state for plan, record in successors for unit, state in self._wanted(record, plan.units).items()
        }
        records, changed = self._records.all("assembly"), {plan.name: record for plan, record in successors}
        self._units.halt(list(before))
        try:
            self._units.prepare(wanted)
            self._records.put_all("assembly", changed, archives)
        except BaseException:
            self._units.discard(list(wanted))
            self._units.prepare(before)
            self._units.release(before)
            self._http.prune()
            raise
        self._publish(records | changed)
        self._take_over(successors, wanted)
        self._http.prune()
        for plan, _ in successors:
            log.info("%s is deployed", plan.name)

    def _load(self, name: str, record: Record) -> None:
        assert record.version
        plan = None
        try:
            plan = self.plan(name, record.version, self._installed.catalog)
            refuse_errors(plan.problems)
            self._units.prepare(wanted := self._wanted(record, plan.units))
        except (DescriptorError, Refused) as error:
            if plan:
                self._units.discard(plan.units)
                plan.close()
            self._fail(name, record, error)
        else:
            self._take_over([(plan, record)], wanted)

    def _take_over(self, successors: Sequence[tuple[Plan, Record]], wanted: dict[PlannedUnit, State]) -> None:
        old = [loaded.plan for plan, _ in successors if (loaded := self.loaded.get(plan.name)) and loaded.plan]
        self.loaded = self.loaded | {
            plan.name: LoadedAssembly(self._signature(record), plan) for plan, record in successors
        }
        self._units.release(wanted)
        for plan, _ in successors:
            self._settle_values(plan.name)
        for plan in old:
            self._bus.deactivate(self._units.keys_of(plan.units))
            plan.close()

    def _fail(self, name: str, record: Record, error: Exception) -> None:
        failure = redact(str(error))
        if name not in self.loaded or self.loaded[name].failure != failure:
            log.error("%s cannot run: %s", name, failure)
        self._unload(name, insist=True)
        retry_at = self._bus.clock.monotonic() + _RETRY_SECONDS if _may_pass(error) else math.inf
        self.loaded = self.loaded | {name: LoadedAssembly(self._signature(record), None, failure, retry_at)}

    def _unload(self, name: str, *, insist: bool = False) -> None:
        if (loaded := self.loaded.get(name)) and loaded.plan:
            self._units.halt(loaded.units, insist=insist)
            self._bus.deactivate(self._units.keys_of(loaded.units))
            loaded.plan.close()
        # Replaced and never changed in place, so that `status` can read it during a deployment.
        self.loaded = {other: each for other, each in self.loaded.items() if other != name}

    def _close_unless_loaded(self, plan: Plan) -> None:
        if all(loaded.plan is not plan for loaded in self.loaded.values()):
            plan.close()

    def _wanted(self, record: Record, units: Sequence[PlannedUnit]) -> dict[PlannedUnit, State]:
        state_of = self._installed.state
        return {
            unit: lowest(record.units.get(unit.name, record.wanted), state_of(unit.component.name)) for unit in units
        }

    def _signature(self, record: Record) -> tuple[str, ...]:
        assert record.version
        known = self._installed.catalog.by_name
        stamps = [known[name].stamp if name in known else "?" for name in record.version.components]
        # Any unit may hold a format or a folder from an archive that extends.
        return record.version.stamp, *stamps, *(each.stamp for each in known.values() if each.extends and each.stamp)

    def _publish(self, records: Mapping[str, Record]) -> None:
        versions = [record.version for record in records.values() if record.version]

        def update(registry: Registry) -> None:
            registry.deployed = [address for version in versions for address in version.provides]
            registry.connections = dict(connection for version in versions for connection in version.connections)

        self._bus.reroute(update)
        self._bus.pause(self._records.paused())
