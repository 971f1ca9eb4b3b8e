"""The URL of a user's database, in SQLAlchemy's form or JDBC's."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import sqlalchemy as sa

OWN_OPTIONS = ("allow_lost_commits", "read_timeout", "time_zone")
"""Those that Sidings reads itself, for PostgreSQL and MySQL."""

_DRIVERS = {
    "sqlite": "sqlite",
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mysql+pymysql",
}
_JAVA_TUNING = frozenset(
    {
        "allowpublickeyretrieval", "applicationname", "autoreconnect", "cacheprepstmts", "characterencoding",
        "connecttimeout", "hostrecheckseconds", "loadbalancehosts", "logintimeout", "nodatetimestringsync",
        "preparethreshold", "rewritebatchedinserts", "rewritebatchedstatements", "servertimezone", "sockettimeout",
        "stringtype", "tcpkeepalive", "uselegacydatetimecode", "useserverprepstmts", "useunicode",
        "zerodatetimebehavior",
    }
)  # fmt: skip
_JAVA_SERVER_TYPES = {
    "any": "any", "primary": "read-write", "master": "read-write", "preferprimary": "read-write",
    "secondary": "standby", "slave": "standby", "prefersecondary": "prefer-standby", "preferslave": "prefer-standby",
}  # fmt: skip
# MySQL's and MariaDB's words for sslMode, in PostgreSQL's.
_JAVA_TLS_MODES = {
    "disabled": "disable",
    "preferred": "prefer",
    "required": "require",
    "trust": "require",
    "verify-identity": "verify-full",
}
_MYSQL_TLS_MODES: dict[str, dict[str, str]] = {
    "disable": {"ssl_disabled": "true"},
    "allow": {},
    "prefer": {},
    "require": {"ssl_verify_cert": "false"},
    "verify-ca": {"ssl_verify_cert": "true", "ssl_verify_identity": "false"},
    "verify-full": {"ssl_verify_cert": "true"},
}
_FLAGS = dict.fromkeys(["true", "1", "yes", "on"], True) | dict.fromkeys(["false", "0", "no", "off"], False)
_HOST = r"(\[[0-9a-fA-F:.]+\]|[\w.-]+)(?::(\d+))?"
_SEVERAL_HOSTS = re.compile(rf"[\w+]+://(?:[^@?]*@)?+(?P<hosts>{_HOST}(?:,{_HOST})+)(?:[/?]|$)")


def database_url(text: str, directory: Path) -> sa.URL:
    """Reads a SQLAlchemy or JDBC URL. A relative SQLite path starts at `directory`. Raises `ValueError`."""
    text = text.strip()
    if text.startswith("jdbc:sqlite:"):
        return _sqlite_url(text.removeprefix("jdbc:sqlite:").removeprefix("file:"), directory)
    plain = text.removeprefix("jdbc:")
    if plain.startswith("postgresql:") and "//" not in plain:
        plain = plain.replace(":", "://localhost/", 1)
    several = _SEVERAL_HOSTS.match(plain)
    try:
        url = sa.make_url(plain[: several.start("hosts")] + plain[several.end("hosts") :] if several else plain)
    except (sa.exc.ArgumentError, ValueError):
        raise ValueError(
            "the database is not given as a URL, such as sqlite:///shop.db or postgresql://user@host/shop."
        ) from None
    if "@" in (url.host or ""):
        raise ValueError("the password in the database URL holds an @. Write it as %40.")
    backend = url.get_backend_name()
    if backend == "sqlite":
        if url.host:
            raise ValueError("a SQLite URL has three slashes before its path, as in sqlite:///shop.db.")
        return _sqlite_url(url.database or "", directory)
    url = url.set(drivername=_DRIVERS.get(backend, url.drivername))
    try:
        url.get_dialect()
    except sa.exc.NoSuchModuleError:
        raise ValueError(
            f'"{backend}" is not a known kind of database. Use sqlite, postgresql, mysql or mariadb.'
        ) from None
    if backend not in _DRIVERS and plain == text and not several:
        return url
    url = _without_java_options(url)
    _check_own_options(url.query)
    return _with_hosts(url, several["hosts"]) if several else url


def is_on(options: Mapping[str, Any], name: str, default: bool = False) -> bool:
    """Raises `ValueError`."""
    if (flag := _FLAGS.get(str(options.get(name, default)).lower())) is None:
        raise ValueError(f"{name} in the database URL must be true or false.")
    return flag


def _sqlite_url(path: str, directory: Path) -> sa.URL:
    if path in ("", ":memory:"):
        raise ValueError("a SQLite database in memory would lose its rows. Name a file, as in sqlite:///shop.db.")
    return sa.URL.create("sqlite", database=str((directory / Path(path).expanduser()).resolve()))


def _with_hosts(url: sa.URL, written: str) -> sa.URL:
    if url.get_backend_name() != "postgresql":
        raise ValueError("only a PostgreSQL URL may name several hosts. Name one, or a proxy in front of them.")
    found = re.findall(_HOST, written)
    hosts = {
        "host": ",".join(host.strip("[]") for host, _ in found),
        "port": ",".join(port or "5432" for _, port in found),
    }
    # Left to itself, the driver would stay with the first host that answers, though it be a standby.
    return url.set(query={"target_session_attrs": "read-write", **url.query, **hosts})


def _check_own_options(options: Mapping[str, Any]) -> None:
    is_on(options, "allow_lost_commits")
    if not re.fullmatch("[1-9][0-9]{0,8}", str(options.get("read_timeout", 1))):
        raise ValueError("read_timeout in the database URL must be a whole number of seconds.")
    if options.get("time_zone", "UTC") != "UTC":
        raise ValueError("time_zone in the database URL can only be UTC.")


def _without_java_options(url: sa.URL) -> sa.URL:
    options: dict[str, Any] = {}
    tls: dict[str, str] = {}
    for name, value in url.query.items():
        word = str(value).lower()
        match name.lower():
            case "user":
                url = url.set(username=str(value))
            case "password":
                url = url.set(password=str(value))
            case "currentschema":
                options["options"] = f"-c search_path={str(value).replace(', ', ',')}"
            case "targetservertype":
                if word not in _JAVA_SERVER_TYPES:
                    raise ValueError(f"{name} in the database URL must be primary, secondary, preferSecondary or any.")
                options["target_session_attrs"] = _JAVA_SERVER_TYPES[word]
            case "serversslcert":
                options["ssl_ca"] = value
            case "ssl" | "usessl" | "requiressl" | "sslmode" | "verifyservercertificate" | "trustservercertificate":
                tls[name.lower()] = word
            case other if other not in _JAVA_TUNING:
                options[name] = value
    if mode := _tls_mode(tls):
        options = ({"sslmode": mode} if url.get_backend_name() == "postgresql" else _MYSQL_TLS_MODES[mode]) | options
    return url.set(query=options)


def _tls_mode(options: Mapping[str, str]) -> str | None:
    """In PostgreSQL's words. TLS that is asked for checks the server, unless the URL says not to."""
    if written := options.get("sslmode", "").replace("_", "-"):
        if (mode := _JAVA_TLS_MODES.get(written, written)) not in _MYSQL_TLS_MODES:
            raise ValueError(f"sslmode in the database URL must be one of: {', '.join(_MYSQL_TLS_MODES)}.")
        return mode
    is_implied = is_on(options, "verifyservercertificate") and "usessl" not in options
    if not (is_implied or any(is_on(options, each) for each in ("ssl", "usessl", "requiressl"))):
        return None
    verifies = is_on(options, "verifyservercertificate", True) and not is_on(options, "trustservercertificate")
    return "verify-full" if verifies else "require"
