"""A folder that is read by IMAP."""

import imaplib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from sidings.api import Outage, crash_point, import_extra, suggestion
from sidings_components.mail.mailboxes import Head, Refused
from sidings_components.mail.server import LoginRefused, MailServer
from sidings_components.mail.settings import SourceSettings

_HEADERS = "BODY.PEEK[HEADER.FIELDS (FROM DATE SUBJECT AUTHENTICATION-RESULTS)]"
_PER_COMMAND = 500


class ImapFolder:
    def __init__(self, server: MailServer, settings: SourceSettings) -> None:
        self._server, self._settings = server, settings
        is_implicit = server.security == "implicit"
        with server.operation():
            self._client = import_extra("imapclient", "mail").IMAPClient(
                server.host,
                server.port,
                ssl=is_implicit,
                ssl_context=server.tls() if is_implicit else None,
                timeout=server.timeout,
            )
        try:
            self._validity = self._enter()
        except BaseException:
            self.close()
            raise

    def ids(self) -> list[str]:
        with self._operation():
            return [f"{self._validity}:{uid}" for uid in sorted(self._client.search("ALL"))]

    def head(self, id: str) -> Head | None:
        found = self._fetch(id, ["FLAGS", "RFC822.SIZE", _HEADERS])
        if not found or b"\\Deleted" in found.get(b"FLAGS", ()):
            return None
        return Head(_section(found), found.get(b"RFC822.SIZE", 0))

    def read(self, id: str, size: int) -> bytes:
        return _section(self._fetch(id, ["BODY.PEEK[]"], size))

    def remove(self, ids: Sequence[str]) -> None:
        for start in range(0, len(ids), _PER_COMMAND):
            with self._operation(), _refusals(Refused), crash_point("the removal of mail that was taken"):
                self._remove([_uid(each) for each in ids[start : start + _PER_COMMAND]])

    def close(self) -> None:
        # Not CLOSE, which would purge what other people have marked as deleted.
        with suppress(Outage), self._operation():
            self._client.logout()
        with suppress(OSError):
            self._client.shutdown()

    def _enter(self) -> int:
        server, client, folder = self._server, self._client, self._settings.folder
        if server.security == "starttls":
            with self._operation():
                if not client.has_capability("STARTTLS"):
                    raise server.without_starttls()
                client.starttls(server.tls())
        server.log_in(self._by_password, self._by_token)
        with self._operation():
            try:
                with _refusals(Refused):
                    return int(client.select_folder(folder, readonly=not self._settings.removes)[b"UIDVALIDITY"])
            except Refused as refusal:
                hint = suggestion(folder, [name for _, _, name in client.list_folders() if name != folder])
                raise Outage(f'Cannot open the folder "{folder}" at {server}: {refusal}{hint}') from None

    def _by_password(self, user: str, password: str) -> None:
        with self._operation(), _refusals(LoginRefused):
            (self._client.login if (user + password).isascii() else self._client.plain_login)(user, password)

    def _by_token(self, user: str, token: str) -> None:
        with self._operation(), _refusals(LoginRefused):
            self._client.oauth2_login(user, token)

    def _fetch(self, id: str, items: list[str], size: int = 0) -> dict[bytes, Any]:
        with self._operation(size), _refusals(Refused):
            return dict(self._client.fetch([_uid(id)], items).get(_uid(id), {}))

    def _remove(self, uids: list[int]) -> None:
        client, target = self._client, self._settings.move_to
        if target and not client.folder_exists(target):
            client.create_folder(target)
        if target and client.has_capability("MOVE"):
            client.move(uids, target)
            return
        if not client.has_capability("UIDPLUS"):
            raise Refused("it has no UIDPLUS, so other mail might be purged too. Remove delete and move-to.")
        if target:
            client.copy(uids, target)
        client.delete_messages(uids, silent=True)
        client.uid_expunge(uids)

    @contextmanager
    def _operation(self, size: int = 0) -> Iterator[None]:
        with self._server.operation(self._client.socket(), size):
            yield


@contextmanager
def _refusals(kind: type[Exception]) -> Iterator[None]:
    """Tells a server's NO from a broken connection."""
    try:
        yield
    except imaplib.IMAP4.error as error:
        # The library wraps whatever ends a login.
        if imaplib.IMAP4.abort in (type(error), type(error.__context__)):
            raise
        raise kind(str(error)) from None


def _uid(id: str) -> int:
    return int(id.partition(":")[2])


def _section(fetched: dict[bytes, Any]) -> bytes:
    for name, value in fetched.items():
        if name.startswith(b"BODY[") and isinstance(value, bytes):
            return value
    raise Refused("the server gave nothing for it")
