"""The requests and replies of Petals' Talend engine."""

from __future__ import annotations

from base64 import b64decode
from collections.abc import Mapping, Sequence
from hashlib import sha256
from urllib.parse import unquote

from lxml import etree

from sidings.api import (
    XML,
    Attachment,
    Element,
    Message,
    Rejected,
    child_elements,
    guess_media_type,
    local_name,
    namespace_of,
    serialize,
)
from sidings_kit.wsdl.xop import XOP_INCLUDE, include

OPERATIONS = ("executeJob", "executeJobOnly")

_TALEND = "http://petals.ow2.org/talend/"
_NIL = "{http://www.w3.org/2001/XMLSchema-instance}nil"
_ARRAY = "http://jaxb.dev.java.net/array"


class Request:
    """Content that is not such a request, as from `sidings send --attach`, says nothing, and that is no fault."""

    def __init__(self, message: Message) -> None:
        self.attachments = message.attachments
        self.root: Element | None = None
        if b"executeJob" in message.content and guess_media_type(message.content) == XML:
            self.root = message.xml

    def parts(self, name: str) -> list[Element]:
        return [] if self.root is None else [each for each in child_elements(self.root) if local_name(each) == name]

    def variables(self, name: str) -> list[Element]:
        """Those that `contexts` or `in-attachments` sets. One that is nil keeps the job's own value."""
        named = [variable for part in self.parts(name) for variable in child_elements(part)]
        return [each for each in named if each.get(_NIL, "").strip() not in ("true", "1")]

    def contexts(self) -> dict[str, str]:
        return {local_name(each): str(each.xpath("string()")) for each in self.variables("contexts")}

    def files(self) -> dict[str, Attachment]:
        """By context variable."""
        return {local_name(each): self._file(each) for each in self.variables("in-attachments")}

    def _file(self, variable: Element) -> Attachment:
        reference = variable.find(f".//{XOP_INCLUDE}")
        if reference is None and (inline := _inline(variable)):
            return inline
        name = "" if reference is None else reference.get("href", "").removeprefix("cid:")
        named = [each for each in self.attachments if each.name in (name, unquote(name))]
        if len(found := named or self.attachments) != 1:
            raise Rejected(f"The request names no attachment of the message for {local_name(variable)}.")
        return found[0]

    def only_file(self) -> Attachment:
        files = list(self.attachments) or list(self.files().values())
        if len(files) != 1:
            raise Rejected(
                f"The job loads one attached file, and the message has {len(files)}. "
                "From the command line, give it with --attach."
            )
        return files[0]

    def reply(self, results: Sequence[Sequence[str]], files: Mapping[str, Attachment]) -> Message:
        ours = _TALEND if self.root is None else namespace_of(self.root) or _TALEND
        root = etree.Element(f"{{{ours}}}executeJobResponse", nsmap={"tal": ours})
        output = etree.SubElement(root, f"{{{ours}}}talend-job-output")
        for row in results:
            result = etree.SubElement(output, f"{{{ours}}}executionResult")
            for cell in row:
                etree.SubElement(result, f"{{{_ARRAY}}}item", nsmap={"array": _ARRAY}).text = cell
        if files:
            attached = etree.SubElement(output, f"{{{ours}}}outAttachment")
            for variable, file in files.items():
                content = etree.SubElement(
                    etree.SubElement(attached, f"{{{ours}}}{variable}"), f"{{{ours}}}fileContent"
                )
                content.append(include(file.name))
        return Message(serialize(root), attachments=tuple(files.values()))


def _inline(variable: Element) -> Attachment | None:
    """A SOAP client that does not use MTOM sends the file itself, in base64."""
    try:
        content = b64decode("".join("".join(map(str, variable.itertext())).split()), validate=True)
    except ValueError:
        return None
    name = local_name(variable)
    return Attachment(name, len(content), sha256(content).hexdigest(), inline=content) if content else None
