import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from sidings.testing import Harness


@pytest.fixture(params=["sqlite", "postgresql"])
def released_store(request, tmp_path):
    if request.param == "sqlite":
        with closing(sqlite3.connect(tmp_path / "store.db")) as store:
            store.executescript(Path(__file__).with_name("released_store.sql").read_text())
        return "sqlite:///store.db"
    store = request.getfixturevalue("postgresql")
    with store.engine.connect() as connection:
        connection.exec_driver_sql(Path(__file__).with_name("released_store_postgresql.sql").read_text())
    return store.url


def test_what_a_released_node_held_is_found_and_retried(tmp_path, released_store):
    with Harness(tmp_path, store=released_store) as node:
        assert (node.ask("status")["held"], node.ask("status")["waiting"]) == (2, 1)
        [id] = node.ask("failed_page", search="number GARD")["ids"]
        assert [each["name"] for each in node.ask("files_page", search="nimes number")["rows"]] == ["Nîmes-02.csv"]
        assert node.ask("trace_page", search="GARD nimes")["total"] == 1
        node.ask("user_add", name="ana", role="viewer")
        received = node.record("Load")
        node.ask("retry", ids=[id])
        node.drain()
        assert [each.read() for one in received for each in (file.open() for file in one.message.attachments)] == [
            b"a\n4.9.9\n"
        ]
        assert [each["action"] for each in node.ask("audit")] == ["user_add", "retry"]
