"""Starts, watches and kills real nodes, by way of `launcher.py`."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import msgspec
import requests

from processes import Site
from servers import wait_until


class NoAnswer(Exception):
    """What was asked may have taken effect, or not."""


class Launcher:
    """Its processes end with it."""

    def __init__(self):
        command = [sys.executable, Path(__file__).with_name("launcher.py")]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.communicate()

    def order(self, order):
        print(json.dumps(order, default=str), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())


class Victim:
    """A home whose node lives many lives. `log` and what is read from it are of the latest."""

    def __init__(self, launcher, folder, **environment):
        site = Site(folder, **environment)
        self.folder, self.environment = folder, site.environment
        self.home = Path(environment.get("SIDINGS_HOME", site.home))
        self.pid = None
        self._launcher, self._lives = launcher, 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.pid:
            self.kill()

    def start(self, *arguments, **faults):
        """The faults are the options of `launcher.be_sidings`."""
        self._lives += 1
        self._log = self.folder / f"life-{self._lives}.log"
        self._log.touch()
        place = {"folder": self.folder, "environment": self.environment, "log": self._log}
        self.pid = self._launcher.order(place | {"arguments": arguments} | faults)

    def run(self, *arguments, **faults):
        """Runs a command to its end, and returns its exit status."""
        self.start(*arguments, **faults)
        wait_until(lambda: not self.is_alive, 120)
        return self.status

    def kill(self):
        self._launcher.order([self.pid, signal.SIGKILL])

    @property
    def status(self):
        return self._launcher.order([self.pid, 0])

    @property
    def is_alive(self):
        return self.status is None

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    @property
    def is_ready(self):
        return " is ready" in self.log

    def points(self, verb):
        """The crash points that it "passed", or was "killed" at."""
        return set(re.findall(rf"\[{verb} (.+)\]$", self.log, re.MULTILINE))

    def heap(self):
        """Python's small blocks, and malloc's bytes: in use, of those by SQLite, and spare. Needs `tells_heap`."""
        before = self.log.count("[heap ")
        self._launcher.order([self.pid, signal.SIGUSR1])
        wait_until(lambda: self.log.count("[heap ") > before)
        return [int(each) for each in re.findall(r"\[heap (.+)\]", self.log)[-1].split()]

    def retry_suspects(self):
        """Lets go what was held only because it was in hand at eight kills. Returns how many that was."""
        ids = [each["id"] for each in self.ask("failed") if "The node died" in each["reason"]]
        return len(self.ask("retry", ids=ids)["retried"]) if ids else 0

    def ask(self, operation, /, **arguments):
        headers = {"Content-Type": "application/json"}
        headers["Authorization"] = f"Bearer {(self.home / 'admin.token').read_text()}"
        body = msgspec.json.encode(arguments)
        return json.loads(self.post(r"admin at (http://[^, ]+)", f"/api/{operation}", body, headers))

    def post(self, origin_in_log, path, body, headers):
        origin = re.search(origin_in_log, self.log)
        # A dead node's port may be another program's by now.
        if not (origin and self.is_alive):
            raise NoAnswer("the node does not listen")
        try:
            response = requests.post(origin[1] + path, body, headers=headers, timeout=60)
            response.raise_for_status()
        except requests.RequestException as error:
            raise NoAnswer(error.response.text if error.response is not None else error) from None
        return response.content
