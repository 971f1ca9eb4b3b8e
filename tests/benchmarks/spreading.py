"""Steps that compute, on one node and on several that share a store. Each node is a process."""

import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import servers
from processes import Site

STEPS = 3000
FUNCTIONS = """import time

def spread(exchange, step):
    for _ in range(int(exchange.message.xml.text)):
        step.send("out", exchange.message, order_key="")

def compute(exchange, step):
    until = time.thread_time() + 0.005
    while time.thread_time() < until:
        sum(range(1000))
"""
UNIT = """<jbi version="1.0" xmlns="http://java.sun.com/xml/ns/jbi" xmlns:my="urn:example"
    xmlns:python="urn:sidings:python"><services>
  <provides interface-name="my:Spread" service-name="my:Spread" endpoint-name="main">
    <python:function>work:spread</python:function>
  </provides>
  <provides interface-name="my:Compute" service-name="my:Compute" endpoint-name="main">
    <python:function>work:compute</python:function>
  </provides>
  <consumes interface-name="my:Compute" service-name="my:Compute"/>
</services></jbi>"""
WAITING = "SELECT count(*) FROM sidings_exchanges WHERE channel ~ 'Compute'"


def steps_a_second(nodes):
    """Over the middle of a backlog, when every node is at work."""
    with (
        tempfile.TemporaryDirectory() as folder,
        servers.new_database("postgresql", Path(folder)) as store,
        # One connection, since opening one for each look would take a sixth of a core from the nodes.
        store.engine.connect() as watcher,
        ExitStack() as running,
    ):
        (unit := Path(folder, "unit")).mkdir()
        (unit / "jbi.xml").write_text(UNIT)
        (unit / "work.py").write_text(FUNCTIONS)
        sites = [running.enter_context(Site(Path(folder, str(n)), SIDINGS_STORE=store.url)) for n in range(nodes)]
        sites[0].run("deploy", unit)
        for site in sites:
            site.start()

        def when_down_to(most):
            def is_down():
                counts.append(watcher.exec_driver_sql(WAITING).scalar())
                return any(counts) and counts[-1] <= most

            servers.wait_until(is_down, 300, pause=0.1)
            return time.perf_counter(), counts[-1]

        counts = []
        sites[0].run("send", "Spread", input=f"<count>{STEPS}</count>")
        (began, before), (ended, after) = when_down_to(0.8 * STEPS), when_down_to(0.2 * STEPS)
        assert all(site.json("failed") == [] for site in sites)
        return (before - after) / (ended - began)
