"""`sidings load` of other formats against its own load of the same rows as CSV: whole processes, taking turns.

A workbook is measured against openpyxl, which only reads it. Exits with 1 if a target of docs/formats.md is missed.
"""

import argparse
import csv
import gzip
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import date
from decimal import Decimal
from itertools import islice
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

import pytest

import servers
from benchmarks.load import HEADER, MEMORY_TARGET_MB, measure, sidings, write_files

TARGETS = {"clean.csv.gz": 1.3, "clean.jsonl": 2, "clean.parquet": 1}
WORKBOOK_TARGET = 0.7
OPENPYXL = """import sys, openpyxl
for row in openpyxl.load_workbook(sys.argv[1], read_only=True).active.iter_rows(values_only=True): pass"""


def typed_rows(folder):
    with (folder / "clean.csv").open(encoding="utf-8", newline="") as file:
        for shop, order, day, sku, product, quantity, price, note in islice(csv.reader(file), 1, None):
            yield shop, order, date.fromisoformat(day), sku, product, int(quantity), Decimal(price), note or None


def write_others(folder):
    from sidings_kit.records.formats import find_format
    from sidings_kit.records.writing import WritingRules

    with (folder / "clean.csv").open("rb") as plain, gzip.open(folder / "clean.csv.gz", "wb", 6) as packed:
        shutil.copyfileobj(plain, packed)
    for name in ("jsonl", "parquet"):
        rows = typed_rows(folder)
        with (
            (folder / f"clean.{name}").open("wb") as file,
            find_format(name).writer(file, HEADER, WritingRules()) as out,
        ):
            while some := list(islice(rows, 20_000)):
                out.write(some)


def write_workbook(folder):
    """With shared strings, as Excel saves one."""
    import xlsxwriter

    with xlsxwriter.Workbook(folder / "clean.xlsx", {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([HEADER, *typed_rows(folder)]):
            sheet.write_row(number, 0, row)


def compare_streams(database, folder, checksum, runs):
    """Prints the figures, and yields whether each target holds."""
    names = ["clean.csv", *TARGETS]
    turns = [
        {name: measure(database, sidings(database, folder / name), checksum) for name in names} for _ in range(runs)
    ]
    for name in names:
        seconds, memory = statistics.median(turn[name][0] for turn in turns), max(turn[name][1] for turn in turns)
        ratio = statistics.median(turn[name][0] / turn["clean.csv"][0] for turn in turns)
        target = f", at most {TARGETS[name]} in {MEMORY_TARGET_MB} MB" if name in TARGETS else ""
        print(f"  {name:16}{seconds:7.2f} s {memory:5.0f} MB {ratio:6.2f} x CSV{target}")
        if target:
            yield from (ratio <= TARGETS[name], memory <= MEMORY_TARGET_MB)


def compare_workbook(database, file, checksum, runs):
    turns = []
    for _ in range(runs):
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", OPENPYXL, file], check=True)
        theirs = time.perf_counter() - start
        seconds, memory = measure(database, sidings(database, file), checksum)
        turns.append((seconds, memory, seconds / theirs))
    seconds, memory, ratio = map(statistics.median, zip(*turns, strict=True))
    print(f"  {file.name:16}{seconds:7.2f} s {memory:5.0f} MB {ratio:6.2f} x openpyxl, at most {WORKBOOK_TARGET}")
    return ratio <= WORKBOOK_TARGET


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--workbook-rows", type=int, default=200_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--database", choices=["sqlite", "postgresql"], action="append")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    held = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (small := folder / "workbook").mkdir()
        checksum, small_checksum = write_files(folder, options.rows), write_files(small, options.workbook_rows)
        # Elsewhere, since a child's peak memory begins at its parent's.
        with ProcessPoolExecutor(2) as pool:
            for each in [pool.submit(write_others, folder), pool.submit(write_workbook, small)]:
                each.result()
        print(f"{options.rows:,} rows, and {options.workbook_rows:,} in the workbook; median of {options.runs}")
        for kind in options.database or ["sqlite", "postgresql"]:
            try:
                with servers.new_database(kind, folder) as database:
                    print(kind)
                    held += compare_streams(database, folder, checksum, options.runs)
                    held.append(compare_workbook(database, small / "clean.xlsx", small_checksum, options.runs))
            except pytest.skip.Exception as reason:
                print(f"{kind}: skipped, {reason}")
    if not all(held):
        sys.exit(f"{held.count(False)} of {len(held)} targets were missed.")


if __name__ == "__main__":
    main()
