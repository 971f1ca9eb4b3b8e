"""Small files that wait for one SQLite database share a commit, and not their faults."""

import gzip
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

import servers
from sidings.api import Rejected
from sidings_components.job.groups import GroupingLoader


def load_as_one_group(target, contents):
    """Returns each file's error or None, and the number of commits after the two that kept them waiting."""
    loader, commits = GroupingLoader(target.database), []
    loader.load(target.order("a\n"))

    def count(_connection):
        commits.append(1)

    sa.event.listen(target.database.engine, "commit", count)
    with ThreadPoolExecutor(len(contents) + 1) as threads:
        with target.database.transaction():
            threads.submit(loader.load, target.order("a\n"))
            servers.wait_until(lambda: loader._is_busy and not loader._waiting)
            loads = [threads.submit(loader.load, target.order(each)) for each in contents]
            servers.wait_until(lambda: len(loader._waiting) == len(contents))
        errors = [each.exception() for each in loads]
    sa.event.remove(target.database.engine, "commit", count)
    return errors, len(commits) - 2


def test_waiting_files_share_one_commit(sqlite_table, monkeypatch):
    monkeypatch.setattr("sidings_components.job.loader._TABLE_SECONDS", 600)
    target = sqlite_table("a INTEGER")
    assert load_as_one_group(target, [f"a\n{each}\n" for each in range(8)]) == ([None] * 8, 1)
    assert sorted(target.column("a")) == list(range(8))


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ("a\n3\nx\n", "not a number"),
        ("a\n1\n", "duplicate"),
        ("a\n3\n-1\n", "line 3: the database"),
        ("b\n", "no line"),
    ],
)
def test_a_faulty_file_costs_the_others_nothing(sqlite_table, other, cause):
    target = sqlite_table("a INTEGER CHECK (a > 0)")
    errors, _ = load_as_one_group(target, ["a\n1\n", other, "a\n2\n"])
    assert [cause in str(each) for each in errors if each] == [True]
    assert sorted(target.column("a")) == [1, 2]


def test_tiny_longer_and_packed_files_share_a_commit(sqlite_table, monkeypatch):
    monkeypatch.setattr("sidings_components.job.loader._TABLE_SECONDS", 600)
    target = sqlite_table("a INTEGER")
    longer = "a\n" + "".join(f"{each}\n" for each in range(2, 3000))
    assert load_as_one_group(target, ["a\n0\n", gzip.compress(b"a\n1\n"), longer]) == ([None] * 3, 1)
    assert sorted(target.column("a")) == list(range(3000))


def test_a_group_sees_that_its_table_was_altered(sqlite_table, monkeypatch):
    monkeypatch.setattr("sidings_components.job.loader._TABLE_SECONDS", 600)
    target = sqlite_table("a TEXT")
    loader = GroupingLoader(target.database)
    loader.load(target.order("a\nfirst\n"))
    with target.database.transaction() as connection:
        connection.exec_driver_sql(f"DROP TABLE {target.name}")
        connection.exec_driver_sql(f"CREATE TABLE {target.name} (a VARCHAR(2))")
    with pytest.raises(Rejected, match="the column holds 2"):
        loader.load(target.order("a\nlong\n"))
    assert target.column("a") == []
