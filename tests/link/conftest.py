from contextlib import ExitStack

import pytest

from brokers import Proxy
from link.virtual_hosts import virtual_host
from sidings.bus import sources
from sidings.bus.scheduler import lane
from sidings.link import names, new_queues, reporter
from sidings.testing import Harness


@pytest.fixture(scope="session")
def _kept_host():
    with virtual_host() as made:
        yield made


@pytest.fixture
def broker(_kept_host, monkeypatch):
    """For nodes in this process. A virtual host takes seconds to make, so one is emptied after each test."""
    declared, declare = set(), new_queues._declare
    monkeypatch.setattr(new_queues, "_declare", lambda amqp, queue: declared.add(queue.name) or declare(amqp, queue))
    yield _kept_host
    with _kept_host.channel() as channel:
        channel.exchange_delete(names.EXCHANGE)
        for queue in declared:
            channel.queue_delete(queue)


@pytest.fixture
def proxy(broker):
    with Proxy(broker.url) as made:
        yield made


@pytest.fixture
def hurried(monkeypatch):
    monkeypatch.setattr(reporter, "LOOK_SECONDS", 0.1)
    monkeypatch.setattr(new_queues, "SETTLE_SECONDS", 0)
    for module in (lane, sources):
        monkeypatch.setattr(module, "outage_delay", lambda _: 0.1)


@pytest.fixture
def start(broker, with_scripted, hurried, tmp_path):
    """Starts a live node of that name on the link."""
    with ExitStack() as cleanup:

        def start(name, home="", *, live=True, **settings):
            node = Harness(tmp_path / (home or name), live=live, **({"node": name, "link": broker.url} | settings))
            return cleanup.enter_context(node)

        yield start
