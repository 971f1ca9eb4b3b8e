"""The link, on a RabbitMQ of its own: a large file between real nodes, and many shops closing at one moment.

Exits with 1 if a node needs more memory than docs/sites.md says, or if a row is lost or doubled.
"""

import argparse
import hashlib
import os
import re
import resource
import shutil
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

sys.path.insert(0, str(Path(__file__).parent.parent))

import msgspec
import pytest

import servers
from brokers import PrivateRabbit
from processes import EXAMPLES, Site
from servers import wait_until
from sidings.api import Address, Attachment, Message, Outage
from sidings.bus.clock import Clock
from sidings.bus.scheduler.work import outage_delay
from sidings.exchange.exchange import new_id
from sidings.link import names, wire
from sidings.link.broker import Broker
from sidings.link.publisher import Publisher
from sidings.link.transfers import Transfer

MEMORY_TARGET_MB = 200
HEADER = "shop,order_id,sold_on,sku,product,quantity,unit_price,note\n"
COLLECTOR = Address("{http://petals.ow2.org/talend/}CommandsCollectorService", "CommandsCollectorEndpoint")
REQUEST = b'<executeJobOnly xmlns="http://petals.ow2.org/talend/"/>'


def peak_mb(running):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{running.process.pid}/status").read_text())[1]) * 1024 / 1e6


def cpu_seconds(running):
    fields = Path(f"/proc/{running.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def rows_of(shop, numbers, note=""):
    return "".join(
        f"{shop},{each:09},2026-12-14,{each % 50_000:05},Food Processor,2,36.99,{note}\n" for each in numbers
    )


def start(cleanup, folder, name, rabbit, *assemblies, **environment):
    site = cleanup.enter_context(Site(folder / name, SIDINGS_NODE=name, SIDINGS_LINK=rabbit.url, **environment))
    return site, site.start(*assemblies)


def large_file(rabbit, folder, kind, megabytes):
    with ExitStack() as cleanup:
        store, target = (cleanup.enter_context(servers.new_database(each, folder)) for each in (kind, "postgresql"))
        drop, count = folder / "drop", 0
        drop.mkdir()
        with (folder / "large.csv").open("w") as file:
            file.write(HEADER)
            while file.tell() < megabytes * 1e6:
                file.write(rows_of("lyon", range(count, count := count + 1000), "n" * 450))
        settings = {"SIDINGS_STORE": store.url, "DatabaseUrl": target.url}
        central, central_node = start(cleanup, folder, "central", rabbit, EXAMPLES / "central", **settings)
        # So that the crossing is measured apart from the load.
        central.run("pause", "CommandsCollectorService")
        _, shop_node = start(cleanup, folder, "lyon", rabbit, EXAMPLES / "shop", DropInDirectory=str(drop))
        idle, began = peak_mb(shop_node), time.monotonic()
        (folder / "large.csv").rename(drop / "large.csv")
        wait_until(lambda: store.count("sidings_exchanges"), 3600, pause=0.2)
        seconds, peaks = time.monotonic() - began, [peak_mb(shop_node), peak_mb(central_node)]
        central.run("resume", "CommandsCollectorService")
        wait_until(lambda: not store.count("sidings_exchanges"), 3600, pause=0.5)
        print(
            f"{megabytes:,} MB from a shop's folder to central's store on {kind}: {seconds:.0f} s. Peak memory: "
            f"shop {peaks[0]:.0f} MB ({idle:.0f} idle), central {peaks[1]:.0f} MB "
            f"({peak_mb(central_node):.0f} once loaded)"
        )
        return max(peaks) < MEMORY_TARGET_MB and target.count("commands") == count


def simulate_shop(broker, name, rows, together):
    """The link's own sending code on a connection of its own, with no folder or store behind it."""
    data, store = (HEADER + rows_of(name, range(rows))).encode(), new_id()
    file = Attachment("day.csv", len(data), hashlib.sha256(data).hexdigest(), inline=data)
    request = wire.Request(new_id(), wire.Contents.of(Message(REQUEST, attachments=(file,))), "executeJobOnly")
    report = msgspec.msgpack.encode(wire.Report("simulated", 0, 0, (), name, store, store, serving=True))
    bus = SimpleNamespace(store=SimpleNamespace(id=store), clock=Clock())
    with closing(Publisher(broker, name)) as publisher:
        if together:
            together.wait()
        transfer = Transfer(bus, name, request.id, request, [file], file.name)
        for failures in range(1, 50):
            try:
                transfer.send(publisher, names.queue_for(COLLECTOR).route)
                return publisher.publish(names.REPORTS, [(wire.Headers(name, store, wire.digest(report)), report)])
            except Outage:
                time.sleep(outage_delay(failures))
        raise SystemExit(f"{name} could not reach the broker.")


def timed(work):
    began = time.monotonic()
    return work(), time.monotonic() - began


def closing_time(rabbit, folder, shops, rows, at_once):
    with ExitStack() as cleanup:
        store, target = (
            cleanup.enter_context(servers.new_database(each, folder)) for each in ("postgresql", "mariadb")
        )
        settings = {"SIDINGS_STORE": store.url, "DatabaseUrl": target.url}
        central, first = start(cleanup, folder, "central-1", rabbit, EXAMPLES / "central", **settings)
        nodes = [first, start(cleanup, folder, "central-2", rabbit, **settings)[1]]
        wait_until(lambda: store.run("SELECT 1 FROM sidings_state"))
        broker, at_once = Broker(rabbit.url, folder), min(shops, at_once)
        together, cpu_before = threading.Barrier(at_once + 1), sum(map(cpu_seconds, nodes))
        with ThreadPoolExecutor(at_once) as pool:
            sending = [
                pool.submit(simulate_shop, broker, f"shop-{each}", rows, each < at_once and together)
                for each in range(shops)
            ]
            together.wait()
            began = time.monotonic()
            for each in sending:
                each.result()
        sent = time.monotonic() - began
        wait_until(lambda: target.count("sidings_receipts") == shops, 3600, pause=0.25)
        loaded, cpu = time.monotonic() - began, sum(map(cpu_seconds, nodes)) - cpu_before
        wait_until(lambda: not store.count("sidings_exchanges"))
        found, files_seconds = timed(lambda: central.json("files"))
        status, status_seconds = timed(lambda: central.json("status"))
        print(
            f"{shops:,} shops with {rows:,} rows each, two central nodes, MariaDB: all sent after {sent:.1f} s, "
            f"all loaded after {loaded:.1f} s. Central used {cpu:.1f} s of CPU, and {max(map(peak_mb, nodes)):.0f} MB "
            f"a node. `sidings files` took {files_seconds:.1f} s, and `sidings status` {status_seconds:.1f} s"
        )
        [counts] = target.run("SELECT count(*), count(DISTINCT shop, order_id) FROM commands")
        return counts == (shops * rows,) * 2 and len(found["sites"]) == len(status["sites"]) == shops


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000, help="the large file's size; 0 leaves it out")
    parser.add_argument("--shops", type=int, default=500, help="0 leaves them out")
    parser.add_argument("--rows", type=int, default=1000, help="in each shop's file; up to 50,000")
    parser.add_argument("--at-once", type=int, default=500, help="how many shops are connected at one time")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    if not shutil.which("rabbitmq-server"):
        return print("link: skipped, rabbitmq-server is not installed")
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 2**16), most_files))
    runs = [(large_file, kind, options.megabytes) for kind in ("sqlite", "postgresql") if options.megabytes]
    runs += [(closing_time, options.shops, options.rows, options.at_once)] if options.shops else []
    held = []
    for run, *arguments in runs:
        with tempfile.TemporaryDirectory() as scratch, closing(PrivateRabbit(Path(scratch))) as rabbit:
            rabbit.start()
            try:
                held.append(run(rabbit, Path(scratch), *arguments))
            except pytest.skip.Exception as reason:
                print(f"{run.__name__}: skipped, {reason}")
    return None if all(held) else sys.exit(f"{held.count(False)} of {len(held)} runs missed their target.")


if __name__ == "__main__":
    main()
