"""Measures what a node holds on to while it is at rest."""

import re
from pathlib import Path

import sqlalchemy as sa

from sidings.store import kept_files

PRUNED = {"sidings_journal", "sidings_accepted"}
# These are meant to grow: the audit is never pruned, and files are kept for days.
RECORDS = {"sidings_audit", "sidings_kept_files"}
# Workers and connections start on demand, and caches fill.
ALLOWED = {"memory in KiB": 3072, "threads": 6, "open files": 6, "lasting rows": 10, "store in KiB": 256}


def is_pruned(store):
    """Never empty, since the timer of `invoices` goes on ticking."""
    return sum(map(store.count, PRUNED)) < 80


def measure(node, store):
    process = Path(f"/proc/{node.pid}")
    blocks, allocated, by_sqlite, spare = node.heap()
    kept = _blobs_of_kept_files(store)
    tables = set(sa.inspect(store.engine).get_table_names()) - PRUNED - RECORDS
    found = {
        "memory in KiB": int(re.search(r"RssAnon:\s+(\d+)", (process / "status").read_text())[1]),
        "Python's blocks": blocks,
        "SQLite's memory in KiB": by_sqlite // 1024,
        "other allocated memory in KiB": (allocated - by_sqlite) // 1024,
        "freed memory that malloc keeps in KiB": spare // 1024,
        "threads": len(list((process / "task").iterdir())),
        "open files": len(list((process / "fd").iterdir())),
        "lasting rows": sum(map(store.count, tables)) - len(kept),
    }
    if store.kind == "sqlite":
        # Pages in use: the file itself never shrinks, so it would hide a leak in the room that the storm left.
        sizes = store.run("SELECT tbl_name, sum(pgsize) FROM dbstat JOIN sqlite_master USING (name) GROUP BY 1")
        in_use = sum(size for table, size in sizes if table not in RECORDS)
        attachments = sum(file.stat().st_size for file in node.home.glob("store.*/*") if file.name not in kept)
        found["store in KiB"] = (in_use + attachments) // 1024
    return found


def _blobs_of_kept_files(store):
    holders = {kept_files._holder(*row) for row in store.run("SELECT owner, id FROM sidings_kept_files")}
    return {blob for holder, blob in store.run("SELECT holder, blob FROM sidings_blob_references") if holder in holders}


def what_grew(*samples):
    """Against the highest of the earlier samples, since a count that only wavers is no leak."""
    *earlier, last = samples
    return [
        name for name in ALLOWED if name in last and last[name] - max(each[name] for each in earlier) > ALLOWED[name]
    ]
