"""Servers of a test's own, whose settings it may change, and which it may freeze."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa

from servers import PARIS, Database, free_port, self_signed, unavailable, wait_until


class PrivateServer(Database):
    def __init__(self, kind, url, process, folder):
        super().__init__(kind, url)
        self.process, self.folder, self.port = process, folder, sa.make_url(url).port

    @contextmanager
    def frozen(self):
        """Its connections stay open, and nothing answers on them."""
        pid = self.process.pid
        os.kill(pid, signal.SIGSTOP)
        children = [int(each) for each in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
        _signal(children, signal.SIGSTOP)
        try:
            yield
        finally:
            _signal([*children, pid], signal.SIGCONT)


def _signal(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def _program(name):
    folders = [*map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)), "/usr/sbin"]
    return shutil.which(name, path=os.pathsep.join([*folders, os.environ["PATH"]])) or unavailable(f"no {name}")


@contextmanager
def _folder():
    """With the account that runs the server, since none of them runs as root."""
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as name:
        if user:
            shutil.chown(name, user)
        yield Path(name), {"user": user, "cwd": name, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


@contextmanager
def _running(kind, url, command, folder, how, stop=signal.SIGKILL):
    with subprocess.Popen(command, **how) as process:
        server = PrivateServer(kind, url, process, folder)

        def answers():
            assert process.poll() is None, f"{command[0]} ended"
            with suppress(OSError, sa.exc.OperationalError), socket.create_connection(("127.0.0.1", server.port)):
                return server.run("SELECT 1")

        try:
            wait_until(answers, pause=0.1)
            yield server
        finally:
            process.send_signal(stop)


@contextmanager
def postgresql():
    with _folder() as (folder, how):
        options = ["--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-sync"]
        subprocess.run([_program("initdb"), "-D", "data", *options], check=True, **how)
        if subprocess.run(["localedef", "-i", "de_DE", "-f", "UTF-8", folder / "de_DE"], **how).returncode:
            shutil.rmtree(folder / "de_DE", ignore_errors=True)
        port = free_port()
        command = [_program("postgres"), "-D", "data", "-p", str(port), "-h", "127.0.0.1", "-k", ""]
        how |= {"env": os.environ | {"LOCPATH": str(folder)}}
        url = f"postgresql://postgres@127.0.0.1:{port}/postgres"
        with _running("postgresql", url, command, folder, how, signal.SIGQUIT) as server:
            yield server


@contextmanager
def mariadb(*options):
    """It is in Paris, and its certificate, `localhost.pem`, is for the name localhost."""
    with _folder() as (folder, how):
        self_signed(folder, ["localhost"], "DNS:localhost", how["user"])
        place = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=8M"]
        install = [_program("mariadb-install-db"), *place, "--auth-root-authentication-method=normal"]
        subprocess.run(install, check=True, **how)
        port = free_port()
        command = [_program("mariadbd"), *place, f"--port={port}", "--bind-address=127.0.0.1", f"--socket={folder}/s"]
        command += [f"--ssl-cert={folder}/localhost.pem", f"--ssl-key={folder}/localhost.key", *options]
        how |= {"env": os.environ | {"TZ": PARIS}}
        with _running("mariadb", f"mariadb://root@127.0.0.1:{port}/test", command, folder, how) as server:
            yield server


@contextmanager
def pgbouncer(database):
    """In transaction mode, with two connections to the server that it hands out in turn."""
    url, port = sa.make_url(database.url), free_port()
    with _folder() as (folder, how):
        login = f"user={url.username}" + (f" password={url.password}" if url.password else "")
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\n{url.database} = host={url.host} port={url.port} {login}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
            "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
        )
        pooled = url.set(host="127.0.0.1", port=port).render_as_string(hide_password=False)
        with _running("postgresql", pooled, [_program("pgbouncer"), "pgbouncer.ini"], folder, how) as server:
            with server.engine.connect() as one, server.engine.connect() as other:
                for each in (one, other):
                    each.exec_driver_sql("BEGIN")
            yield server
