from contextlib import closing
from dataclasses import replace

import pytest
import sqlalchemy as sa

from sidings.api import Rejected
from sidings_kit.databases import receipts
from sidings_kit.databases.connections import Database
from sidings_kit.databases.receipts import Receipt
from sidings_kit.databases.urls import database_url

RECEIPT = Receipt("one", "sales", "lyon", "sales.csv", "ab" * 32)


def issue(target, receipt, rows=1, **options):
    with target.transaction() as connection:
        if earlier := receipts.issue(connection, receipt, **options):
            return earlier.id
        receipts.count(connection, receipt, rows)
        return None


def test_what_counts_as_the_same(database, tmp_path):
    with closing(Database(database_url(database.url, tmp_path))) as target:
        receipts.prepare(target)
        receipts.prepare(target)
        assert issue(target, RECEIPT) is None
        assert issue(target, RECEIPT, may_repeat=True) == "one"
        assert issue(target, replace(RECEIPT, id="renamed", name="日本.csv")) == "one"
        assert issue(target, replace(RECEIPT, id="asked", name="日本.csv"), may_repeat=True) is None
        assert issue(target, replace(RECEIPT, id="asked")) == "asked"
        assert issue(target, replace(RECEIPT, id="elsewhere", target="returns")) is None
        assert [issue(target, replace(RECEIPT, id=each, origin="nice"), rows=0) for each in "ab"] == [None, None]
        assert [issue(target, Receipt(each, "statement")) for each in "cdc"] == [None, None, "c"]


def test_the_keys_are_a_stored_format():
    assert RECEIPT.content_key == "331aea8bfca9d937ccfcef367607d1bd1c22d19422f2e5a9ba89c318a1d84786"
    assert RECEIPT.name_key == "b0e266c79d938eb1b1c2442d54ffa6a7a4a85c95b00b6b838544ea07111d952e"


def test_an_account_that_may_not_create_tables_uses_the_printed_ddl(postgresql, tmp_path):
    role = sa.make_url(postgresql.url).database
    postgresql.run(f"CREATE ROLE {role}; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    try:
        with closing(Database(database_url(f"{postgresql.url}?options=-c%20role%3D{role}", tmp_path))) as target:
            with pytest.raises(Rejected, match="sidings receipts-ddl postgresql"):
                receipts.prepare(target)
            postgresql.run(receipts.ddl(target.engine.dialect))
            postgresql.run(f"GRANT SELECT, INSERT, UPDATE ON sidings_receipts TO {role}")
            receipts.prepare(target)
            assert [issue(target, RECEIPT) for _ in range(2)] == [None, "one"]
    finally:
        postgresql.run(f"DROP OWNED BY {role}; DROP ROLE {role}")
