"""Reaches the node at SIDINGS_URL, or else the one in the home.

A node that runs is reached over its admin API. The work of one that does not is done in this process.
"""

from __future__ import annotations

import logging
import os
import re
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO
from urllib.parse import urlencode

import msgspec

from sidings.api import BYTES
from sidings.cli import output
from sidings.deployment.refusals import Refused, WrongUsage
from sidings.node.configuration import Configuration
from sidings.node.home import Home
from sidings.node.value_files import read_value

if TYPE_CHECKING:
    from http.client import HTTPResponse

    from sidings.admin.operations import Admin

_WAIT_SECONDS = 60


class Client:
    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = options
        self._cleanup = ExitStack()
        self._may_create = False
        self.has_home = True

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @cached_property
    def configuration(self) -> Configuration:
        home = self._options.get("home") or os.environ.get("SIDINGS_HOME") or ".sidings"
        return Configuration.load(Path(home).expanduser(), self._options)

    @property
    def is_remote(self) -> bool:
        """An option wins over the environment, so --home means the node in that home."""
        return bool(os.environ.get("SIDINGS_URL")) and not self._options.get("home")

    @property
    def directory(self) -> str:
        """From which relative paths in an assembly start. A remote node takes its own working folder."""
        return "" if self.is_remote else str(Path.cwd())

    @property
    def is_running(self) -> bool:
        return isinstance(self._node, str)

    @property
    def url(self) -> str | None:
        """Of the running node's admin port."""
        return self._node if isinstance(self._node, str) else None

    def creating(self) -> Client:
        """For commands that store something. The others look at an empty node where there is no home."""
        self._may_create = True
        return self

    def ask(self, operation: str, /, **arguments: Any) -> Any:
        if operation in ("queue_put", "send"):
            self.creating()
        try:
            body = msgspec.json.encode(arguments)
        except UnicodeEncodeError:
            raise WrongUsage("An argument is not valid UTF-8.") from None
        if not isinstance(self._node, str):
            return msgspec.json.decode(self._node.run(operation, body))
        return msgspec.json.decode(self._request("POST", f"/api/{operation}", body).read())

    def show(self, rows: Sequence[Mapping[str, Any]], *, as_json: bool, empty: str) -> None:
        if as_json:
            output.print_json(rows)
        elif rows:
            output.print_table(rows)
        else:
            output.say(empty)

    def upload(self, file: Path, media_type: str = BYTES) -> str:
        name = file.name.encode(errors="replace").decode()
        with file.open("rb") as source:
            if not isinstance(self._node, str):
                return self._node.upload(name, source, media_type)
            response = self._request("POST", f"/api/attachments?{urlencode({'name': name})}", source, media_type)
            return str(msgspec.json.decode(response.read())["token"])

    def download(self, token: str) -> BinaryIO:
        if not isinstance(self._node, str):
            return self._node.redeem(token).open()
        return self._request("GET", f"/api/attachments/{token}", None)

    @cached_property
    def _node(self) -> Admin | str:
        if self.is_remote:
            return self._remote_url()
        configuration = self.configuration
        home, deadline = Home(configuration.home), time.monotonic() + _WAIT_SECONDS
        if not home.exists and not self._may_create and configuration.store == Configuration.store:
            self.has_home = False
            scratch = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()))
            return self._borrow(Configuration(home=scratch, placeholders=configuration.placeholders))
        while True:
            if note := home.lock.holder():
                if url := note.get("url"):
                    return str(url)
                if time.monotonic() > deadline:
                    raise Refused(f"Process {note.get('pid')} is using {home.path}, and has no admin port. Try later.")
            elif admin := self._try_to_borrow(configuration):
                return admin
            time.sleep(0.05)

    def _remote_url(self) -> str:
        from sidings.cli.admin_port import check_remote_url

        check_remote_url(url := os.environ["SIDINGS_URL"].strip().partition("#")[0].rstrip("/"))
        if not self._token:
            raise WrongUsage("SIDINGS_URL needs a user's token. Name the file that holds it in SIDINGS_TOKEN_FILE.")
        return url

    def _try_to_borrow(self, configuration: Configuration) -> Admin | None:
        from sidings.node.node import HomeInUse

        try:
            return self._borrow(configuration)
        except HomeInUse:
            return None

    def _borrow(self, configuration: Configuration) -> Admin:
        from sidings.admin.operations import Admin
        from sidings.admin.users import user_with_token
        from sidings.node.node import BORROWED, Node

        # The command reports what went wrong itself.
        log = logging.getLogger("sidings")
        self._cleanup.callback(log.setLevel, log.level)
        log.setLevel(logging.CRITICAL)
        node = self._cleanup.enter_context(Node(configuration, BORROWED))
        node.start()
        if not self._token or self._token == node.home.token():
            return Admin(node)
        if user := user_with_token(node, self._token):
            return Admin(node).acting_for(user)
        raise Refused("That token is wrong, or its user was removed.")

    def _request(self, method: str, path: str, body: Any, media_type: str = "application/json") -> HTTPResponse:
        from sidings.cli.admin_port import AdminPort

        url, token, fingerprint = str(self._node), self._token, ""
        if not self.is_remote:
            home = Home(self.configuration.home)
            token = token or home.token()
            fingerprint = home.read("admin-tls.json")["sha256"] if url.startswith("https:") else ""
        return AdminPort(url, token, self._cleanup, fingerprint).request(method, path, body, media_type)

    @cached_property
    def _token(self) -> str:
        """A user's. It is never an option, since `ps` would show it."""
        token, file = os.environ.get("SIDINGS_TOKEN", ""), os.environ.get("SIDINGS_TOKEN_FILE")
        try:
            token = token.strip() or (read_value(Path(file).expanduser()) if file else "")
        except ValueError as error:
            raise WrongUsage(f"SIDINGS_TOKEN_FILE: {error}") from None
        if (token or file) and not re.fullmatch("[!-~]+", token):
            raise WrongUsage("The token must be the one line that `sidings user add` printed.")
        return token
