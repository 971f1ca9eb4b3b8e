"""Reads an API page after page."""

import threading
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import quote, unquote, urljoin

from yarl import URL

from sidings.api import Exchange, Fault, Message, MessagePath, Outage, Rejected, Settings, Step, setting
from sidings_kit.http.calling import Client, Response
from sidings_kit.http.urls import as_written
from sidings_kit.http.writing import Body

TOTAL_LIMIT = 256 * 2**20


class Paging(Settings):
    by: Literal["link", "cursor", "offset", "page"] = setting("How the next page is found.")
    next: MessagePath | None = setting(
        "Where a page has the next cursor, or the next link if that is not in the Link header.", default=None
    )
    items: MessagePath | None = setting(
        "Where a page has its items. By offset or page, the first page without any is the end.", default=None
    )
    parameter: str = setting("The query parameter for the cursor, offset or page. Unset, that word.", default="")
    max_pages: int = setting("If there are more pages, the message is held and none is sent.", default=1000)

    def __post_init__(self) -> None:
        is_counted = self.by in ("offset", "page")
        if self.by == "cursor" and not self.next:
            raise self.error("by", 'paging by cursor needs "next": where a page has the cursor, such as $Body/next.')
        if is_counted and not self.items:
            raise self.error("by", f'paging by {self.by} needs "items": where a page has them, such as $Body/orders.')
        if is_counted and self.next:
            raise self.error("next", f'paging by {self.by} has no use for "next". Remove it.')
        if self.by == "link" and self.parameter:
            raise self.error("parameter", 'paging by link has no use for "parameter". Remove it.')
        if self.max_pages < 1:
            raise self.error("max_pages", "max-pages must be at least 1.")


@dataclass
class _Reading:
    request: Message
    url: URL | None
    """That of the next page."""
    pages: list[Message] = field(default_factory=list)
    asked: set[URL] = field(default_factory=set)
    size: int = 0


class Pager:
    """All pages of a request go on in one commit, or none does."""

    def __init__(self, paging: Paging, client: Client, method: str, workers: int) -> None:
        self._paging, self._client, self._method, self._workers = paging, client, method, workers
        self._parameter = paging.parameter or paging.by
        self._lock = threading.Lock()
        # Begun anew after each outage, a list that is longer than the server's quota would never be read.
        self._interrupted: dict[str, _Reading] = {}

    def send_pages(self, url: URL, body: Body | None, exchange: Exchange, step: Step) -> None:
        with self._lock:
            reading = self._interrupted.pop(exchange.id, None)
        if reading is None or reading.request.content != exchange.message.content:
            reading = _Reading(exchange.message, url)
        try:
            while reading.url:
                response = self._client.request(self._method, reading.url, body, exchange, step, noted=False)
                self._add(reading, reading.url, response)
                step.progress()
        except Outage:
            if reading.pages:
                self._keep(exchange.id, reading)
            raise
        for number, page in enumerate(reading.pages, 1):
            step.send("out", page.with_environment({"HTTP/Page": number}), order_key=exchange.order_key or exchange.id)
        step.note(f"{len(reading.pages):,} page{'s' * (len(reading.pages) != 1)} from {response.place}")
        step.reply(exchange.message.with_json({"pages": len(reading.pages)}))

    def _keep(self, exchange_id: str, reading: _Reading) -> None:
        with self._lock:
            self._interrupted[exchange_id] = reading
            if len(self._interrupted) > self._workers:
                del self._interrupted[next(iter(self._interrupted))]

    def _add(self, reading: _Reading, url: URL, response: Response) -> None:
        paging, page = self._paging, response.message
        reading.asked.add(url)
        place = f"Page {len(reading.asked):,} of {response.place}"
        if not response.is_success:
            raise Fault(page, f"Page {len(reading.asked):,}: {response.with_body}")
        items = paging.items.split(page) if paging.items and page.content else []
        # Some servers write an empty list as null.
        count = sum(each.content != b"null" for each in items)
        if count or not paging.items or not reading.pages:
            if count and reading.pages and page.content == reading.pages[-1].content:
                raise Rejected(f'{place} is the same as the one before. Check "{self._parameter}". No page was sent.')
            reading.pages.append(page)
            reading.size += len(page.content)
        try:
            reading.url = self._next(url, response, count)
        except ValueError as error:
            raise Rejected(f"{place} does not lead on: {error} No page was sent.") from None
        if reading.url in reading.asked:
            raise Rejected(f"{place} leads back to a page that was read. No page was sent.")
        # One request more may be needed to find the end.
        if len(reading.pages) > paging.max_pages or (reading.url and len(reading.asked) > paging.max_pages):
            raise Rejected(
                f"{response.place} has more than {paging.max_pages:,} pages. Raise max-pages. None was sent."
            )
        if reading.size > TOTAL_LIMIT:
            raise Rejected(f"The pages have more than {TOTAL_LIMIT // 2**20} MiB. Ask for less at once. None was sent.")

    def _next(self, url: URL, response: Response, count: int) -> URL | None:
        paging, page = self._paging, response.message
        if paging.by in ("offset", "page"):
            first, stride = (0, count) if paging.by == "offset" else (1, 1)
            if not (reached := url.query.get(self._parameter, str(first))).isdecimal():
                raise ValueError(f'"{self._parameter}" in its URL is not a number.')
            return _with_parameter(url, self._parameter, str(int(reached) + stride)) if count else None
        found = (page.content and paging.next.text(page)) if paging.next else response.next_link
        if not found:
            return None
        return _followed(url, found) if paging.by == "link" else _with_parameter(url, self._parameter, found)


def _followed(url: URL, link: str) -> URL:
    target = as_written(urljoin(str(url), link))
    if (target.scheme, (target.raw_host or "").lower(), target.port) != (url.scheme, url.raw_host, url.port):
        raise ValueError(f"its link is to {target.scheme}://{target.raw_host}:{target.port}, which is another server.")
    return _with_query(url, target.raw_path, target.raw_query_string)


def _with_parameter(url: URL, name: str, value: str) -> URL:
    others = [each for each in url.raw_query_string.split("&") if each and unquote(each.partition("=")[0]) != name]
    return _with_query(url, url.raw_path, "&".join([*others, f"{quote(name, safe='$')}={quote(value, safe='')}"]))


def _with_query(url: URL, path: str, query: str) -> URL:
    return URL.build(scheme=url.scheme, authority=url.raw_authority, path=path, query_string=query, encoded=True)
