"""Reads the requests of the providing side, and words its replies and faults."""

from collections.abc import Sequence
from html import escape
from typing import NoReturn

from sidings.api import (
    Attachment,
    BadXml,
    Exchange,
    Fault,
    Message,
    child_elements,
    local_name,
    namespace_of,
    serialize,
)
from sidings_components.filetransfer.messages import reference_to
from sidings_kit.folders.names import is_plain, shown

MOST_PATTERNS = 1000


class Request:
    """An exchange, read and answered in the namespace of its own root element."""

    def __init__(self, exchange: Exchange, namespace: str) -> None:
        self.exchange = exchange
        self.message = exchange.message
        self._namespace = namespace

    def patterns(self, child_name: str) -> list[str]:
        children = child_elements(self.message.xml) if self.message.content else []
        patterns = [(child.text or "").strip() for child in children if local_name(child) == child_name]
        if not patterns or not all(patterns):
            self.fail(f"The request needs a <{child_name}> that names a file.", "missingElementFault")
        if len(patterns) > MOST_PATTERNS:
            self.fail(f"The request has {len(patterns):,} names, and may have {MOST_PATTERNS:,}.")
        self.check_names(patterns)
        return patterns

    def put_body(self) -> bytes:
        """What a `<put>` wraps, or else the whole content."""
        try:
            root = self.message.xml
        except BadXml:
            return self.message.content
        if local_name(root) != "put":
            return self.message.content
        children = child_elements(root)
        text = "".join([root.text or "", *(child.tail or "" for child in root)])
        if len(children) == 1 and not text.strip():
            return serialize(children[0])
        if children or not text.strip():
            self.fail("<put> must hold one element, or text.", "missingElementFault")
        return text.encode()

    def check_names(self, names: Sequence[str]) -> None:
        for name in names:
            if not is_plain(name):
                self.fail(f'"{shown(name[:300])}" is not a plain file name: no folder, no leading dot, 255 bytes.')

    def answer(self, root: str, markup: str, attachments: Sequence[Attachment] = ()) -> Message:
        try:
            namespace = namespace_of(self.message.xml) or self._namespace
        except BadXml:
            namespace = self._namespace
        content = f'<ft:{root} xmlns:ft="{escape(namespace)}">{markup}</ft:{root}>'
        return Message(content.encode(), attachments=tuple(attachments))

    def fail(self, text: str, kind: str = "ioFault") -> NoReturn:
        raise Fault(self.answer(kind, element("message", escape(text))), text) from None


def element(name: str, markup: str) -> str:
    return f"<ft:{name}>{markup}</ft:{name}>"


def filenames(names: Sequence[str]) -> str:
    return "".join(element("filename", escape(shown(name))) for name in names)


def references(attachments: Sequence[Attachment]) -> str:
    return "".join(element("filename", reference_to(attachment)) for attachment in attachments)
