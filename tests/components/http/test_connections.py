"""Callers that connect, and then do not finish."""

import resource
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import requests

import processes
from components.http.peers import connect
from servers import wait_until
from sidings.http import connections as http_connections

HALF_A_HEAD = b"POST /in HTTP/1.1\r\nHost: te"
HALF_A_BODY = b"POST /in HTTP/1.1\r\nHost: test\r\nContent-Length: 4\r\n\r\n<a"
UNIT = """<jbi version="1.0" xmlns="http://java.sun.com/xml/ns/jbi" xmlns:s="urn:sidings" xmlns:my="urn:example"
  xmlns:c="urn:sidings:{}"><services><consumes interface-name="my:Next" service-name="my:Next">
  <s:mep>InOnly</s:mep>{}</consumes></services></jbi>"""


@pytest.fixture
def many_files():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def test_half_sent_requests_stop_neither_files_nor_the_admin_port_nor_other_callers(site, many_files, monkeypatch):
    monkeypatch.setattr(processes, "COMMAND", ["sh", "-c", 'ulimit -n 1024; exec "$@"', "-", *processes.COMMAND])
    units = {"http": "<c:path>/in</c:path>", "filetransfer": "<c:folder>inbox</c:folder><c:quiet-time>0</c:quiet-time>"}
    for name, settings in units.items():
        (site.folder / name).mkdir()
        (site.folder / name / "jbi.xml").write_text(UNIT.format(name, settings))
    (inbox := site.folder / "inbox").mkdir()
    running = site.start(*units)
    [url] = [url for each in site.json("status")["endpoints"] for url in each["urls"]]
    with ExitStack() as connections:
        for number in range(1200):
            connections.enter_context(connect(url)).sendall(HALF_A_BODY if number % 2 else HALF_A_HEAD)
        assert requests.get(f"{running.admin_url}/healthz", timeout=10).status_code == 200
        (inbox / "a.csv").write_text("a\n")
        wait_until(lambda: not list(inbox.glob("*.csv")), timeout=10)
        assert requests.post(url, "<a/>", timeout=15).status_code == 202
        assert site.json("status")["waiting"] == 2
    assert "Too many open files" not in running.log
    assert running.stop() == 0


@pytest.mark.parametrize("earlier", [b"", HALF_A_BODY + b"/>"])
def test_headers_that_drip_in_are_cut_off(node, serve, monkeypatch, earlier):
    monkeypatch.setattr(http_connections, "HEAD_SECONDS", 0.2)
    with connect(serve("<s:mep>InOnly</s:mep>")) as connection:
        if earlier:
            connection.sendall(earlier)
            assert b" 202 " in connection.recv(4096)
        connection.sendall(HALF_A_HEAD)

        def is_cut_off():
            try:
                connection.sendall(b"s")
            except OSError:
                return True

        wait_until(is_cut_off, timeout=5)


def test_a_slow_body_and_an_idle_connection_outlast_the_time_for_headers(node, serve, monkeypatch):
    monkeypatch.setattr(http_connections, "HEAD_SECONDS", 0.2)
    url = serve("<s:mep>InOnly</s:mep>")
    with connect(url) as slow, connect(url) as idle:
        slow.sendall(HALF_A_BODY)
        idle.sendall(HALF_A_BODY + b"/>")
        assert b" 202 " in idle.recv(4096)
        with connect(url) as silent:
            assert silent.recv(1) == b""
        slow.sendall(b"/>")
        idle.sendall(HALF_A_BODY + b"/>")
        assert (b" 202 " in slow.recv(4096), b" 202 " in idle.recv(4096)) == (True, True)


def test_callers_past_the_limit_wait_their_turn_and_no_call_is_cut_off(node, serve, monkeypatch):
    monkeypatch.setattr(http_connections, "MOST", 2)
    monkeypatch.setattr(http_connections, "GRACE_SECONDS", 0.2)
    url, go_on = serve(), threading.Event()
    node.record("Next", lambda _: go_on.wait() and "<ok/>")
    threading.Timer(0.6, go_on.set).start()
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda _: requests.post(url, "<a/>", timeout=20).text, range(8))) == ["<ok/>"] * 8
