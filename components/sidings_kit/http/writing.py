"""Turns a message into the body of a request or a response."""

from __future__ import annotations

import asyncio
import re
import secrets
from collections.abc import AsyncIterator, Sequence
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, unquote

from sidings.api import BYTES, Attachment, Message, Rejected, parse_xml, serialize
from sidings_kit.http.headers import is_header
from sidings_kit.http.reading import CHUNK, split_media_type
from sidings_kit.wsdl.xop import XOP_INCLUDE

_PLAIN_ID = re.compile(r"[\w.@+=-]{1,200}", re.ASCII)


class Body(NamedTuple):
    media_type: str
    pieces: Sequence[bytes | Attachment]

    @property
    def headers(self) -> dict[str, str]:
        # Many SOAP servers refuse a chunked request, so the length is always given.
        size = 0
        for piece in self.pieces:
            size += len(piece) if isinstance(piece, bytes) else piece.size
        return {"Content-Type": _safe(self.media_type), "Content-Length": str(size)}

    @property
    def data(self) -> bytes | AsyncIterator[bytes]:
        first = self.pieces[0]
        return first if len(self.pieces) == 1 and isinstance(first, bytes) else self._stream()

    async def _stream(self) -> AsyncIterator[bytes]:
        for piece in self.pieces:
            if isinstance(piece, bytes):
                yield piece
                continue
            with await asyncio.to_thread(piece.open) as file:
                while chunk := await asyncio.to_thread(file.read, CHUNK):
                    yield chunk


def body_of(message: Message) -> Body:
    """The content alone or, with attachments, multipart/related: for XML, in the form of MTOM."""
    if not message.attachments:
        return Body(message.media_type, [message.content])
    boundary = secrets.token_hex(16)
    content_ids = _content_ids(message.attachments, boundary)
    content, root_type = message.content, _safe(message.media_type)
    kind, parameters = split_media_type(root_type)
    about = f'type="{kind}"'
    if content and message.is_xml:
        content = _referring(content, message.attachments, content_ids)
        root_type = f'application/xop+xml; charset=utf-8; type="{kind}"'
        about = f'type="application/xop+xml"; start-info="{kind}"'
        if "action" in parameters:
            about += f'; action="{parameters["action"]}"'

    def opening(media_type: str, content_id: str, more: str = "") -> bytes:
        headers = f"Content-Type: {media_type}\r\nContent-Transfer-Encoding: binary\r\nContent-ID: <{content_id}>\r\n"
        return f"--{boundary}\r\n{headers}{more}\r\n".encode()

    pieces: list[bytes | Attachment] = [opening(root_type, f"root@{boundary}"), content, b"\r\n"]
    for each, content_id in zip(message.attachments, content_ids, strict=True):
        disposition = f"Content-Disposition: attachment; filename*=UTF-8''{quote(each.name, safe='')}\r\n"
        pieces += [opening(_safe(each.media_type), content_id, disposition), each, b"\r\n"]
    pieces.append(f"--{boundary}--\r\n".encode())
    return Body(f'multipart/related; boundary="{boundary}"; start="<root@{boundary}>"; {about}', pieces)


@lru_cache(maxsize=256)
def _safe(media_type: str) -> str:
    return media_type if media_type and is_header("Content-Type", media_type) else BYTES


def _content_ids(attachments: Sequence[Attachment], boundary: str) -> list[str]:
    """An attachment's name where that will do, since text in the content may refer to it."""
    found: list[str] = []
    for number, each in enumerate(attachments):
        found.append(each.name if _PLAIN_ID.fullmatch(each.name) and each.name not in found else f"{number}@{boundary}")
    return found


def _referring(content: bytes, attachments: Sequence[Attachment], content_ids: Sequence[str]) -> bytes:
    # A joined message may have several of one name. Those with the same bytes count as one.
    ids_by_name: dict[str, dict[str, str]] = {}
    for each, content_id in zip(attachments, content_ids, strict=True):
        ids_by_name.setdefault(each.name, {})[each.sha256] = content_id
    root = parse_xml(content)
    for reference in root.iter(XOP_INCLUDE):
        name = reference.get("href", "").removeprefix("cid:")
        if (found := ids_by_name.get(unquote(name)) or ids_by_name.get(name)) is None:
            raise Rejected(f'The message refers to the attachment "{unquote(name)}", and has none of that name.')
        if len(found) > 1:
            raise Rejected(
                f'The message refers to the attachment "{unquote(name)}", and has {len(found):,} different ones of '
                "that name. Give each a name of its own."
            )
        [content_id] = found.values()
        reference.set("href", f"cid:{quote(content_id, safe='@')}")
    return serialize(root)
