"""What a unit can set."""

from datetime import timedelta
from pathlib import Path
from typing import ClassVar, Literal

from sidings.api import Secret, Settings, setting
from sidings_components.mail.addresses import Addresses, AddressPattern
from sidings_components.mail.templates import Template
from sidings_kit.folders.names import is_plain
from sidings_kit.folders.parts import PART
from sidings_kit.http.oauth import OAuthSettings

NAMESPACE = "urn:sidings:mail"
_PETALS = "http://petals.ow2.org/components/mail/"
# For each protocol: the port that begins in TLS, and the one that begins without.
_PORTS = {"imap": (993, 143), "pop3": (995, 110), "smtp": (465, 587)}


class ServerSettings(Settings):
    schemes: ClassVar[tuple[str, ...]]

    host: str = setting("The mail server's name.")
    port: int | None = setting("Its port. Unset, the usual one for the scheme and tls.", default=None)
    scheme: Literal["imap", "pop3", "smtp"] | None = setting("Unset, imap to read and smtp to send.", default=None)
    tls: Literal["implicit", "starttls", "none"] | None = setting(
        "Unset, starttls on the ports 143 and 110 and for SMTP on any but 465, and else implicit.", default=None
    )
    ca: Path | None = setting(
        "A PEM file of the certificates to trust, in place of the system's.", default=None, unset_in_cases=True
    )
    user: str = setting("The account's name.", default="")
    password: Secret | None = setting("Its password.", default=None)
    oauth: OAuthSettings | None = setting("Logs in with an OAuth2 token, in place of a password.", default=None)

    def __post_init__(self) -> None:
        if self.protocol not in self.schemes:
            raise self.error("scheme", f"the scheme here is {' or '.join(self.schemes)}.")
        if "/" in self.host or "@" in self.host or self.host.count(":") == 1:
            raise self.error("host", 'host is a name alone, such as mail.shop.example. The port goes in "port".')
        if self.port is not None and not 0 < self.port < 2**16:
            raise self.error("port", "a port is a number from 1 to 65535.")
        if bool(self.user) != bool(self.password or self.oauth) or (self.password and self.oauth):
            raise self.error("user", 'a login needs a "user", and either a "password" or "oauth".')
        if not (self.user + (self.password or "")).isprintable():
            raise self.error("user", "a user and a password are one line of text each.")
        if self.oauth and self.protocol == "pop3":
            raise self.error("oauth", "oauth works with imap and smtp. Read this mailbox with imap.")

    @property
    def is_petals(self) -> bool:
        return self.declared.namespace.startswith(_PETALS)

    @property
    def protocol(self) -> str:
        return self.scheme or self.schemes[0]

    @property
    def security(self) -> str:
        secure, plain = _PORTS[self.protocol]
        begins_plain = self.port != secure if self.protocol == "smtp" else self.port == plain
        return self.tls or ("starttls" if begins_plain else "implicit")

    @property
    def server_port(self) -> int:
        if self.protocol == "smtp" and (self.security == "none" or (self.is_petals and not self.tls)):
            return self.port or 25
        return self.port or _PORTS[self.protocol][self.security != "implicit"]


class Sender(Settings):
    address: AddressPattern = setting("An address, or *@shop.example for all of a domain.", text=True)
    origin: str = setting(
        "Whom its files are from; it may use the {part}s of filename. Unset, the sender's address.", default=""
    )

    def __post_init__(self) -> None:
        if self.origin and not is_plain(self.origin):
            raise self.error("origin", f'"{self.origin}" is not a plain name. Write one such as shop-12.')


class SourceSettings(ServerSettings):
    """Reads a mail folder, and sends each attachment from an allowed sender as a file."""

    schemes = ("imap", "pop3")

    folder: str = setting("The folder to read.", default="INBOX")
    sender: tuple[Sender, ...] = setting("Whose mail to take. Mail from others is left, and reported.", default=())
    require_dmarc: bool = setting("Takes only mail that the server has marked as passing DMARC.", default=False)
    filename: tuple[str, ...] = setting(
        "Which attachments to take, with * and ?, in upper or lower case. A {part} becomes a property. Unset, all.",
        default=(),
    )
    period: timedelta = setting(
        "The time between looks.", default=timedelta(seconds=60), unit="ms", aka=("polling-period",)
    )
    move_to: str = setting("A folder for the mail that was taken. Unset, that stays where it is.", default="")
    delete: bool | None = setting("Deletes the mail that was taken. Unset, true only in a Petals unit.", default=None)
    archive_days: int = setting(
        "How many days the archive in the node's home keeps a file. 0 keeps it for ever.", default=30
    )
    max_size: int = setting("The most bytes that a mail may have. A larger one is left.", default=64 * 2**20)
    isxmlcontent: bool = setting("In a Petals unit: the mail's text is XML, and is the content.", default=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.user:
            raise self.error("user", 'the setting "user" is missing. Name the account to read.')
        if not (self.sender or self.is_petals):
            raise self.error("sender", 'the setting "sender" is missing. Anyone can send a mail, so say whose to take.')
        if self.isxmlcontent and not self.is_petals:
            raise self.error("isxmlcontent", "isxmlcontent is for Petals units. Here only attachments are taken.")
        if self.move_to and (self.delete or self.move_to.lower() == self.folder.lower()):
            raise self.error("move_to", "move-to names another folder, and does not go with delete.")
        if self.protocol == "pop3" and (self.move_to or self.folder.upper() != "INBOX"):
            raise self.error("scheme", "pop3 has no folders. Use imap, or remove folder and move-to.")
        for name, value in ("period", self.period.total_seconds()), ("max_size", self.max_size):
            if value <= 0:
                raise self.error(name, f"{name.replace('_', '-')} must be more than 0.")
        if self.archive_days < 0:
            raise self.error("archive_days", "archive-days cannot be negative. Write 0 to keep files for ever.")
        for pattern in self.filename or ["*"]:
            self._check_parts(pattern)

    def _check_parts(self, pattern: str) -> None:
        parts = PART.findall(pattern)
        if len(set(parts)) < len(parts) or "}{" in pattern:
            raise self.error("filename", f"in {pattern}, give each part its own name, and put a _ between two parts.")
        for part in (part for each in self.sender for part in PART.findall(each.origin) if part not in parts):
            raise self.error("sender", f'an origin uses {{{part}}}, and the filename "{pattern}" has no such part.')

    @property
    def removes(self) -> bool:
        return bool(self.move_to) or (self.is_petals if self.delete is None else self.delete)


class Recipient(Settings):
    origin: str = setting("The origin of a message, such as a shop's name.")
    address: Addresses = setting("Who gets the mail for that origin.", text=True)


class MailerSettings(ServerSettings):
    """Sends each message as a mail, with its attachments."""

    schemes = ("smtp",)

    from_: Addresses | None = setting("The sender.", default=None)
    to: tuple[Addresses, ...] = setting("Who gets the mail, unless its origin has a recipient.", default=())
    recipient: tuple[Recipient, ...] = setting("Who gets the mail for one origin.", default=())
    cc: tuple[Addresses, ...] = setting("Who gets a copy of every mail.", default=())
    reply: Addresses | None = setting("Where replies go.", default=None, aka=("reply-to",))
    subject: Template | None = setting(
        "The subject, with {origin}, a {property} or a {$path} filled in. Unset, the file's name or the service's.",
        default=None,
    )
    text: Template | None = setting("The text, filled in as the subject is. Unset, the content.", default=None)
    content_type: Literal["text/plain", "text/html", "text/xml"] = setting("The text's type.", default="text/plain")
    send_mode: Literal["content-and-attachments", "content-only", "attachments-only"] = setting(
        "What of the message is sent.", default="content-and-attachments"
    )
    helohost: str = setting("The name that this machine gives the server. Unset, its own.", default="")
    max_size: int = setting("The most bytes that text and attachments may have together.", default=25 * 2**20)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.from_ and len(self.from_) > 1:
            raise self.error("from_", "a mail is from one address.")
        if not (self.from_ or self.is_petals):
            raise self.error("from_", 'the setting "from" is missing. Name the sender.')
        if not (self.to or self.recipient or self.is_petals):
            raise self.error(
                "to", 'the setting "to" is missing. Name who gets the mail, or give each origin a "recipient".'
            )
