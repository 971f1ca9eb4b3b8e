"""The endpoint, with the operations of Petals' Talend engine."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from sidings.api import Context, Exchange, Message, Provider, Rejected, Step
from sidings_components.job import groups
from sidings_components.job.declared import DeclaredJob
from sidings_components.job.messages import OPERATIONS, Request
from sidings_components.job.settings import JobSettings
from sidings_components.job.talend import TalendExport


class Job(Provider[JobSettings]):
    operations = OPERATIONS

    def __init__(self, settings: JobSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._job = TalendExport(settings, context) if settings.class_name else DeclaredJob(settings, context)
        if settings.class_name:
            self.stuck_after += settings.run_limit.total_seconds()
        self.offered = not settings.class_name
        self.strict_order = any(each.mode in ("upsert", "replace") for each in (settings, *settings.files))
        self.admin_operations = () if settings.class_name else ("start_afresh",)
        self.keeper = self._job.keeper if isinstance(self._job, DeclaredJob) else None
        if settings.singleton:
            self.workers = 1
        elif isinstance(self._job, DeclaredJob) and self._job.shares_commits:
            self.workers = groups.WORKERS

    def check_request(self, operation: str, sample: Message) -> None:
        if isinstance(self._job, TalendExport):
            self._job.check(operation, Request(sample))

    def handle(self, exchange: Exchange, step: Step) -> None:
        if exchange.operation not in ("", *OPERATIONS):
            raise Rejected(f'A job has no operation "{exchange.operation}". Use {" or ".join(OPERATIONS)}.')
        request = Request(exchange.message)
        if request.parts("in-data-bean"):
            raise Rejected("A job cannot take rows as in-data-bean. Attach them as a file.")
        if reply := self._job.run(exchange, request, step):
            step.reply(reply)

    def series(self, exchange: Exchange) -> str:
        return self._job.series(exchange) if isinstance(self._job, DeclaredJob) else ""

    def blocks_later(self, exchange: Exchange) -> bool:
        return isinstance(self._job, DeclaredJob) and self._job.blocks_later(exchange)

    def administer(self, operation: str, arguments: Mapping[str, Any], step: Step) -> list[str]:
        return self._job.start_afresh() if isinstance(self._job, DeclaredJob) else []

    def close(self) -> None:
        self._job.close()
