"""Receipts of format 1, as the released version wrote them, are upgraded in place and still count."""

from contextlib import closing, contextmanager
from pathlib import Path

import sqlalchemy as sa
from click.testing import CliRunner

from sidings_components.job import commands
from sidings_kit.databases import receipts
from sidings_kit.databases.connections import Database
from sidings_kit.databases.urls import database_url

RELEASED = Path(__file__).with_name("released_receipts")


def run_script(database, script):
    for statement in script.split(";\n")[:-1]:
        database.run(statement.replace(":", "\\:"))


def as_released(database, folder):
    """Returns a function that loads a file."""
    database.run("CREATE TABLE t (a INTEGER, shop VARCHAR(9))")
    run_script(database, (RELEASED / f"{database.kind}.sql").read_text())

    def load(content, *options, url=database.url):
        (file := folder / "copy.csv").write_text(content)
        arguments = [str(file), "--database", url, "--table", "t", "--origin", "lyon", "--ignore", "shop", *options]
        return CliRunner().invoke(commands.load, arguments, catch_exceptions=False)

    return load


def shape(database):
    inspector = sa.inspect(database.engine)
    indexes = {each["name"] for each in inspector.get_indexes("sidings_receipts")}
    return [each["name"] for each in inspector.get_columns("sidings_receipts")], indexes


def test_old_receipts_are_kept_whole_and_stop_a_repeat(database, tmp_path):
    load = as_released(database, tmp_path)
    [before], old_shape = database.run("SELECT * FROM sidings_receipts"), shape(database)
    assert "were loaded as S007.csv" in load("a\n1\n2\n", "--dry-run").stderr
    assert (load("a\n3\n", "--dry-run").exit_code, shape(database)) == (0, old_shape)
    assert "were loaded as S007.csv" in load("a\n1\n2\n").stderr
    assert [load(each).exit_code for each in ("a\n3\n", "a\r\n3\r\n")] == [0, 1]
    assert before in [row[: len(before)] for row in database.run("SELECT * FROM sidings_receipts")]
    upgraded = shape(database)
    database.run("DROP TABLE sidings_receipts")
    load("a\n4\n")
    assert upgraded == shape(database)


def test_an_upgrade_that_was_cut_short_goes_on(database, tmp_path):
    load = as_released(database, tmp_path)
    script = CliRunner().invoke(commands.receipts_ddl, [database.kind, "--upgrade"]).stdout
    run_script(database, "".join(script.splitlines(keepends=True)[:8]))
    assert load("a\n3\n").exit_code == 0
    assert "sidings_receipts_start" in shape(database)[1]


@contextmanager
def plain_account(postgresql):
    role = sa.make_url(postgresql.url).database
    postgresql.run(f"CREATE ROLE {role}; GRANT SELECT, INSERT, UPDATE ON sidings_receipts, t TO {role}")
    try:
        yield f"{postgresql.url}?options=-c%20role%3D{role}"
    finally:
        postgresql.run(f"DROP OWNED BY {role}; DROP ROLE {role}")


def test_an_account_that_may_not_alter_the_table_is_given_the_sql(postgresql, tmp_path):
    load = as_released(postgresql, tmp_path)
    with plain_account(postgresql) as url:
        # A statement of the sql component needs nothing new.
        with closing(Database(database_url(url, tmp_path))) as target, target.transaction() as connection:
            assert receipts.issue(connection, receipts.Receipt("id", "statement")) is None
        refused = load("a\n3\n", url=url)
        assert (refused.exit_code, postgresql.count("t")) == (1, 0)
        run_script(postgresql, refused.stderr.partition("prints too:\n")[2].rstrip() + "\n")
        assert load("a\n3\n", url=url).exit_code == 0
