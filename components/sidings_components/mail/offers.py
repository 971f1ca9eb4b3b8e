"""Decides whose mail is taken, and makes messages of it."""

import io
import re
from collections.abc import Sequence
from typing import NamedTuple

from lxml.builder import ElementMaker

from sidings.api import CONTENT_LIMIT, XML, Attachment, BadXml, Context, Message, Offer, Rejected, parse_xml, serialize
from sidings_components.mail.incoming import File, Headers, Left, Mail
from sidings_components.mail.settings import NAMESPACE, SourceSettings
from sidings_kit.folders.names import Wildcards, is_hidden
from sidings_kit.folders.parts import fill
from sidings_kit.wsdl.xop import include


class Taken(NamedTuple):
    offer: Offer
    kept: File
    """What the archive gets."""


class Packer:
    def __init__(self, settings: SourceSettings, context: Context) -> None:
        self._settings, self._context = settings, context
        self._wanted = Wildcards(settings.filename)
        namespace = settings.declared.namespace or NAMESPACE
        self._make = ElementMaker(namespace=namespace, nsmap={None: namespace})

    def origin_of(self, headers: Headers) -> str:
        """It may still have {part}s. Raises `Left` unless the sender is allowed."""
        settings, address = self._settings, headers.sender()
        matching = [each for each in settings.sender if each.address.matches(address)]
        if settings.sender and not matching:
            raise Left(f"{address} is not among the senders. Add it, or remove the mail")
        verdicts = headers.dmarc()
        if any("fail" in each for each in verdicts):
            raise Left("it failed the DMARC check, so its sender may be forged")
        if settings.require_dmarc and verdicts[:1] != ["pass"]:
            raise Left("the server has not marked it as passing DMARC")
        sender = max(matching, key=lambda each: each.address.is_exact, default=None)
        # Braces may stand in an address, and would be read as a part.
        return (sender and sender.origin) or address.replace("{", "(")

    def pack(self, key: str, mail: Mail, headers: Headers, origin: str) -> list[Taken]:
        """`key` names the mail. Raises `Left`."""
        files = {n: f for n, f in enumerate(mail.files) if self._wanted.match(f.name) and not is_hidden(f.name)}
        about = {"Mail/From": headers.sender(), "Mail/Subject": headers.subject, "Mail/Id": mail.message_id}
        if self._settings.is_petals:
            return [self._whole(key, mail, list(files.values()), about, origin)]
        if not files:
            names = ", ".join(each.name[:80] for each in mail.files[:5])
            raise Left(f"no attachment matches filename (it has {names})" if names else "it has no attachment")
        stamps = enumerate(files.items(), self._context.stamp(len(files)))
        return [self._file(f"{key}:{n}", file, about | {"File/Taken": at}, origin) for at, (n, file) in stamps]

    def _file(self, key: str, file: File, about: dict[str, object], origin: str) -> Taken:
        name, make, refusal = file.name, self._make, ""
        try:
            parts = self._wanted.parts_of(name)
            origin = fill(origin, parts)
        except Rejected as error:
            parts, refusal = {}, f"{name}: {str(error).rstrip('.')}. Then have it sent again."
        # The marker tells a job that the file is whole, even if its last line has no end.
        about |= {"File/Name": name, "File/Size": len(file.content), "File/Marker": "mail"}
        if parts:
            about["File/Parts"] = list(parts)
        content = serialize(make.attachments(make.filename(include(name))))
        message = Message(content, XML, dict(parts), about, (self._attach(file),))
        offer = Offer(key, message, order_key=f"file:{origin}/{name}", origin=origin, subject=name, refusal=refusal)
        return Taken(offer, file)

    def _whole(self, key: str, mail: Mail, files: Sequence[File], about: dict[str, str], origin: str) -> Taken:
        """As Petals has it: one message for each mail."""
        text, make, subject = mail.text(), self._make, about["Mail/Subject"]
        try:
            if self._settings.isxmlcontent:
                root = parse_xml(re.sub(r"^\ufeff?\s*(<\?xml\s.*?\?>)?", "", text, flags=re.DOTALL).encode())
            else:
                root = make.mail(make("from", about["Mail/From"]), make.subject(subject), make.body(text))
        except (BadXml, ValueError) as error:
            raise Left(f"its text cannot be used as XML: {str(error).rstrip('.')}") from None
        if len(content := serialize(root)) > CONTENT_LIMIT:
            raise Left(f"its text has more than {CONTENT_LIMIT // 2**20} MiB")
        message = Message(content, XML, {}, dict(about), tuple(map(self._attach, files)))
        offer = Offer(key, message, order_key=f"mail:{origin}", origin=origin, subject=subject)
        return Taken(offer, File("mail.eml", "message/rfc822", mail.raw))

    def _attach(self, file: File) -> Attachment:
        return self._context.attach(file.name, io.BytesIO(file.content), file.media_type)
