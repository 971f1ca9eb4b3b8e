"""A PostgreSQL server that may be stopped."""

import os
import subprocess
from pathlib import Path

from servers import Database, free_port

PROGRAMS = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)


class PrivatePostgresql:
    def __init__(self, folder):
        self._data, self._port = folder / "data", free_port()
        # It refuses to run as root.
        self._user = "postgres" if os.geteuid() == 0 else None
        folder.mkdir()
        if self._user:
            subprocess.run(["chown", self._user, folder], check=True)
        self._run("initdb", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-sync")
        self.is_running = False

    def start(self):
        options = f"-p {self._port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self._run("pg_ctl", "start", "--wait", "--timeout=120", "--log", self._data.with_name("log"), "-o", options)
        self.is_running = True

    def kill(self):
        """With no checkpoint, so that the next start recovers as from a crash."""
        if self.is_running:
            self.is_running = False
            self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def new_database(self, name):
        server = f"postgresql://postgres@127.0.0.1:{self._port}"
        Database("postgresql", f"{server}/postgres").run(f"CREATE DATABASE {name}")
        return Database("postgresql", f"{server}/{name}")

    def _run(self, program, *arguments):
        command = [PROGRAMS / program, "--pgdata", self._data, *arguments]
        subprocess.run(command, user=self._user, cwd=self._data.parent, check=True, stdout=subprocess.DEVNULL)
