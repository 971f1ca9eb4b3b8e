"""The bus against its peers, as ratios in one run, with default settings. docs/evidence.md has the figures.

Name the parts to run only those: hops, nodes, http, files, start. Exits with 1 if a target is missed.
"""

import os
import shutil
import statistics
import sys
import tempfile
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import hops
import processes_at_work as work
import spreading

import servers
from processes import COMMAND, EXAMPLES, Site
from sidings.cli.commands.running import tune_the_interpreter
from sidings.exchange.system import use_one_heap
from sidings.testing import Harness

ROUNDS = 3
BACKLOG = 1_000_000
figures = defaultdict(list)
misses = []


def median(name):
    return statistics.median(figures[name])


def compare(what, ours, peer, unit, *, least=None, most=None):
    """With no target, the ratio is only shown."""
    ratio = median(ours) / median(peer)
    is_met = (least or 0) <= ratio <= (most or ratio)
    misses.extend([] if is_met else [what])
    target = f"at least {least}" if least else f"at most {most}" if most else ""
    verdict = target and ("met" if is_met else "MISSED")
    numbers = " against ".join(f"{median(each):,.{0 if median(each) > 20 else 2}f}" for each in (ours, peer))
    print(f"| {what} | {numbers} {unit} | {ratio:.2f} | {target} | {verdict} |", flush=True)


@contextmanager
def new_site(template):
    with tempfile.TemporaryDirectory() as folder, Site(Path(folder)) as site:
        if template:
            shutil.copytree(template, site.home)
            os.sync()
        yield site


def measure_hops(_):
    tune_the_interpreter()
    rabbits = [(kind, prefetch) for kind in ("classic", "quorum") for prefetch in (64, 256, 1024)]
    for each in rabbits:
        with hops.RabbitHops(*each) as rabbit:
            figures[each].append(rabbit.rate())
    best = max(rabbits, key=median)
    print(f"RabbitMQ is fastest with {best[0]} queues and a prefetch of {best[1]}.", file=sys.stderr)
    for kind in ("sqlite", "postgresql"):
        with hops.sidings_hops(kind) as plain, hops.sidings_hops(kind, BACKLOG) as laden:
            for _ in range(ROUNDS):
                with hops.RabbitHops(*best) as rabbit, hops.RabbitHops("classic", 64) as quickest:
                    figures["rabbit rate"].append(rabbit.rate())
                    figures["rabbit latency"].append(quickest.latency() * 1000)
                for name, (rate, latency) in ((kind, plain), (f"{kind} laden", laden)):
                    figures[f"{name} rate"].append(rate())
                    figures[f"{name} latency"].append(latency() * 1000)
        compare(f"Three hops on {kind}, to RabbitMQ", f"{kind} rate", "rabbit rate", "a second", least=1.25)
        compare(f"One message on {kind}, to RabbitMQ", f"{kind} latency", "rabbit latency", "ms", most=3)
        compare(f"Three hops on {kind} with a backlog", f"{kind} laden rate", f"{kind} rate", "a second", least=0.8)
        compare(f"One message on {kind} with a backlog", f"{kind} laden latency", f"{kind} latency", "ms", most=1.25)
    with hops.sidings_hops("postgresql", company=True) as (rate, latency):
        figures["claiming rate"] = [rate() for _ in range(ROUNDS)]
        figures["claiming latency"] = [latency() * 1000 for _ in range(ROUNDS)]
    compare("Three hops with a second node, to RabbitMQ", "claiming rate", "rabbit rate", "a second", least=1.15)
    compare("One message with a second node, to RabbitMQ", "claiming latency", "rabbit latency", "ms", most=3)


def measure_nodes(_):
    for _ in range(ROUNDS):
        for nodes in (1, 2):
            figures[f"{nodes} computing"].append(spreading.steps_a_second(nodes))
    compare("A python step of 5 ms on two nodes, to one", "2 computing", "1 computing", "a second", least=1.7)


def measure_http(laden):
    for _ in range(ROUNDS):
        for name, template in (("http", None), ("http laden", laden)):
            with new_site(template) as site:
                site.start(EXAMPLES / "quote", "--http", f"127.0.0.1:{(port := servers.free_port())}")
                figures[name].append(work.requests_a_second(site.folder, port))
        with new_site(None) as site, work.node_red(site.folder, port := servers.free_port()):
            figures["node-red http"].append(work.requests_a_second(site.folder, port))
    compare("HTTP, XSLT, reply, to Node-RED", "http", "node-red http", "a second", least=1.8)
    compare("HTTP with a backlog", "http laden", "http", "a second", least=0.8)


def measure_files(laden):
    for _ in range(ROUNDS):
        for name, template in (("files", None), ("files laden", laden)):
            with new_site(template) as site:
                figures[name].append(work.files_a_second(site))
        with new_site(None) as site:
            figures["bare files"].append(work.bare_files_a_second(site.folder))
    # The loop's rate goes by the disk's, which varies almost twofold.
    figures["best bare files"] = [max(figures["bare files"])]
    compare("Small files, to a bare loop's best run", "files", "best bare files", "a second", least=0.3)
    compare("Small files with a backlog", "files laden", "files", "a second", least=0.8)


def measure_start(laden):
    def note(name, running):
        with running as (process, seconds):
            figures[f"{name} start"].append(seconds)
            figures[f"{name} memory"].append(work.idle_megabytes(process))

    with new_site(None) as plain, new_site(laden) as heavy, new_site(None) as peer:
        for site in (plain, heavy):
            (site.folder / "drop").mkdir()
            site.run("deploy", *work.MAIN_JOB)
        for _ in range(2 * ROUNDS + 1):
            for name, site in (("plain", plain), ("laden", heavy)):
                command = [*COMMAND, "run", "--admin", admin := f"127.0.0.1:{servers.free_port()}"]
                note(name, work.started(command, f"http://{admin}/healthz", cwd=site.folder, env=site.environment))
            note("node-red", work.node_red(peer.folder, servers.free_port()))
    compare("Start to ready, to Node-RED", "plain start", "node-red start", "s", most=1)
    compare("Idle memory, to Node-RED", "plain memory", "node-red memory", "MB", most=0.7)
    compare("Start with a backlog", "laden start", "plain start", "s", most=1.25)


PARTS = {
    "hops": (measure_hops, ()),
    "nodes": (measure_nodes, ()),
    "http": (measure_http, ("npm", "wrk")),
    "files": (measure_files, ()),
    "start": (measure_start, ("npm",)),
}


def main(names):
    use_one_heap()
    print(f"Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores.\n", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        laden = Path(folder, "home")
        if set(names) - {"hops", "nodes"}:
            with Harness(laden) as harness:
                hops.add_backlog(harness.node, BACKLOG)
        for measure, programs in (PARTS[name] for name in names):
            if missing := [each for each in programs if not shutil.which(each)]:
                print(f"Left out: {measure.__name__} needs {' and '.join(missing)}.")
                continue
            if "npm" in programs:
                work.install_node_red()
            measure(laden)
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or list(PARTS)))
