"""Calls a URL."""

import re
from typing import Literal
from urllib.parse import quote, urlsplit

from yarl import URL

from sidings.api import (
    Context,
    Exchange,
    Fault,
    Message,
    MessagePath,
    Provider,
    Rejected,
    Settings,
    Step,
    setting,
)
from sidings_components.http.paging import Pager, Paging
from sidings_kit.http.calling import Client
from sidings_kit.http.settings import CallingSettings
from sidings_kit.http.urls import as_written
from sidings_kit.http.writing import Body, body_of

_PAGING_WORKERS = 4
_SLOT = re.compile(r"\{([^{}]*)\}")


class Parameter(Settings):
    name: str = setting("Fills {name} in the URL or, if that is not there, joins the query under this name.")
    path: MessagePath = setting("Where the message has its value.", text=True)


class CallerSettings(CallingSettings):
    """Sends each message to a URL, and gives the response as the reply."""

    url: str = setting("The http:// or https:// URL to call.")
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] = setting(
        "The method. GET and DELETE send no body, and a GET is always repeatable.", default="POST"
    )
    parameter: tuple[Parameter, ...] = setting("A value from the message, for the URL.", default=())
    body: Literal["message", "attachment"] = setting(
        "What is sent: the message, as multipart/related if it has attachments, or its one attachment as it is.",
        default="message",
    )
    paging: Paging | None = setting("Asks for page after page, and sends each to the output out.", default=None)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_url("url", self.url)
        if "{" in urlsplit(self.url).netloc:
            raise self.error("url", "a message may fill the path and the query of a URL, and not its host.")
        for slot in _SLOT.findall(self.url):
            if all(each.name != slot for each in self.parameter):
                raise self.error("url", f'nothing fills {{{slot}}}. Add <parameter name="{slot}"> with a path in it.')


class HttpCaller(Provider[CallerSettings]):
    def __init__(self, settings: CallerSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.workers = min(settings.workers, _PAGING_WORKERS) if settings.paging else settings.workers
        self.needs_outputs = ("out",) if settings.paging else ()
        self._slots = _SLOT.findall(settings.url)
        self.notices = settings.check_tls()

    def open(self) -> None:
        settings = self.settings
        self._client = Client(
            settings, settings.url, self.context, repeatable=settings.repeatable or settings.method == "GET"
        )
        self._pager = settings.paging and Pager(settings.paging, self._client, settings.method, self.workers)

    def close(self) -> None:
        self._client.close()

    def handle(self, exchange: Exchange, step: Step) -> None:
        message = exchange.message
        url, body = self._url(message), self._body(message)
        if self._pager:
            self._pager.send_pages(url, body, exchange, step)
            return
        response = self._client.request(self.settings.method, url, body, exchange, step)
        if not response.is_success:
            raise Fault(response.message, response.with_body)
        if self._client.wants_reply(exchange):
            step.respond(response.message)

    def _url(self, message: Message) -> URL:
        values = {each.name: each.path.text(message) for each in self.settings.parameter}
        for name in self._slots:
            if values[name] in (None, "", ".", ".."):
                raise Rejected(f'The URL needs a value for {{{name}}}, and the message gives "{values[name] or ""}".')
        url = as_written(_SLOT.sub(lambda slot: quote(values[slot[1]] or "", safe=""), self.settings.url))
        query = {name: value for name, value in values.items() if name not in self._slots and value is not None}
        return url.extend_query(query)

    def _body(self, message: Message) -> Body | None:
        if self.settings.method in ("GET", "DELETE"):
            return None
        if self.settings.body == "message":
            return body_of(message)
        if len(message.attachments) != 1:
            raise Rejected(f"The unit sends one attachment, and this message has {len(message.attachments)}.")
        return Body(message.attachments[0].media_type, message.attachments)
