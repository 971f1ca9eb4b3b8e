"""What is stuck, or has lost its store, is never shown as well."""

import sys
import threading
from contextlib import suppress
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

from grouping import provides
from servers import wait_until
from sidings.api import Outage
from sidings.testing import Harness
from sidings.web.site import serve_admin

HANGS = "import latch\n\ndef handle(exchange, step):\n    latch.began.set()\n    latch.released.wait()\n"


def serve(node):
    """So that commands reach this node."""
    url = serve_admin(node.admin)
    node.node.home.lock.leave_note(mode="serving", url=url)
    return lambda path: (
        urlopen(Request(url + path, headers={"Authorization": f"Bearer {node.node.home.token()}"})).read().decode()
    )


def test_a_step_that_hangs_shows_in_status_metrics_and_one_alert(site, monkeypatch):
    latch = SimpleNamespace(began=threading.Event(), released=threading.Event())
    monkeypatch.setitem(sys.modules, "latch", latch)
    with Harness(site.home, alerts="Pager") as node:
        get, alerts = serve(node), node.record("Pager")
        node.deploy_services(provides("A", "<python:function>work:handle</python:function>"), files={"work.py": HANGS})
        node.send("A", "<a/>")
        try:
            assert latch.began.wait(60)
            assert node.ask("status")["problems"] == []
            for _ in range(2):
                node.clock.jump(300)
                node.node.do_chores()
            assert "A:main is stuck: a step has made no progress for 10 min." in site.run("status", status=1).stdout
            assert 'sidings_stuck_seconds{endpoint="A:main"} 600.0' in get("/metrics")
        finally:
            latch.released.set()
        node.drain()
        assert [[each.message.xml.findtext(name) for name in ("kind", "about", "since")] for each in alerts] == [
            ["stuck", "A:main", "2026-01-05T12:00:00.000+00:00"]
        ]
        assert "Nothing is down or held." in site.run("status").stdout


def test_a_store_that_has_gone_fails_health_status_and_metrics(site):
    with Harness(site.home) as node:
        get = serve(node)
        assert "sidings_store_down 0.0" in get("/metrics")
        for file in site.home.glob("store.db*"):
            file.unlink()
        with suppress(Outage):
            node.put("Q", "<a/>")
        trouble = wait_until(lambda: node.node.bus.trouble)
        with pytest.raises(HTTPError, match="503"):
            get("/healthz")
        said = site.run("status", status=1)
        assert trouble in said.stdout + said.stderr
        assert "sidings_store_down 1.0" in get("/metrics")
