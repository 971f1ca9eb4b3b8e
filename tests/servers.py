"""Real servers for tests. Without one a test is skipped with the reason, and in CI it fails."""

import os
import shutil
import socket
import subprocess
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest
import sqlalchemy as sa

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
SERVERS = {
    "postgresql": os.environ.get("TEST_POSTGRESQL", "postgresql://postgres@127.0.0.1:5432/postgres"),
    "mariadb": os.environ.get("TEST_MARIADB", "mariadb://root@127.0.0.1:3306/test"),
}
DRIVERS = {"sqlite": "sqlite", "postgresql": "postgresql+psycopg", "mariadb": "mariadb+pymysql"}
PARIS = "CET-1CEST,M3.5.0,M10.5.0/3"


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, timeout=60, pause=0.02):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(pause)
    return value


class Database:
    def __init__(self, kind, url):
        self.kind = kind
        self.url = url
        self.engine = sa.create_engine(
            sa.make_url(url).set(drivername=DRIVERS[kind]), isolation_level="AUTOCOMMIT", poolclass=sa.NullPool
        )

    def run(self, statement, **values):
        """Runs one statement, and returns its rows as tuples."""
        with self.engine.connect() as connection:
            result = connection.execute(sa.text(statement), values)
            return [tuple(row) for row in result] if result.returns_rows else []

    def count(self, table):
        return self.run(f"SELECT count(*) FROM {table}")[0][0] if sa.inspect(self.engine).has_table(table) else 0


@contextmanager
def new_database(kind, folder):
    name = f"sidings_{uuid.uuid4().hex[:12]}"
    if kind == "sqlite":
        yield Database(kind, f"sqlite:///{folder / name}.db")
        return
    server = Database(kind, SERVERS[kind])
    try:
        server.run(f"CREATE DATABASE {name}" + (" CHARACTER SET utf8mb4" if kind == "mariadb" else ""))
    except sa.exc.OperationalError as error:
        unavailable(f"no {kind} server: {error.orig}")
    try:
        yield Database(kind, sa.make_url(server.url).set(database=name).render_as_string(hide_password=False))
    finally:
        server.run(f"DROP DATABASE {name}" + (" WITH (FORCE)" if kind == "postgresql" else ""))


def self_signed(folder, names, alt_name, user=None):
    """Writes NAME.pem and NAME.key for each name, as `user` if given, and returns the folder."""
    if not shutil.which("openssl"):
        unavailable("openssl is not installed")
    for name in names:
        options = f"-subj /CN={name} -addext subjectAltName={alt_name} -keyout {name}.key -out {name}.pem"
        command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 {options}"
        subprocess.run(command.split(), cwd=folder, user=user, check=True, capture_output=True)
    return folder
