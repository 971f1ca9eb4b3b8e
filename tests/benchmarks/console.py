"""The processor time of a page of each list of the console, with many files held on a SQLite store.

Each figure is the worst of five answers, the first among them. Exits with 1 if any page takes 0.2 s or more.
docs/console.md has figures.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import msgspec

from sidings.api import Address, Message, Offer, Output
from sidings.bus import intake
from sidings.testing import Harness

BATCH = 1000
MOST_SECONDS = 0.2
TOWNS = ("Nîmes", "Caen", "Lille", "Besançon", "Brest")
LOAD = Output("", Address("{urn:example}Load"))


def offer(node, number):
    shop = f"{TOWNS[number % len(TOWNS)]}-{number // len(TOWNS) % 2000}"
    name = f"{shop}-2026-12-{number % 28 + 1:02}.csv"
    message = Message(b"<load/>", environment={"File/Name": name}, attachments=(node.attach(name, bytes(2000)),))
    reason = f'{name}, line {number % 900 + 2}, column unit_price: "4.9.9" is not a number. Nothing was loaded.'
    return Offer("", message, origin=shop, subject=name, refusal=reason)


def worst_of_five(node, operation, arguments):
    seconds = []
    for _ in range(5):
        began = time.process_time()
        answer = node.admin.run(operation, msgspec.json.encode(arguments))
        seconds.append(time.process_time() - began)
    return max(seconds), msgspec.json.decode(answer)["total"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--held", type=int, default=50_000)
    held = parser.parse_args().held
    missed = False
    with tempfile.TemporaryDirectory() as home, Harness(Path(home)) as node:
        for start in range(0, held, BATCH):
            offers = [(offer(node, number), LOAD) for number in range(start, min(start + BATCH, held))]
            intake.accept(node.node.bus, "folder", "bench", offers)
        node.ask("status")
        for operation in ("failed_page", "trace_page", "files_page"):
            for arguments in ({}, {"offset": held - 50}, {"search": "2026"}, {"search": "02 NIMES"}, {"search": "zz"}):
                seconds, total = worst_of_five(node, operation, arguments)
                missed |= seconds >= MOST_SECONDS
                print(f"{operation:12} {arguments!s:24} {total:7,} match {seconds:6.3f} s", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
