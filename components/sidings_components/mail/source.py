"""The consuming side: each mail is read, archived, accepted and only then removed.

The store keeps a record of each mail that was taken for as long as it is in the folder, since keys expire. A record
has the mail's fingerprint too, by which the mail is known when the server numbers its folder anew.
"""

from collections.abc import Collection, Sequence
from contextlib import closing

from sidings.api import Consumer, Context, Poll, derived_id, import_extra
from sidings_components.mail.addresses import one_line
from sidings_components.mail.archive import Archive
from sidings_components.mail.imap import ImapFolder
from sidings_components.mail.incoming import Headers, Left, Mail
from sidings_components.mail.mailboxes import Mailbox, Refused
from sidings_components.mail.offers import Packer
from sidings_components.mail.pop3 import Pop3Mailbox
from sidings_components.mail.server import MailServer
from sidings_components.mail.settings import SourceSettings

_MOST_WARNINGS = 20
_SECONDS_PER_CONNECTION = 3


class MailSource(Consumer[SourceSettings]):
    keeps_thread = False

    def __init__(self, settings: SourceSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._server = MailServer(settings, context)
        self._packer = Packer(settings, context)
        self.notices = self._server.notices()
        if not settings.sender:
            text = 'it takes mail from anyone. Add a "sender" for each address that may send.'
            self.notices.append(settings.problem("sender", text, notice=True))
        self._left: dict[str, str] = {}
        """The warning for each mail that will not be taken under these settings. Empty for one marked as deleted."""
        self._unreadable: dict[str, tuple[str, str]] = {}
        """The origin and the warning for each mail that the server would not give."""
        self._is_midway = False

    def open(self) -> None:
        if self.settings.protocol == "imap":
            import_extra("imapclient", "mail")
        self._prefix = f"mail:{derived_id(self.context.address.key)}:"
        self._archive = Archive(self.context, self.settings.archive_days)

    def poll(self) -> Poll:
        period = self.settings.period.total_seconds()
        with self.context.exclusive(self._prefix) as alone:
            if not alone:
                return Poll(period)
            self._archive.prune()
            connect = ImapFolder if self.settings.protocol == "imap" else Pop3Mailbox
            mailbox: Mailbox = connect(self._server, self.settings)
            with closing(mailbox):
                self._scan(mailbox)
        return Poll(0, pending=True) if self._is_midway else Poll(period)

    def _scan(self, mailbox: Mailbox) -> None:
        settings, context = self.settings, self.context
        present = {derived_id(settings.host, settings.user, settings.folder, id): id for id in mailbox.ids()}
        taken: dict[str, str] = context.kept_under(self._prefix)
        if not self._is_midway:
            self._left = {name: warning for name, warning in self._left.items() if warning and name in present}
            self._unreadable.clear()
        self._is_midway = False
        known, deadline = set(taken.values()), context.monotonic() + _SECONDS_PER_CONNECTION
        for name, id in present.items():
            if name in taken or name in self._left or name in self._unreadable:
                continue
            if fingerprint := self._examine(mailbox, name, id, known):
                taken[name] = fingerprint
                known.add(fingerprint)
            if context.monotonic() > deadline:
                self._is_midway = True
                break
        if not (self._is_midway or self._unreadable):
            self._forget(taken.keys() - present.keys())
        troubles = self._remove(mailbox, [id for name, id in present.items() if name in taken])
        self._report(
            [*troubles, *(warning for _, warning in self._unreadable.values()), *reversed(self._left.values())]
        )

    def _examine(self, mailbox: Mailbox, name: str, id: str, known: Collection[str]) -> str | None:
        """Returns the fingerprint of a mail that is now ours."""
        headers, origin = None, ""
        try:
            if (head := mailbox.head(id)) is None:
                self._left[name] = ""
                return None
            origin = self._packer.origin_of(headers := Headers(head.headers))
            if head.size > self.settings.max_size:
                raise Left(f"it has {head.size:,} bytes, and max-size is {self.settings.max_size:,}")
            # Or an older file would be taken after a newer one, and replace it.
            if any(origin == waiting for waiting, _ in self._unreadable.values()):
                raise Refused("an earlier mail of its origin comes first")
            mail = Mail(mailbox.read(id, head.size))
            fingerprint = mail.fingerprint(headers)
            key = self._prefix + fingerprint
            files = [] if fingerprint in known else self._packer.pack(key, mail, headers, origin)
        except Left as reason:
            self._left[name] = f"{headers} is left in {self.settings.folder}: {reason}."
            return None
        except Refused as refusal:
            self._unreadable[name] = origin, f"{headers or 'A mail'} cannot be read yet: {one_line(str(refusal))}"
            return None
        for offer, file in files:
            self._archive.store(offer.origin, file.name, file.content)
        self.context.accept(*(each.offer for each in files), keep={self._prefix + name: fingerprint})
        return fingerprint

    def _forget(self, names: Collection[str]) -> None:
        if names:
            self.context.accept(keep={self._prefix + name: None for name in names})

    def _remove(self, mailbox: Mailbox, ids: Sequence[str]) -> list[str]:
        try:
            if ids and self.settings.removes:
                mailbox.remove(ids)
        except Refused as refusal:
            return [f"Mail was taken, but {self._server} does not let it be removed: {one_line(str(refusal))}"]
        return []

    def _report(self, warnings: list[str]) -> None:
        warnings = [each for each in warnings if each]
        if (more := len(warnings) - _MOST_WARNINGS) > 0:
            warnings[_MOST_WARNINGS:] = [f"And {more:,} more mails."]
        self.context.warn(warnings)
