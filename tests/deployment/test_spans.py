import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from scripted import provides, source
from sidings.api import Message, Offer
from sidings.node import spans
from sidings.testing import Harness


@pytest.fixture
def collector():
    """It answers once its `may_answer` is set."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            server.may_answer.wait(60)
            server.count += sum(len(scope.spans) for each in request.resource_spans for scope in each.scope_spans)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.count, server.may_answer = 0, threading.Event()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def work_while_it_is_silent(collector, home, steps):
    contexts = []
    with Harness(home, traces=f"http://127.0.0.1:{collector.server_port}") as node:
        node.deploy_services(provides("A", lambda *_: None) + source("A", built=lambda it: contexts.append(it.context)))
        contexts[0].accept(*(Offer("", Message()) for _ in range(steps)))
        node.drain()
        collector.may_answer.set()


def test_no_span_of_a_burst_is_dropped(with_scripted, collector, tmp_path):
    work_while_it_is_silent(collector, tmp_path, 6000)
    assert collector.count == 6000


def test_a_collector_that_hangs_costs_spans_and_no_work(with_scripted, collector, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(spans, "_MOST_WAITING", 100)
    work_while_it_is_silent(collector, tmp_path, 1000)
    assert 0 < collector.count <= 200
    assert caplog.text.count("spans are being dropped") == 1
