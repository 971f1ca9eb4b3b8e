"""Reads a mail: whom it is from, and the files in it."""

import re
import unicodedata
from collections.abc import Iterator
from email import errors, message_from_bytes
from email.header import decode_header, make_header
from email.message import EmailMessage, Message
from email.policy import default
from hashlib import sha256
from itertools import count
from typing import Any, NamedTuple, cast

from sidings.api import derived_id
from sidings_components.mail.addresses import Addresses, one_line
from sidings_kit.folders.names import shown

MOST_PARTS = 1000
MOST_LEVELS = 20
_HEADER_BYTES = 8000
_DAMAGE = (
    errors.CloseBoundaryNotFoundDefect,
    errors.StartBoundaryNotFoundDefect,
    errors.NoBoundaryInMultipartDefect,
    errors.InvalidBase64CharactersDefect,
    errors.InvalidBase64PaddingDefect,
    errors.InvalidBase64LengthDefect,
)
_ENCODINGS = ("", "7bit", "8bit", "binary", "base64", "quoted-printable")
_SIGNATURE = re.compile(r"application/(x-)?(pkcs7|pgp)-signature")
_COMMENT_OR_QUOTE = re.compile(r'\((?:[^()\\]|\\.)*+\)|"(?:[^"\\]|\\.)*+"')
_DMARC = re.compile(r"(?:^|;)\s*dmarc\s*=\s*(\w+)", re.IGNORECASE)


class Left(Exception):
    """Why a mail is not taken."""


class File(NamedTuple):
    name: str
    media_type: str
    content: bytes


class Headers:
    def __init__(self, raw: bytes) -> None:
        self._parsed = message_from_bytes(raw)
        self.subject, self.date, self.written_from = (self._text(name) for name in ("Subject", "Date", "From"))

    def __str__(self) -> str:
        return f'The mail "{self.subject[:80]}" from {self.written_from[:80] or "nobody"} ({self.date or "no date"})'

    def sender(self) -> str:
        """Raises `Left` unless it names exactly one."""
        try:
            [written] = self._all("From")
            [sender] = Addresses(written)
        except ValueError:
            raise Left("its From is not one well-formed address") from None
        return sender.address.lower()

    def dmarc(self) -> list[str]:
        """The verdict of each Authentication-Results, newest first: older ones may be the sender's own."""
        results = (_COMMENT_OR_QUOTE.sub(" ", each) for each in self._all("Authentication-Results"))
        return [" ".join(_DMARC.findall(each)).lower() for each in results]

    def _all(self, name: str) -> list[str]:
        values = (value[:_HEADER_BYTES] for key, value in self._parsed.raw_items() if key.lower() == name.lower())
        return [" ".join(each.encode(errors="surrogateescape").decode(errors="replace").split()) for each in values]

    def _text(self, name: str) -> str:
        text = next(iter(self._all(name)), "")
        try:
            return one_line(str(make_header(decode_header(text))))
        except (ValueError, LookupError, errors.MessageError):
            return one_line(text)


class Mail:
    """Raises `Left` for one that is damaged, since its files would be taken for whole."""

    def __init__(self, raw: bytes) -> None:
        self.raw = raw
        self.files: list[File] = []
        self._texts: list[Message] = []
        try:
            mail = message_from_bytes(raw, _Part, policy=default.clone(header_factory=_short))
            for part in self._leaves(mail):
                self._add(part)
            self.message_id = one_line(str(mail.get("Message-ID", "")))
        except Left:
            raise
        except Exception as error:  # The parser raises errors of many kinds on malformed mail.
            raise Left(f"it cannot be read as a mail ({type(error).__name__})") from None

    def fingerprint(self, headers: Headers) -> str:
        """The same for a mail that is delivered twice, or copied to another server."""
        if not self.message_id:
            return derived_id(sha256(self.raw).hexdigest())
        contents = [*(each.content for each in self.files), *map(_decoded, self._texts)]
        digests = (sha256(each).hexdigest() for each in contents)
        return derived_id(headers.written_from, headers.date, self.message_id, *(f.name for f in self.files), *digests)

    def text(self) -> str:
        """The plain text, where there is a choice."""
        if not self._texts:
            return ""
        part = min(self._texts, key=lambda each: each.get_content_type() != "text/plain")
        try:
            return _decoded(part).decode(charset := part.get_content_charset("utf-8"))
        except (ValueError, LookupError):
            raise Left(f"its text is not in {one_line(charset)}, as it says") from None

    def _leaves(self, part: Message) -> Iterator[Message]:
        """A mail that is attached has another sender, so it is not looked into."""
        _refuse_damage(part)
        if not part.is_multipart():
            yield part
        elif part.get_content_maintype() == "multipart":
            for each in cast(list[Message], part.get_payload()):
                yield from self._leaves(each)

    def _add(self, part: Message) -> None:
        media_type, name = part.get_content_type(), part.get_filename()
        is_logo = media_type.startswith("image/") and "Content-ID" in part
        if (is_logo and part.get_content_disposition() != "attachment") or _SIGNATURE.fullmatch(media_type):
            return
        if name or part.get_content_disposition() == "attachment":
            self.files.append(File(_plain_name(name or ""), one_line(media_type), _decoded(part)))
        else:
            self._texts.append(part)


class _Part(EmailMessage):
    """Stops the parser at the limits, since its time grows with the parts and with their depth."""

    _depth = 0

    def __init__(self, policy: Any = None) -> None:
        super().__init__(policy)
        self._numbers = count(1)

    def attach(self, payload: Any) -> None:
        payload._depth, payload._numbers = self._depth + 1, self._numbers
        if next(self._numbers) > MOST_PARTS or self._depth >= MOST_LEVELS:
            raise Left(f"it has more than {MOST_PARTS:,} parts or {MOST_LEVELS} levels")
        super().attach(payload)


def _short(name: str, value: str) -> str:
    """The parser's time grows with the square of a header's length."""
    if len(value) > _HEADER_BYTES:
        raise Left(f"its header {name} has more than {_HEADER_BYTES:,} bytes")
    return cast(str, default.header_factory(name, value)) if name.lower().startswith("content-") else value


def _decoded(part: Message) -> bytes:
    encoding = str(part.get("Content-Transfer-Encoding", "")).lower()
    if encoding.strip() not in _ENCODINGS:
        raise Left(f'a part has the encoding "{one_line(encoding)}", which is not known')
    if encoding != encoding.strip():
        # The library would not know it, and would give the text undecoded.
        part.replace_header("Content-Transfer-Encoding", encoding.strip())
    content = cast(bytes, part.get_payload(decode=True))
    _refuse_damage(part)
    return content


def _refuse_damage(part: Message) -> None:
    if any(isinstance(each, _DAMAGE) for each in part.defects):
        raise Left("it is damaged or cut short. Ask for it again")


def _plain_name(written: str) -> str:
    """A name from outside never becomes a path."""
    name = re.split(r"[/\\]", written)[-1].strip().encode(errors="replace").decode()
    return shown(unicodedata.normalize("NFC", name)) or "attachment"
