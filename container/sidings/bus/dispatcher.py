"""Gives the workers the scheduler's next steps, and tells the scheduler what they came to."""

import logging
from collections.abc import Callable

from sidings.bus.binding import Binding
from sidings.bus.endpoints import Endpoints
from sidings.bus.metrics import Metrics
from sidings.bus.runner import Runner
from sidings.bus.scheduler.scheduler import Scheduler
from sidings.bus.scheduler.work import Down, Ending, Task, Write
from sidings.bus.step import StepServices
from sidings.store.database import StoreDown

log = logging.getLogger(__name__)


class Dispatcher:
    """All but `run` need the bus's lock."""

    def __init__(
        self,
        scheduler: Scheduler,
        endpoints: Endpoints,
        runner: Runner,
        services: StepServices,
        metrics: Metrics,
        on_write: Callable[[], None],
        on_idle: Callable[[], None],
    ) -> None:
        self._scheduler, self._bindings, self._runner, self._metrics = scheduler, endpoints.bindings, runner, metrics
        self._clock, self._uncommitted = services.clock, services.uncommitted
        self._on_write, self._on_idle = on_write, on_idle
        self._reported_down: set[str] = set()

    def has_tasks(self) -> bool:
        return bool(self._scheduler.startable)

    def take(self) -> tuple[tuple[Task, Binding], bool] | None:
        if task := self._scheduler.next_step(self._clock.monotonic()):
            return (task, self._bindings[task.lane]), self._scheduler.lanes[task.lane].is_quick
        self._on_idle()
        return None

    def run(self, taken: tuple[Task, Binding]) -> Write:
        return self._runner.run(*taken)

    def finish(self, taken: tuple[Task, Binding], write: Write) -> None:
        task, binding = taken
        if write.task is None and (reply := write.on_end):
            # A call that changed nothing waits for no commit.
            write.on_end = None
            reply(None)
        if self._scheduler.finished(task, write, self._clock.monotonic()):
            self._record(task, binding, write)
        elif write.on_end:
            write.on_end(StoreDown("The store failed, or the endpoint was replaced, while this step ran."))
        self._on_write()

    def stuck(self) -> list[tuple[Task, str, float]]:
        """The steps that have shown no progress for too long, each with its endpoint's name and its age."""
        now, steps = self._clock.monotonic(), self._runner.running
        tasks = [task for lane in self._scheduler.lanes.values() for task in lane.running]
        ages = [
            (task, self._bindings[task.lane], now - step.last_progress) for task in tasks if (step := steps.get(task))
        ]
        return [(task, binding.name, age) for task, binding, age in ages if age >= binding.stuck_after]

    def _record(self, task: Task, binding: Binding, write: Write) -> None:
        if binding.endpoint.stateful and write.changes:
            self._uncommitted.add(write.changes[0])
        if write.ending is not Ending.RETRY:
            age = self._clock.time() - task.stored.stored_at if task.stored else 0
            self._metrics.latencies[binding.name].add(max(age, write.seconds))
        if write.outage or binding.name in self._reported_down:
            self._report_outage(binding.name, self._scheduler.lanes[task.lane].down)

    def _report_outage(self, name: str, down: Down | None) -> None:
        if down and name not in self._reported_down:
            log.warning("%s is down: %s", name, down.reason)
            self._reported_down.add(name)
        elif not down:
            log.info("%s is up again", name)
            self._reported_down.discard(name)
