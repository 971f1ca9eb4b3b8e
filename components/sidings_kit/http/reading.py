"""Turns the body of a request or a response into a message."""

from __future__ import annotations

import asyncio
import codecs
import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import PureWindowsPath
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, cast
from urllib.parse import quote, unquote

from aiohttp import BodyPartReader, MultipartReader, StreamReader
from aiohttp.helpers import parse_mimetype
from aiohttp.http import HttpProcessingError

from sidings.api import (
    BYTES,
    CONTENT_LIMIT,
    XML,
    Attachment,
    Context,
    Message,
    Rejected,
    guess_media_type,
    parse_xml,
    serialize,
)
from sidings_kit.http.failures import TooLarge
from sidings_kit.wsdl.xop import XOP_INCLUDE

PART_LIMIT = 1000
CHUNK = 2**18
_XML_ENDINGS = ("/xml", "+xml")
_RELATED = "multipart/related"
_DECLARATION = re.compile(r"^\ufeff?(<\?xml\s[^>]*\?>)?")
_DECLARED_ENCODING = re.compile(rb"<\?xml\s[^>]*encoding\s*=\s*[\"'](?!utf-8)", re.IGNORECASE)
# Python decodes these too, some in quadratic time.
_NO_CHARSETS = ("punycode", "idna", "unicode-escape", "raw-unicode-escape")
_BY_MARK = {"\ufeff".encode(name): name for name in ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")}


@lru_cache(maxsize=256)
def split_media_type(header: str) -> tuple[str, Mapping[str, str]]:
    return header.partition(";")[0].strip().lower(), parse_mimetype(header).parameters


def check_length(headers: Mapping[str, str], limit: int) -> int:
    """Refuses a body that is announced as too large, and returns the limit that holds for its kind."""
    if split_media_type(headers.get("Content-Type", ""))[0] != _RELATED:
        limit = min(limit, CONTENT_LIMIT)
    if int(headers.get("Content-Length", 0)) > limit:
        raise TooLarge("The body", limit)
    return limit


async def read_message(headers: Mapping[str, str], stream: StreamReader, limit: int, context: Context) -> Message:
    """Content and attachments. Raises `Rejected`."""
    content_type, limit = headers.get("Content-Type", ""), check_length(headers, limit)
    if split_media_type(content_type)[0] == _RELATED:
        try:
            return await _PartReader(limit, context).read(headers, stream)
        except (ValueError, RuntimeError, AssertionError, HttpProcessingError) as error:
            raise Rejected(f"The multipart body is malformed: {error}") from None
    content = bytearray()
    while not stream.at_eof():
        content += await stream.readany()
        if len(content) > limit:
            raise TooLarge("The body", limit)
    return _typed(bytes(content), content_type)


def _typed(content: bytes, content_type: str) -> Message:
    kind, parameters = split_media_type(content_type)
    if kind in ("", "application/x-www-form-urlencoded"):
        # The second is what curl calls any data. No form begins with these marks.
        return Message(content, guess_media_type(content, kind or BYTES))
    if not content_type.isascii():
        raise Rejected("The Content-Type has characters that are not ASCII.")
    if not kind.endswith((*_XML_ENDINGS, "json")):
        return Message(content, content_type)
    charset = parameters.get("charset", "").lower()
    is_settled = charset == "utf-8" and not _DECLARED_ENCODING.match(content)
    if charset and not is_settled:
        # The header outranks the XML declaration, and will not travel with the content.
        try:
            content = _DECLARATION.sub("", content.decode(_encoding(content, charset))).encode()
        except (LookupError, ValueError) as error:
            raise Rejected(
                f'The Content-Type names the charset "{charset}", and the body is not in it: {error}'
            ) from None
    return Message(content, XML if kind in ("text/xml", "application/xop+xml") else kind)


def _encoding(content: bytes, charset: str) -> str:
    """A byte order mark outranks the charset. Raises `LookupError`."""
    if marked := next((name for mark, name in _BY_MARK.items() if content.startswith(mark)), None):
        return marked
    if (name := codecs.lookup(charset).name) in _NO_CHARSETS:
        raise LookupError("that is no charset.")
    if name in ("utf-16", "utf-32"):
        # Big-endian by RFC 2781, which Windows does not follow. Markup is ASCII, so its zero bytes tell.
        width = 2 if name == "utf-16" else 4
        first, last = content[:64:width], content[width - 1 : 64 : width]
        return f"{name}-le" if last.count(0) > first.count(0) else f"{name}-be"
    return name


def readable(message: Message, size: int) -> str:
    """The start of the content, to quote in a reason."""
    start, charset = message.content[:size], split_media_type(message.media_type)[1].get("charset", "utf-8")
    try:
        return start.decode(_encoding(start, charset), errors="replace").removeprefix("\ufeff")
    except (LookupError, ValueError):
        return start.decode(errors="replace")


class _PartReader:
    """Reads multipart/related, the form of MTOM and of SOAP with attachments."""

    def __init__(self, limit: int, context: Context) -> None:
        self._limit, self._context = limit, context
        self._size = 0

    async def read(self, headers: Mapping[str, str], stream: StreamReader) -> Message:
        start = split_media_type(headers["Content-Type"])[1].get("start", "").strip("<>")
        reader = MultipartReader(headers, stream)
        root: Message | None = None
        attachments: dict[str, Attachment] = {}
        while (part := await reader.next()) is not None:
            if not isinstance(part, BodyPartReader) or len(attachments) >= PART_LIMIT:
                raise ValueError(f"it may have {PART_LIMIT:,} attachments, and no nested parts.")
            content_id = part.headers.get("Content-ID", "").strip("<> ")
            media_type = part.headers.get("Content-Type", BYTES)
            with SpooledTemporaryFile(CHUNK) as spool:
                file = cast(BinaryIO, spool)
                if root is None and start in ("", content_id):
                    await self._copy(part, file, CONTENT_LIMIT)
                    root = _typed(file.read(), media_type)
                    continue
                content_id = content_id or f"part-{len(attachments) + 1}"
                taken = {each.name for each in attachments.values()}
                filename = PureWindowsPath(part.filename or "").name
                name = next((each for each in (filename, content_id) if each and each not in taken), "")
                if content_id in attachments or not name or not (name + media_type).isprintable():
                    raise ValueError(f"the part {content_id!a} needs a name of its own, in printable characters.")
                await self._copy(part, file, self._limit)
                attachments[content_id] = await asyncio.to_thread(self._context.attach, name, file, media_type)
        if root is None:
            raise ValueError(f"it has no part <{start}>." if start else "it has no parts.")
        return await asyncio.to_thread(_joined, root, attachments)

    async def _copy(self, part: BodyPartReader, file: BinaryIO, limit: int) -> None:
        encoding = part.headers.get("Content-Transfer-Encoding", "").lower()
        if encoding == "quoted-printable" or "Content-Encoding" in part.headers:
            raise ValueError("send each part as binary or base64, and not compressed.")
        while not part.at_eof():
            async for piece in part.decode_iter(await part.read_chunk(CHUNK)):
                self._size += file.write(piece)
                if self._size > self._limit:
                    raise TooLarge("The body", self._limit)
                if file.tell() > limit:
                    raise TooLarge("The content", limit)
        file.seek(0)


def _joined(root: Message, attachments: Mapping[str, Attachment]) -> Message:
    """Inside the container, a reference names its attachment."""
    if root.is_xml:
        tree = parse_xml(root.content)
        for reference in tree.iter(XOP_INCLUDE):
            content_id = reference.get("href", "").removeprefix("cid:")
            if (attachment := attachments.get(unquote(content_id)) or attachments.get(content_id)) is None:
                raise ValueError(f'the XML refers to the part "{content_id}", which is not there.')
            reference.set("href", f"cid:{quote(attachment.name)}")
        root = root.with_content(serialize(tree), root.media_type)
    return root.with_attachments(*attachments.values())
