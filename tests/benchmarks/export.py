"""Exporting and polling on PostgreSQL, with default settings. Exits with 1 if a target is missed.

An export is timed in a running node, from the message that starts it until its file is in a folder,
against `psql \\copy` into a file.
Polling is timed from the source's start until one `python` unit has handled every row, against the three hops.
"""

import argparse
import filecmp
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import hops

import servers
from processes import Site
from sidings.cli.commands.running import tune_the_interpreter

QUERY = "SELECT id, shop, sku, name, price, day FROM prices"
FILL = """CREATE TABLE prices AS SELECT n AS id, 'shop-' || mod(n, 500) AS shop, lpad(n::text, 9, '0') AS sku,
    'Toaster, model ' || mod(n, 977) AS name, (mod(n, 99999) / 100.0)::numeric(10, 2) AS price,
    date '2026-01-01' + mod(n, 365) AS day, false AS sent FROM generate_series(1, {rows}) AS n"""
EXPORT = f"""flows:
  prices:
    steps:
      - sql: {{url: "${{Url}}", statement: "{QUERY}", result: csv}}
      - filetransfer: {{folder: out, filename: prices.csv, if-exists: replace}}
"""
POLL = """flows:
  polled:
    from: {{sql: {{url: "${{Url}}", {way}}}}}
    steps: [python: {{function: "sink:take"}}]
"""
WAYS = {
    "cursor": f'query: "{QUERY}", cursor: id',
    "mark": f'query: "{QUERY} WHERE NOT sent", mark: "UPDATE prices SET sent = true WHERE id = :id"',
}
SINK = """import pathlib, time
times = []
def take(exchange, step):
    if not times or exchange.message.content.startswith(b'{{"id":{rows},'):
        times.append(time.monotonic())
        pathlib.Path({file!r}).write_text(str(times[-1] - times[0]))
"""
MOST_MB = 200


@contextmanager
def prices(rows):
    with tempfile.TemporaryDirectory() as folder, servers.new_database("postgresql", Path(folder)) as database:
        database.run(FILL.format(rows=rows))
        database.run("ALTER TABLE prices ADD PRIMARY KEY (id); CREATE INDEX ON prices (id) WHERE NOT sent")
        database.run("VACUUM ANALYZE prices")
        yield Path(folder), database


def peak_mb(node):
    status = Path(f"/proc/{node.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def timed(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def measure_export(rows, rounds):
    """Our seconds, psql's, and our peak memory."""
    with prices(rows) as (folder, database), Site(folder, Url=database.url) as site:
        (folder / "prices.yaml").write_text(EXPORT)
        node, ours, theirs = site.start("prices.yaml"), [], []
        psql = ["psql", "-q", database.url, "-c", f"\\copy ({QUERY}) to '{folder}/psql.csv' csv header"]
        (folder / "out").mkdir()
        written = folder / "out/prices.csv"
        for _ in range(rounds):
            theirs.append(timed(lambda: subprocess.run(psql, check=True)))
            id = site.run("send", "prices").stderr.split()[-1].rstrip(".")
            servers.wait_until(written.exists, 600, 0.2)
            assert filecmp.cmp(written, folder / "psql.csv", shallow=False)
            written.unlink()
            accepted, exported, delivered = site.json("trace", id)[0]["steps"]
            print(
                f"The export took {exported['seconds']:.2f} s, and its copy {delivered['seconds']:.2f} s.",
                file=sys.stderr,
            )
            until_delivery = datetime.fromisoformat(delivered["time"]) - datetime.fromisoformat(accepted["time"])
            ours.append(until_delivery.total_seconds() + delivered["seconds"])
        return statistics.median(ours), statistics.median(theirs), peak_mb(node)


def measure_polling(way, rows):
    """Rows a second, and peak memory."""
    with (
        prices(rows) as (folder, database),
        servers.new_database("postgresql", folder) as store,
        Site(folder, Url=database.url, SIDINGS_STORE=store.url) as site,
    ):
        seconds = folder / "seconds"
        (folder / "polled.yaml").write_text(POLL.format(way=WAYS[way]))
        (folder / "sink.py").write_text(SINK.format(rows=rows, file=str(seconds)))
        node = site.start("polled.yaml")
        return rows / servers.wait_until(
            lambda: seconds.exists() and float(seconds.read_text() or 0), 7200, 0.2
        ), peak_mb(node)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["export", *WAYS])
    parser.add_argument("--exported", type=int, default=2_000_000)
    parser.add_argument("--polled", type=int, default=200_000, help="With 10000000, it shows that memory stays flat.")
    parser.add_argument("--rounds", type=int, default=3)
    options, verdicts = parser.parse_args(), []

    def report(text, is_met):
        verdicts.append(is_met)
        print(f"{text}: {'met' if is_met else 'MISSED'}", flush=True)

    if "export" in options.parts:
        ours, psql, megabytes = measure_export(options.exported, options.rounds)
        report(
            f"Export: {ours:.2f} s against psql's {psql:.2f} s, {ours / psql:.2f} times, at most 2", ours <= 2 * psql
        )
        report(f"Export: {megabytes:.0f} MB, at most {MOST_MB}", megabytes <= MOST_MB)
    if ways := [each for each in WAYS if each in options.parts]:
        tune_the_interpreter()
        with hops.sidings_hops("postgresql") as (rate, _):
            hopping = statistics.median(rate() for _ in range(options.rounds))
    for way in ways:
        ours, megabytes = measure_polling(way, options.polled)
        figures = f"{ours:,.0f} a second against three hops' {hopping:,.0f}, {ours / hopping:.2f} times"
        report(f"Polling with {way}: {figures}, at least 0.5", ours >= hopping / 2)
        report(f"Polling with {way}: {megabytes:.0f} MB, at most {MOST_MB}", megabytes <= MOST_MB)
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
