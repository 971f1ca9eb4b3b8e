"""What a driver's error means: something to wait out, wrong data, or any other refusal."""

import sqlite3
from typing import Any

from sidings.api import Outage, Rejected, redact

# About a deprecated syntax and about replication: neither concerns the rows.
_MYSQL_HARMLESS = (1287, 1592)


class Busy(Outage):
    """Another transaction was in the way: a lock wait, a deadlock or a lost race. Nothing was committed."""


class Deadlock(Busy):
    """No time has passed, so it is worth trying again at once."""


class WrongData(Rejected):
    """The database refused a value or a row."""


def meaning_of(error: BaseException, dialect: str) -> type[Exception]:
    return _MEANINGS.get(dialect, _standard_meaning)(error)


def explanation(error: BaseException) -> str:
    if (found := getattr(error, "diag", None)) and found.message_primary:
        return redact(f"{found.message_primary}: {found.message_detail or ''}".rstrip(": "))
    has_code = len(error.args) == 2 and isinstance(error.args[0], int)
    return redact(" ".join(str(error.args[1] if has_code else error).split()))


def mysql_warning(driver: Any, count: int) -> str | None:
    """Of the last statement's `count` warnings, the first which says that something was cut, rounded or skipped."""
    listed = driver.show_warnings() if count else ()
    for _level, code, message in listed:
        if code not in _MYSQL_HARMLESS:
            return str(message)
    return "the server gave a warning, which its max_error_count hides" if len(listed) < count else None


def _sqlite_meaning(error: BaseException) -> type[Exception]:
    match getattr(error, "sqlite_errorcode", 0) & 0xFF:
        case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
            return Busy
        case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_IOERR | sqlite3.SQLITE_FULL | sqlite3.SQLITE_READONLY:
            return Outage
        case sqlite3.SQLITE_CONSTRAINT | sqlite3.SQLITE_MISMATCH | sqlite3.SQLITE_TOOBIG:
            return WrongData
    return Rejected


def _postgresql_meaning(error: BaseException) -> type[Exception]:
    state = getattr(error, "sqlstate", None)
    if state is None:
        return _standard_meaning(error)
    if state in ("40001", "40P01"):
        return Deadlock
    if state == "55P03":
        return Busy
    # A lost connection, no room, a shutdown, a failed disk; a standby; a timeout, or an administrator's cancel.
    if state.startswith(("08", "53", "57", "58", "25006", "25P03", "25P04")):
        return Outage
    # One key twice in an upsert, a bad value, a constraint, a view's check, a trigger, a key too long for its index.
    return WrongData if state.startswith(("21", "22", "23", "44", "P0", "54000")) else Rejected


def _mysql_meaning(error: BaseException) -> type[Exception]:
    code = error.args[0] if error.args and isinstance(error.args[0], int) else 0
    state = getattr(error, "sqlstate", None) or ""
    if code == 1213:
        return Deadlock
    if code == 1205:
        return Busy
    if code == 1153:  # A statement that is too large ends the connection, and would on every try.
        return Rejected
    # The client's own codes; then a full disk or table, a read-only server, and a session that was ended.
    if not code or 2000 <= code < 3000 or state.startswith("08") or code in (1021, 1114, 1290, 1792, 1836, 1927, 4031):
        return Outage
    if code in (1317, 1969, 3024):  # A statement was cancelled, or timed out.
        return Outage
    # After the standard classes: data cut short, a wrong string, and MySQL's CHECK.
    return WrongData if state.startswith(("22", "23", "45")) or code in (1265, 1366, 3819) else Rejected


def _standard_meaning(error: BaseException) -> type[Exception]:
    names = {each.__name__ for each in type(error).__mro__}
    if names & {"IntegrityError", "DataError"}:
        return WrongData
    return Outage if names & {"OperationalError", "InterfaceError"} else Rejected


_MEANINGS = {"sqlite": _sqlite_meaning, "postgresql": _postgresql_meaning, "mysql": _mysql_meaning}
