"""The node's figures in Prometheus' text format."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from aiohttp import web

from sidings.admin.operations import Admin
from sidings.api import HttpHandler, Outage
from sidings.bus.metrics import BUCKETS

if TYPE_CHECKING:
    from prometheus_client.core import Metric


class _Collector:
    def __init__(self, admin: Admin) -> None:
        self._admin = admin

    def collect(self) -> Iterator[Metric]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
        from prometheus_client.utils import floatToGoString

        bus = self._admin.node.bus
        counted = bus.metrics
        steps = CounterMetricFamily("sidings_steps", "Steps, by how they ended.", labels=["endpoint", "outcome"])
        for labels, count in list(counted.steps.items()):
            steps.add_metric(labels, count)
        yield steps
        latency = HistogramMetricFamily(
            "sidings_latency_seconds", "From an exchange's arrival in the store to its step's end.", labels=["endpoint"]
        )
        for name, each in list(counted.latencies.items()):
            bounds = map(floatToGoString, BUCKETS)
            latency.add_metric([name], list(zip(bounds, accumulate(each.counts), strict=True)), each.total)
        yield latency
        stuck = GaugeMetricFamily("sidings_stuck_seconds", "For how long it has made no progress.", labels=["endpoint"])
        for endpoint, _, seconds in bus.stuck():
            stuck.add_metric([endpoint], seconds)
        yield stuck
        is_down = bool(bus.trouble)
        try:
            yield from self._gauges(self._admin.ask("status"))
        except Outage:
            is_down = True
        yield GaugeMetricFamily("sidings_store_down", "1 while the store cannot be used.", is_down)

    def _gauges(self, status: dict[str, Any]) -> Iterator[Metric]:
        from prometheus_client.core import GaugeMetricFamily

        def gauge(name: str, about: str, label: str, values: Iterable[tuple[str, float]]) -> Metric:
            family = GaugeMetricFamily(f"sidings_{name}", about, labels=[label])
            for key, value in dict(values).items():
                family.add_metric([key], value)
            return family

        def age(time: str | None) -> float:
            return max(self._admin.node.clock.time() - datetime.fromisoformat(time).timestamp(), 0) if time else 0

        endpoints, sites = status["endpoints"], status.get("sites", ())
        backlogs = {each["name"]: each for each in endpoints} | {each["target"]: each for each in status["unprovided"]}
        backlogs |= {f"queue:{each['name']}": each for each in status["queues"]}
        down = [(each["name"], bool(each["down"])) for each in endpoints]
        down += [("link", bool(status["link"]["down"]))] if "link" in status else []
        failed = [(each["name"], bool(each["failure"])) for each in status["assemblies"]]
        yield gauge(
            "waiting", "Exchanges that wait.", "endpoint", ((n, each["waiting"]) for n, each in backlogs.items())
        )
        ages = ((name, age(each["oldest"])) for name, each in backlogs.items())
        yield gauge("oldest_waiting_seconds", "The age of the oldest exchange that waits.", "endpoint", ages)
        yield GaugeMetricFamily("sidings_held", "Exchanges that are held.", status["held"])
        yield gauge(
            "held_at", "Exchanges that are held.", "endpoint", ((each["name"], each["held"]) for each in endpoints)
        )
        yield gauge("down", "1 while what the endpoint needs is down.", "endpoint", down)
        yield gauge("assembly_failed", "1 while the assembly cannot run on this node.", "assembly", failed)
        yield GaugeMetricFamily(
            "sidings_silent_sites", "Sites that stopped reporting.", sum(s["silent"] for s in sites)
        )
        paused = bool(self._admin.node.bus.intake_closed)
        yield GaugeMetricFamily("sidings_intake_closed", "1 while the disk is nearly full.", paused)


def metrics_handler(admin: Admin) -> HttpHandler:
    async def serve(request: web.BaseRequest) -> web.Response:
        # Imported at the first scrape, so that a node that is never scraped does not pay for it.
        from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

        body = await asyncio.to_thread(generate_latest, _Collector(admin))
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    return serve
