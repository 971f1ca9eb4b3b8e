"""MySQL and MariaDB: strict sessions, and TLS that checks whom it talks to."""

from __future__ import annotations

import ssl
from collections.abc import Mapping
from functools import partial
from typing import Any

import pymysql
import sqlalchemy as sa
from pymysql.constants import CLIENT

from sidings_kit.databases import watchdog
from sidings_kit.databases.servers import Server, Session
from sidings_kit.databases.urls import is_on

_TLS_OPTIONS = (
    "ssl_ca", "ssl_capath", "ssl_cert", "ssl_key", "ssl_key_password", "ssl_cipher",
    "ssl_verify_cert", "ssl_verify_identity", "ssl_check_hostname", "ssl_disabled",
)  # fmt: skip


class _Connection(watchdog.Watched, pymysql.Connection):
    _sock: Any

    def fileno(self) -> int:
        return int(self._sock.fileno())

    def _read_packet(self, *arguments: Any) -> Any:
        return self.watch(super()._read_packet, *arguments)

    def _write_bytes(self, data: bytes) -> None:
        self.watch(super()._write_bytes, data)  # type: ignore[misc]


class Mysql(Server):
    def __init__(self, url: sa.URL, session: Session) -> None:
        self._tls = {name: str(value) for name, value in url.query.items() if name in _TLS_OPTIONS}
        # The second flag lets a load stream rows. PyMySQL's own `local_infile` stays off, so it never opens a file.
        defaults = {"client_flag": str(CLIENT.FOUND_ROWS | CLIENT.LOCAL_FILES)}
        query = {name: value for name, value in url.query.items() if name not in _TLS_OPTIONS}
        super().__init__(url.set(query=defaults | query | {"charset": "utf8mb4"}), session)
        sa.event.listen(self.engine, "do_connect", self._connect)
        sa.event.listen(self.engine, "connect", self._set_up)

    def begin(self, driver: Any, *, read_only: bool = False) -> None:
        if read_only:
            driver.query("START TRANSACTION READ ONLY")

    def durability_flaw(self, connection: sa.Connection) -> str | None:
        flush = connection.exec_driver_sql("SELECT @@innodb_flush_log_at_trx_commit").scalar()
        return f"innodb_flush_log_at_trx_commit is {flush}. Set it to 1" if flush in (0, 2) else None

    def _connect(self, _dialect: object, _record: object, _arguments: object, given: dict[str, Any]) -> Any:
        # PyMySQL's connect_timeout ends before the server has said a word.
        timeouts = dict.fromkeys(["connect_timeout", "read_timeout", "write_timeout"], watchdog.CONNECT_SECONDS)
        options: dict[str, Any] = timeouts | given | _tls_arguments(self._tls)
        connection: Any = _Connection(**options)
        connection._read_timeout = connection._write_timeout = None
        connection.connect_again = partial(pymysql.connect, **options | timeouts)
        return connection

    def _set_up(self, driver: Any, _record: object) -> None:
        session = self.session
        locks, limit = max(int(session.lock_seconds), 1), session.statement_milliseconds
        settings = [
            f"innodb_lock_wait_timeout = {locks}, lock_wait_timeout = {locks}",
            f"wait_timeout = {session.idle_seconds}, net_read_timeout = {session.idle_seconds}, sql_notes = 1",
            "sql_mode = CONCAT(REPLACE(@@sql_mode, 'EMPTY_STRING_IS_NULL', 'STRICT_ALL_TABLES'),"
            " ',STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO')",
            f"max_statement_time = {limit / 1000}"
            if "MariaDB" in driver.get_server_info()
            else f"max_execution_time = {limit}",
            *(["time_zone = '+00:00'"] if session.in_utc else []),
        ]
        with driver.cursor() as cursor:
            cursor.execute(f"SET SESSION {', '.join(settings)}")
            # The default level locks gaps, so that one large transaction would stop the others' inserts.
            # But a binary log of statements allows no lower one.
            cursor.execute("SELECT @@log_bin AND @@binlog_format = 'STATEMENT'")
            level = "REPEATABLE READ" if cursor.fetchone()[0] else "READ COMMITTED"
            cursor.execute(f"SET SESSION TRANSACTION ISOLATION LEVEL {level}")
        driver.commit()


def _tls_arguments(options: Mapping[str, str]) -> dict[str, Any]:
    """PyMySQL checks no host name without `ssl_ca`, and takes the text "false" for true. Raises `ValueError`."""
    if is_on(options, "ssl_disabled"):
        return {"ssl_disabled": True}
    if not options.keys() - {"ssl_disabled"}:
        return {}
    checks_name = is_on(options, "ssl_verify_identity", is_on(options, "ssl_check_hostname", True))
    asks_for_checks = any(options.get(each) for each in ("ssl_ca", "ssl_capath")) or is_on(
        options, "ssl_verify_identity"
    )
    verifies = is_on(options, "ssl_verify_cert", asks_for_checks)
    try:
        context = ssl.create_default_context(cafile=options.get("ssl_ca"), capath=options.get("ssl_capath"))
        if "ssl_cert" in options:
            context.load_cert_chain(options["ssl_cert"], options.get("ssl_key"), options.get("ssl_key_password", ""))
        if "ssl_cipher" in options:
            context.set_ciphers(options["ssl_cipher"])
    except OSError as error:
        raise ValueError(f"ssl_ca, ssl_cert, ssl_key or ssl_cipher cannot be used: {error}") from None
    # The certificates that MySQL makes for itself do not pass the strict checks of Python 3.13.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.check_hostname = verifies and checks_name
    context.verify_mode = ssl.CERT_REQUIRED if verifies else ssl.CERT_NONE
    return {"ssl": context}
