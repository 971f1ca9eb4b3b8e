"""Exports each step as an OpenTelemetry span. The flow is the trace, and the exchange is the span."""

from __future__ import annotations

import logging
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from sidings.api import JournalEntry, import_extra

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan

# Whether each outcome that ends a step is an error.
_ENDINGS = {"done": False, "replied": False, "fault": True, "failed": True, "held": True}
_BATCH = 2048
_MOST_WAITING = 32_768
_GATHERING_SECONDS = 2
_CLOSING_SECONDS = 15
# A little more than an export costs. A slow collector can take no more than this from each step.
_MOST_SECONDS_PER_SPAN = 0.0002
log = logging.getLogger(__name__)


class Spans:
    """A busy bus leaves the exporter's thread too little of the interpreter, so it gives way when that falls behind.

    The SDK's own batching has no way to do so, and drops spans however long its queue is.
    """

    def __init__(self, url: str, node_name: str) -> None:
        exporters = import_extra("opentelemetry.exporter.otlp.proto.http.trace_exporter", "otel")
        from opentelemetry.sdk.resources import Resource

        self._resource = Resource.create({"service.name": "sidings", "service.instance.id": node_name})
        self._exporter = exporters.OTLPSpanExporter(url.rstrip("/").removesuffix("/v1/traces") + "/v1/traces")
        self._waiting: deque[JournalEntry] = deque()
        self._changed = threading.Condition()
        self._is_closing = self._is_dropping = self._is_down = False
        self._thread = threading.Thread(target=self._export_until_closed, name="spans", daemon=True)
        self._thread.start()

    def observe(self, entries: Sequence[JournalEntry]) -> None:
        ended = [entry for entry in entries if entry.outcome in _ENDINGS and entry.flow]
        with self._changed:
            room = _MOST_WAITING - len(self._waiting)
            if len(ended) > room and not self._is_dropping:
                self._is_dropping = True
                log.warning("spans are being dropped, since the collector does not keep up")
            self._waiting += ended[:room]
            if len(self._waiting) >= _BATCH:
                self._changed.notify_all()
            self._changed.wait_for(
                lambda: self._is_down or len(self._waiting) < _MOST_WAITING // 2, len(ended) * _MOST_SECONDS_PER_SPAN
            )

    def close(self) -> None:
        with self._changed:
            self._is_closing = True
            self._changed.notify_all()
        self._thread.join(_CLOSING_SECONDS)
        self._exporter.shutdown()

    def _export_until_closed(self) -> None:
        from opentelemetry.sdk.trace.export import SpanExportResult

        for batch in self._batches():
            try:
                self._is_down = self._exporter.export(list(map(self._span, batch))) is not SpanExportResult.SUCCESS
            except Exception:
                log.exception("spans could not be exported")
            if self._is_down and self._is_closing:
                return

    def _batches(self) -> Iterator[list[JournalEntry]]:
        while self._waiting or not self._is_closing:
            with self._changed:
                self._changed.wait_for(lambda: self._is_closing or len(self._waiting) >= _BATCH, _GATHERING_SECONDS)
                batch = [self._waiting.popleft() for _ in range(min(len(self._waiting), _BATCH))]
                self._is_dropping &= bool(batch)
                self._changed.notify_all()
            if batch:
                yield batch

    def _span(self, entry: JournalEntry) -> ReadableSpan:
        from opentelemetry.sdk.trace import ReadableSpan
        from opentelemetry.trace import SpanContext, Status, StatusCode, TraceFlags

        def context(id: str) -> SpanContext:
            return SpanContext(int(entry.flow, 16), int(id[:16], 16), False, TraceFlags(TraceFlags.SAMPLED))

        return ReadableSpan(
            entry.place,
            context(entry.exchange),
            context(entry.cause) if entry.cause else None,
            self._resource,
            {"sidings.id": entry.exchange, "sidings.outcome": entry.outcome, "sidings.summary": entry.summary},
            status=Status(StatusCode.ERROR if _ENDINGS[entry.outcome] else StatusCode.UNSET),
            start_time=int(entry.time * 1e9),
            end_time=int((entry.time + entry.seconds) * 1e9),
        )
