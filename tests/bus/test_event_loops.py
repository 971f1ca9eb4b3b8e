"""Calls that a coroutine makes, as the HTTP services do."""

import asyncio
import threading

import pytest

from scripted import provides
from sidings.api import Outage, OutcomeUnknown
from sidings.bus.scheduler.lane import Lane


@pytest.fixture
def stalling(scripted_node, monkeypatch):
    """A node whose A counts as quick, and answers `slow` only once the test lets it."""
    go = threading.Event()

    def handle(exchange, step):
        assert exchange.message.content != b"slow" or go.wait(30)
        step.reply(exchange.message)

    monkeypatch.setattr(Lane, "is_quick", True)
    scripted_node.deploy_services(provides("A", handle))
    yield scripted_node, go
    go.set()


def test_a_step_that_stalls_keeps_neither_the_loop_nor_later_calls_waiting(stalling):
    node, go = stalling

    async def main():
        slow, *quick = [node.begin_call("A", content) for content in ("slow", "1", "2")]
        first = [(await each).content for each in quick]
        go.set()
        return [*first, (await slow).content]

    assert asyncio.run(main()) == [b"1", b"2", b"slow"]


def test_each_call_ends_at_its_own_deadline(stalling):
    node, go = stalling

    async def ask(timeout):
        return (await node.begin_call("A", "slow", timeout=timeout)).content

    async def main():
        patient, *hasty = [asyncio.create_task(ask(timeout)) for timeout in (60, 0.2, 0.1)]
        late = await asyncio.gather(*hasty, return_exceptions=True)
        go.set()
        return [isinstance(each, Outage | OutcomeUnknown) for each in late], await patient

    assert asyncio.run(main()) == ([True, True], b"slow")
