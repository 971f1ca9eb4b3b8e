import sqlite3
from contextlib import closing
from pathlib import Path

from sidings.testing import Harness


def test_what_a_released_node_held_is_found_and_retried(tmp_path):
    with closing(sqlite3.connect(tmp_path / "store.db")) as store:
        store.executescript(Path(__file__).with_name("released_store.sql").read_text())
    with Harness(tmp_path) as node:
        assert (node.ask("status")["held"], node.ask("status")["waiting"]) == (2, 1)
        [id] = node.ask("failed_page", search="number GARD")["ids"]
        received = node.record("Load")
        node.ask("retry", ids=[id])
        node.drain()
        assert [each.read() for one in received for each in (file.open() for file in one.message.attachments)] == [
            b"a\n4.9.9\n"
        ]
