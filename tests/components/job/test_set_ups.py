"""Servers as people set them up, and servers that stop answering."""

import os
from contextlib import ExitStack, closing
from dataclasses import replace
from decimal import Decimal

import pytest
import sqlalchemy as sa

import private_servers
import servers
from sidings.api import Outage, Rejected
from sidings_kit.databases import watchdog as database_watchdog
from sidings_kit.databases.connections import Database
from sidings_kit.databases.urls import database_url

pytestmark = pytest.mark.xdist_group("private databases")


@pytest.fixture(scope="module")
def own_postgresql():
    with private_servers.postgresql() as server:
        yield server


@pytest.fixture(scope="module")
def own_mariadb():
    options = ["--log-bin=log", "--binlog-format=STATEMENT", "--max-error-count=0", "--plugin-load-add=auth_ed25519"]
    with private_servers.mariadb(*options, "--sql-mode=EMPTY_STRING_IS_NULL") as server:
        yield server


@pytest.fixture(params=["postgresql", "mariadb"])
def own_server(request):
    return request.getfixturevalue(f"own_{request.param}")


@pytest.fixture
def table_on(sqlite_table, tmp_path):
    """Makes a table on any server, with a loader that reaches it by `url`."""
    with ExitStack() as stack:

        def make(server, columns="a INTEGER", url=None):
            database = stack.enter_context(closing(Database(database_url(url or server.url, tmp_path))))
            return type(sqlite_table("a INTEGER"))(server, database, columns)

        yield make


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(database_watchdog, "CONNECT_SECONDS", 2)
    monkeypatch.setattr(database_watchdog, "QUIET_SECONDS", 1)


def ask(target, query):
    return target.database.transact(lambda connection: connection.exec_driver_sql(query).one())


def set_for_database(server, *settings):
    for each in settings:
        server.run(f"ALTER DATABASE {server.engine.url.database} SET {each}")


def test_a_load_commits_durably_and_outlasts_the_accounts_statement_timeout(postgresql, table_on):
    target = table_on(postgresql, "a INTEGER, how TEXT DEFAULT current_setting('synchronous_commit') || pg_sleep(0.6)")
    set_for_database(postgresql, "synchronous_commit = off", "statement_timeout = 500")
    target.load("a\n1\n")
    assert target.rows() == [(1, "on")]


def test_a_statement_that_is_cancelled_is_an_outage(own_server, table_on):
    cancel = {
        "postgresql": "SELECT pg_cancel_backend(pg_backend_pid()), pg_sleep(9)",
        "mariadb": "KILL QUERY CONNECTION_ID()",
    }
    with pytest.raises(Outage):
        ask(table_on(own_server), cancel[own_server.kind])


def test_files_wait_while_a_crash_could_undo_a_commit(own_server, table_on):
    def set_durable(is_on):
        if own_server.kind == "mariadb":
            own_server.run(f"SET GLOBAL innodb_flush_log_at_trx_commit = {1 if is_on else 2}")
            return
        own_server.run(f"ALTER SYSTEM SET fsync = {is_on}")
        own_server.run("SELECT pg_reload_conf()")
        servers.wait_until(lambda: own_server.run("SELECT current_setting('fsync')::bool") == [(is_on,)])

    target = table_on(own_server)
    set_durable(False)
    try:
        with pytest.raises(Outage, match="could lose rows that it has confirmed"):
            target.load("a\n1\n")
        assert table_on(own_server, url=f"{own_server.url}?allow_lost_commits=true").load("a\n1\n").loaded == 1
    finally:
        set_durable(True)
    assert target.load("a\n1\n").loaded == 1


def test_a_server_that_freezes_in_a_load_is_an_outage(own_server, table_on, impatient, small_blocks):
    target = table_on(own_server)
    order = target.order("a\n" + "1\n" * 2000)
    with ExitStack() as thaw, pytest.raises(Outage, match="gave no answer"):
        freezes = [own_server.frozen()]

        def freeze(offset):
            if offset > 3000 and freezes:
                thaw.enter_context(freezes.pop())

        target.loader.load(replace(order, file=replace(order.file, progress=freeze)))
    assert target.loader.load(order).loaded == len(target.rows()) == 2000


def test_so_is_one_that_froze_between_loads(own_server, table_on, impatient):
    target = table_on(own_server)
    target.load("a\n1\n")
    with own_server.frozen(), pytest.raises(Outage, match=r"Cannot connect|gave no answer"):
        target.load("a\n2\n")
    assert target.load("a\n2\n").loaded == 1


def test_a_server_that_is_only_busy_is_waited_for_up_to_read_timeout(own_server, table_on, impatient):
    sleep = "SELECT 1, pg_sleep({})" if own_server.kind == "postgresql" else "SELECT 1, SLEEP({})"
    assert ask(table_on(own_server), sleep.format(3.5))[0] == 1
    with pytest.raises(Outage, match="gave no answer"):
        ask(table_on(own_server, url=f"{own_server.url}?read_timeout=1"), sleep.format(30))


def test_loads_go_on_after_a_read_only_spell(own_server, table_on):
    switch = {
        "postgresql": "BEGIN READ WRITE; ALTER DATABASE postgres SET default_transaction_read_only = {}; COMMIT",
        "mariadb": "SET GLOBAL tx_read_only = {}",
    }[own_server.kind]
    target = table_on(own_server)
    own_server.run(switch.format("on"))
    try:
        with pytest.raises(Outage, match=r"(?i)read.only"):
            target.load("a\n1\n")
    finally:
        own_server.run(switch.format("off"))
    assert target.load("a\n1\n").loaded == 1


def test_of_several_hosts_the_one_that_takes_writes_is_used(own_postgresql, postgresql, table_on):
    url = sa.make_url(postgresql.url)
    own_postgresql.run(f"CREATE DATABASE {url.database}")
    own_postgresql.run(f"ALTER DATABASE {url.database} SET default_transaction_read_only = on")
    hosts = f"127.0.0.1:{servers.free_port()},127.0.0.1:{own_postgresql.port},{url.host}:{url.port}"
    target = table_on(postgresql, url=postgresql.url.replace(f"{url.host}:{url.port}", hosts))
    assert target.load("a\n1\n").loaded == len(target.rows()) == 1


def test_pgbouncer_neither_loses_settings_nor_passes_them_on(postgresql, table_on, node):
    settings = "concat_ws(' ', " + ", ".join(
        f"current_setting('{each}')"
        for each in ("lock_timeout", "statement_timeout", "synchronous_commit", "search_path", "TimeZone")
    )
    settings += ")"
    postgresql.run("CREATE SCHEMA shop")
    set_for_database(postgresql, "synchronous_commit = off", "TimeZone = 'Europe/Paris'")
    with private_servers.pgbouncer(postgresql) as pooler:
        url = f"jdbc:{pooler.url}?currentSchema=shop,public"
        target = table_on(postgresql, f"a INTEGER PRIMARY KEY, how TEXT DEFAULT {settings}, at TIMESTAMP", url)
        node.deploy_services(
            f"""<provides interface-name="my:Db" service-name="my:Db" endpoint-name="main"><sql:url>{url}</sql:url>
              <sql:statement>INSERT INTO {target.name} (a, at) VALUES (:a, :at)</sql:statement>
              <sql:parameter name="a" type="integer">/r/@a</sql:parameter>
              <sql:parameter name="at" type="timestamp">/r/@at</sql:parameter></provides>"""
        )
        for number in range(20):
            target.load(f"a\n{number}\n", mode="upsert" if number % 2 else "insert", ignore=("at",))
            node.call("Db", f'<r a="{number + 20}" at="2026-01-01T00:00Z"/>')
        assert sorted(target.column("how")) == (
            ["10s 0 on shop,public Europe/Paris"] * 20 + ["10s 30s on shop,public UTC"] * 20
        )
        others = {pooler.run(f"SELECT {settings}, (SELECT count(*) FROM pg_prepared_statements)")[0] for _ in range(4)}
    assert others == {('0 0 off "$user", public Europe/Paris', 0)}


def test_money_follows_the_servers_locale(own_postgresql, table_on):
    if not (own_postgresql.folder / "de_DE").exists():
        servers.unavailable("the locale de_DE cannot be built")
    target = table_on(own_postgresql, "a MONEY, b MONEY[]", f"{own_postgresql.url}?options=-c%20lc_monetary%3Dde_DE")
    target.load("a;b\n4,99;{4.99}\n-1.234,5;\n")
    assert target.rows("a::numeric, b[1]::numeric") == [(Decimal("4.99"), Decimal("4.99")), (Decimal("-1234.5"), None)]


def test_mariadb_with_a_log_of_statements_and_no_warnings_kept(own_mariadb, table_on):
    target = table_on(own_mariadb, "a VARCHAR(9) CHARACTER SET latin1 PRIMARY KEY")
    target.load("a\nLyon\n")
    target.load("a\nLyon\nNîmes\n", mode="upsert")
    assert "line 3: the database refused the row: Incorrect string" in target.refusal("a\nNice\nŁódź\n")
    assert target.column("a") == ["Lyon", "Nîmes"]
    assert ask(target, "SELECT ''") == ("",)


def test_a_mariadb_timestamp_is_the_same_moment_in_any_zone(own_mariadb, mariadb, table_on):
    for server in (own_mariadb, mariadb):
        target = table_on(server, "a TIMESTAMP(1) NULL, made DATETIME DEFAULT NOW()")
        target.load(
            "a,x\n2026-07-01 12:00+02:00,1\n2026-07-01 06:00:00.5,1\n,1\n", time_zone="America/New_York", ignore=("x",)
        )
        assert target.column("UNIX_TIMESTAMP(a)") == [1782900000, Decimal("1782900000.5"), None]
        assert all(abs(each) < 600 for each in target.column("TIMESTAMPDIFF(SECOND, made, NOW())"))
    repeated_hour = "a\n2026-10-25 00:30Z\n2026-10-25 01:30Z\n"
    assert "time_zone=UTC" in table_on(own_mariadb, "a TIMESTAMP NULL").refusal(repeated_hour, time_zone="UTC")
    target = table_on(own_mariadb, "a TIMESTAMP NULL", f"{own_mariadb.url}?time_zone=UTC")
    target.load(repeated_hour, time_zone="UTC")
    assert target.column("UNIX_TIMESTAMP(a)") == [1792888200, 1792891800]


def test_an_ed25519_login(own_mariadb, table_on):
    user, password = f"u{os.urandom(4).hex()}", os.urandom(8).hex()
    own_mariadb.run(f"CREATE USER {user}@localhost IDENTIFIED VIA ed25519 USING PASSWORD('{password}')")
    target = table_on(own_mariadb, url=own_mariadb.url.replace("root", f"{user}:{password}"))
    assert target.load("a\n1\n").loaded == 1


@pytest.mark.parametrize(
    ("host", "options", "failure"),
    [
        ("localhost", "useSSL=true&ssl_ca={ca}", None),
        ("localhost", "sslMode=VERIFY_IDENTITY&serverSslCert={ca}", None),
        ("localhost", "useSSL=true", "self.signed"),
        ("localhost", "verifyServerCertificate=true", "self.signed"),
        ("127.0.0.1", "useSSL=true&ssl_ca={ca}", "mismatch"),
        ("127.0.0.1", "ssl_ca={ca}", "mismatch"),
        ("127.0.0.1", "ssl_ca={ca}&ssl_check_hostname=false", None),
        ("127.0.0.1", "sslMode=VERIFY_CA&ssl_ca={ca}", None),
        ("127.0.0.1", "sslMode=REQUIRED", None),
        ("127.0.0.1", "useSSL=true&verifyServerCertificate=false", None),
    ],
)
def test_tls_checks_the_server_unless_told_not_to(own_mariadb, table_on, host, options, failure):
    options = options.format(ca=own_mariadb.folder / "localhost.pem")
    target = table_on(own_mariadb, url=f"jdbc:mysql://{host}:{own_mariadb.port}/test?user=root&{options}")
    if failure:
        with pytest.raises(Outage, match=failure):
            ask(target, "SELECT 1")
    else:
        assert ask(target, "SHOW STATUS LIKE 'Ssl_cipher'")[1]


def test_a_certificate_that_the_system_trusts_must_be_for_this_host(own_mariadb, table_on, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(own_mariadb.folder / "localhost.pem"))
    url = f"jdbc:mysql://{{}}:{own_mariadb.port}/test?user=root&useSSL=true"
    assert ask(table_on(own_mariadb, url=url.format("localhost")), "SELECT 1") == (1,)
    with pytest.raises(Outage, match="mismatch"):
        ask(table_on(own_mariadb, url=url.format("127.0.0.1")), "SELECT 1")


@pytest.mark.parametrize("option", ["colour=red", "ssl_ca=/no/such/file", "target_session_attrs=first"])
def test_a_wrong_option_is_no_outage(own_server, table_on, option):
    with pytest.raises(Rejected, match="has an option that its driver does not take"):
        ask(table_on(own_server, url=f"{own_server.url}?{option}"), "SELECT 1")


def test_jdbc_options_of_postgresql(own_postgresql, table_on):
    url = f"jdbc:{own_postgresql.url}?stringtype=unspecified&targetServerType=primary&sslMode=disable"
    assert table_on(own_postgresql, url=url).load("a\n1\n").loaded == 1
