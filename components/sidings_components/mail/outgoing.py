"""Writes a mail. Text from a message is always encoded, so it cannot add a header or a part."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from email.header import Header
from email.mime.application import MIMEApplication
from email.mime.base import MIMEBase
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText
from email.policy import compat32
from email.utils import format_datetime

from sidings.api import BYTES, Attachment
from sidings_components.mail.addresses import MailAddress, one_line

_MEDIA_TYPE = re.compile(r"(application|text|image|audio|video)/[\w.+-]{1,100}", re.ASCII)
_PLAIN_NAME = re.compile(r"[\w .,()+-]{1,60}", re.ASCII)
_NAME_BYTES = 255


@dataclass(frozen=True)
class Draft:
    sender: MailAddress
    to: Sequence[MailAddress]
    cc: Sequence[MailAddress]
    reply_to: Sequence[MailAddress]
    subject: str
    text: str
    text_type: str
    attachments: Sequence[Attachment]

    @property
    def recipients(self) -> list[str]:
        return list(dict.fromkeys(each.address for each in (*self.to, *self.cc)))

    def as_bytes(self, id: str, now: datetime) -> bytes:
        text = re.sub(r"\r?\n", "\r\n", self.text).encode(errors="replace").decode()
        mail: MIMEBase = MIMEText(text, self.text_type.partition("/")[2], "utf-8")
        if self.attachments:
            mail = MIMEMultipart(_subparts=[mail, *map(_part, self.attachments)])
        for name, addresses in ("From", [self.sender]), ("To", self.to), ("Cc", self.cc), ("Reply-To", self.reply_to):
            if addresses:
                mail[name] = ", ".join(map(str, addresses))
        subject = one_line(self.subject)
        is_plain = subject.isascii() and "=?" not in subject
        mail["Subject"] = subject if is_plain else Header(subject, "utf-8", header_name="Subject").encode()
        mail["Date"] = format_datetime(now)
        mail["Message-ID"] = f"<{id}@{self.sender.address.rpartition('@')[2]}>"
        # Keeps out-of-office replies from coming back.
        mail["Auto-Submitted"] = "auto-generated"
        return mail.as_bytes(policy=compat32.clone(linesep="\r\n"))


def _part(attachment: Attachment) -> MIMEBase:
    with attachment.open() as stream:
        part = MIMEApplication(stream.read())
    media_type = attachment.media_type.partition(";")[0].strip()
    part.replace_header("Content-Type", media_type if _MEDIA_TYPE.fullmatch(media_type) else BYTES)
    name = one_line(attachment.name, 1000).encode()[-_NAME_BYTES:].decode(errors="ignore") or "attachment"
    part.add_header(
        "Content-Disposition", "attachment", filename=name if _PLAIN_NAME.fullmatch(name) else ("utf-8", "", name)
    )
    return part
