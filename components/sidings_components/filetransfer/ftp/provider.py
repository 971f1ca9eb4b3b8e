"""Petals' operations on an FTP or SFTP server. They are those of a folder, but for `put` and `connection`."""

import io
import threading
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

from sidings.api import (
    BadXml,
    Context,
    Element,
    Exchange,
    Message,
    MissingExtra,
    Outage,
    Provider,
    Step,
    child_elements,
    local_name,
    serialize,
)
from sidings_components.filetransfer.ftp.settings import FtpSettings
from sidings_components.filetransfer.provider import FolderProvider
from sidings_components.filetransfer.requests import Request
from sidings_components.filetransfer.settings import FolderSettings
from sidings_components.filetransfer.writing import Outgoing
from sidings_kit.folders import FolderUrl, Login, RemoteFolder

_USUAL_PORTS = {"ftp": 21, "sftp": 22}


class FtpProvider(Provider[FtpSettings]):
    def __init__(self, settings: FtpSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.notices = settings.notices()
        self.strict_order = settings.overwrite
        self._missing = settings.fault_of_a_bad_request
        self._one_at_a_time = threading.Lock()
        self._own: _Server | None = None
        if settings.server:
            folder, password = PurePosixPath(settings.folder), settings.password or ""
            url = FolderUrl(settings.scheme, settings.server, settings.port, folder, settings.user, password)
            login = replace(self._login(url), private_key=settings.privatekey, passphrase=settings.passphrase)
            try:
                self._own = _Server(login, settings, context)
            except (ValueError, MissingExtra) as error:
                raise settings.error("server", str(error)) from None

    def open(self) -> None:
        if self._own:
            self._own.open()

    def close(self) -> None:
        if self._own:
            self._own.close()

    def handle(self, exchange: Exchange, step: Step) -> None:
        request = Request(exchange, self.settings.declared.namespace)
        connection = _children(exchange.message).get("connection")
        # The servers of one endpoint share its folder of downloads.
        with self._one_at_a_time:
            if connection is not None:
                self._handle_elsewhere(request, connection, step)
            elif self._own:
                self._own.handle(exchange, step)
            else:
                request.fail("The unit names no server, so the request needs a <connection>.", self._missing)

    def _handle_elsewhere(self, request: Request, connection: Element, step: Step) -> None:
        """The unit's own password and key never go to a server that a request names."""
        given = {local_name(each): (each.text or "").strip() for each in child_elements(connection)}
        scheme, host = self.settings.scheme, given.get("server", "").lower()
        port = given.get("port") or str(_USUAL_PORTS[scheme])
        allowed = {each.lower() for each in self.settings.allow_server}
        if not (host and port.isascii() and port.isdigit() and len(port) <= 5):
            request.fail("<connection> needs a <server>, and its <port> must be a number.", self._missing)
        if not (allowed & {"*", f"{host}:{port}"} or (host in allowed and int(port) == _USUAL_PORTS[scheme])):
            request.fail(f"The unit does not allow requests for {host[:255]}:{port}. See allow-server.", self._missing)
        folder = PurePosixPath(given.get("folder", ""))
        url = FolderUrl(scheme, host, int(port), folder, given.get("user", ""), given.get("password", ""))
        try:
            server = _Server(self._login(url), self.settings, self.context)
        except ValueError as error:
            request.fail(str(error), self._missing)
        try:
            server.open()
            server.handle(request.exchange, step)
        except Outage as outage:
            # One request's server must not keep the requests for all others waiting.
            request.fail(str(outage))
        finally:
            server.close()

    def _login(self, url: FolderUrl) -> Login:
        return Login(url, self.context.timeout, known_hosts=self.settings.known_hosts)


class _Server(FolderProvider):
    def __init__(self, login: Login, unit: FtpSettings, context: Context) -> None:
        self._login = login
        self._unit = unit
        settings = FolderSettings(
            folder=str(login.url),
            if_exists="replace" if unit.overwrite else "fail",
            leave_in_place=not unit.delete_processed_files,
            declared=unit.declared,
        )
        super().__init__(settings, context)
        wanted = ("put", "mput", "get", "getAsAttachment", "mget", "dir", "del")
        self._operations = {name: self._operations[name] for name in wanted}

    def _remote(self, folder: Path | str | None) -> RemoteFolder:
        return RemoteFolder.of(self._login)

    def _put(self, request: Request, step: Step) -> Message:
        children = _children(request.message)
        name = ((children["filename"].text or "").strip() if "filename" in children else "") or self._unit.filename
        if not name or (body := children.get("body")) is None:
            request.fail("<put> needs a <body> and a <filename>.", self._unit.fault_of_a_bad_request)
        elements, text = child_elements(body), "".join([body.text or "", *(each.tail or "" for each in body)])
        if len(elements) > 1 or (elements and text.strip()):
            request.fail("<body> must hold one element, or text.")
        content = serialize(elements[0]) if elements else text.encode()
        return request.answer("putResponse", self._store(request, [Outgoing(name, partial(io.BytesIO, content))], step))


def _children(message: Message) -> dict[str, Element]:
    try:
        return {local_name(each): each for each in child_elements(message.xml)}
    except BadXml:
        return {}
