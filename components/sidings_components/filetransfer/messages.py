"""Turns a file into a message."""

import mimetypes
import re
from collections.abc import Callable
from html import escape
from pathlib import PurePath
from typing import BinaryIO

from lxml import etree

from sidings.api import (
    BYTES,
    CONTENT_LIMIT,
    XML,
    Attachment,
    BadXml,
    Context,
    Message,
    Rejected,
    parse_xml,
    serialize,
)
from sidings_components.filetransfer.settings import NAMESPACE, SourceSettings
from sidings_kit.wsdl.xop import include

_SLOTS = re.compile(rb"\$attachment|\$content")
_SLOT_OUTSIDE_TEXT = (
    "(//@* | //comment() | //processing-instruction())[contains(., '$content') or contains(., '$attachment')]"
)


def media_type_of(name: str) -> str:
    return mimetypes.types_map.get(PurePath(name).suffix.lower(), BYTES)


def reference_to(attachment: Attachment) -> str:
    return etree.tostring(include(attachment.name), encoding="unicode")


def read_content(stream: BinaryIO, size: int) -> bytes:
    if size > CONTENT_LIMIT:
        raise Rejected(f"It has {size:,} bytes, and content may have {CONTENT_LIMIT:,}. An attachment has no limit.")
    return stream.read(size)


class Packer:
    """Makes messages in the shape that a source's settings ask for."""

    def __init__(self, settings: SourceSettings, context: Context) -> None:
        self._settings = settings
        self._context = context
        self._skeleton = _skeleton(settings)
        mode = settings.transfer_mode or ("content" if settings.is_version_2 else "attachment")
        if settings.base_message.strip() == "$content":
            mode = "content"
        shapes = {"attachment": self._as_attachment, "content": self._as_xml, "bytes": self._as_bytes}
        self._shape: Callable[[str, BinaryIO, int], Message] = self._in_skeleton if self._skeleton else shapes[mode]

    def pack(self, name: str, stream: BinaryIO, size: int) -> tuple[Message, str]:
        """The message, and the reason to hold it if the file does not fit the shape. The file is then attached."""
        try:
            return self._shape(name, stream, size), ""
        except Rejected as error:
            stream.seek(0)
            refusal = f"{name}: {str(error).rstrip('.')}. Correct the file or the unit, and drop the file again."
            return self._as_attachment(name, stream, size), refusal

    def sample(self) -> Message | None:
        """None where the file's own content shapes the message."""
        file = Attachment("file", 0, "", inline=b"")
        if self._skeleton and b"$content" not in self._skeleton:
            content = self._skeleton.replace(b"$attachment", reference_to(file).encode())
            return Message(content, attachments=(file,) if b"$attachment" in self._skeleton else ())
        return Message(attachments=(file,)) if self._shape == self._as_attachment else None

    def _as_xml(self, name: str, stream: BinaryIO, size: int) -> Message:
        content = read_content(stream, size)
        parse_xml(content)
        return Message(content, XML)

    def _as_bytes(self, name: str, stream: BinaryIO, size: int) -> Message:
        return Message(read_content(stream, size), media_type_of(name))

    def _as_attachment(self, name: str, stream: BinaryIO, size: int) -> Message:
        attachment = self._context.attach(name, stream, media_type_of(name))
        if self._settings.is_version_2:
            content = f"<attached-files><file-name>{escape(name)}</file-name></attached-files>"
        else:
            namespace = self._settings.declared.namespace or NAMESPACE
            content = f'<attachments xmlns="{namespace}"><filename>{reference_to(attachment)}</filename></attachments>'
        return Message(content.encode(), attachments=(attachment,))

    def _in_skeleton(self, name: str, stream: BinaryIO, size: int) -> Message:
        fillings = {}
        attachments: tuple[Attachment, ...] = ()
        if b"$content" in self._skeleton:
            fillings[b"$content"] = _as_markup(name, read_content(stream, size))
            stream.seek(0)
        if b"$attachment" in self._skeleton:
            attachments = (self._context.attach(name, stream, media_type_of(name)),)
            fillings[b"$attachment"] = reference_to(attachments[0]).encode()
        content = _SLOTS.sub(lambda slot: fillings[slot[0]], self._skeleton)
        if len(content) > CONTENT_LIMIT:
            raise Rejected(f"The message would have {len(content):,} bytes, and content may have {CONTENT_LIMIT:,}.")
        if b"$content" in fillings:
            parse_xml(content)
        return Message(content, attachments=attachments)


def _skeleton(settings: SourceSettings) -> bytes:
    """Written out afresh, so that no slot is left inside CDATA."""
    text = re.sub(r"^<\?xml\s.*?\?>", "", settings.base_message.strip(), flags=re.DOTALL)
    if text in ("", "$content"):
        return b""
    try:
        root = parse_xml(text.encode())
    except BadXml as error:
        raise settings.error("base_message", f"base-message is not XML: {error.cause}") from None
    if root.xpath(_SLOT_OUTSIDE_TEXT):
        raise settings.error("base_message", "$content and $attachment can only stand in the text of an element.")
    return serialize(root)


def _as_markup(name: str, content: bytes) -> bytes:
    """An XML file's root element, or any other file's text."""
    try:
        return serialize(parse_xml(content))
    except BadXml:
        if name.lower().endswith(".xml") or re.match(rb"(\xef\xbb\xbf)?\s*<", content):
            raise
    try:
        return escape(content.decode("utf-8-sig"), quote=False).replace("\r", "&#13;").encode()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Rejected(f"Line {line} is not UTF-8, which $content needs. $attachment takes any bytes.") from None
