"""A mailbox that is read by POP3."""

import poplib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import cast

from sidings.api import Outage, crash_point
from sidings_components.mail.mailboxes import Head, Refused
from sidings_components.mail.server import LoginRefused, MailServer
from sidings_components.mail.settings import SourceSettings

# The library refuses a line of more than 2,048 bytes, and real mail has them.
poplib._MAXLINE = 64 * 2**20  # type: ignore[attr-defined]


class Pop3Mailbox:
    def __init__(self, server: MailServer, settings: SourceSettings) -> None:
        self._server = server
        self._numbers: dict[str, int] = {}
        with server.operation():
            self._client = (
                poplib.POP3_SSL(server.host, server.port, timeout=server.timeout, context=server.tls())
                if server.security == "implicit"
                else poplib.POP3(server.host, server.port, server.timeout)
            )
        try:
            if server.security == "starttls":
                with self._operation():
                    if "STLS" not in self._client.capa():
                        raise server.without_starttls()
                    self._client.stls(server.tls())
            server.log_in(self._by_password, self._by_password)
        except BaseException:
            self.close()
            raise

    def ids(self) -> list[str]:
        with self._operation():
            lines = [each.decode("latin-1").split() for each in self._client.uidl()[1]]
        self._numbers = {id: int(number) for number, id in lines}
        return list(self._numbers)

    def head(self, id: str) -> Head:
        number = self._numbers[id]
        with self._operation(), _refusals(Refused):
            size = cast(bytes, self._client.list(number)).split()[2]
            return Head(_joined(self._client.top(number, 0)[1]), int(size))

    def read(self, id: str, size: int) -> bytes:
        with self._operation(size), _refusals(Refused):
            return _joined(self._client.retr(self._numbers[id])[1])

    def remove(self, ids: Sequence[str]) -> None:
        for id in ids:
            with self._operation(), _refusals(Refused):
                self._client.dele(self._numbers[id])
        with self._operation(), _refusals(Refused), crash_point("the removal of mail that was taken"):
            self._client.quit()

    def close(self) -> None:
        if self._client.sock:
            with suppress(Outage), self._operation():
                self._client.quit()
        with suppress(OSError):
            self._client.close()

    def _by_password(self, user: str, password: str) -> None:
        with self._operation(), _refusals(LoginRefused):
            self._client.user(user)
            self._client.pass_(password)

    @contextmanager
    def _operation(self, size: int = 0) -> Iterator[None]:
        with self._server.operation(self._client.sock, size):
            yield


@contextmanager
def _refusals(kind: type[Exception]) -> Iterator[None]:
    """The server's own words come as bytes, and the library's as text."""
    try:
        yield
    except poplib.error_proto as error:
        if not isinstance(answer := error.args[0], bytes):
            raise
        raise kind(answer.decode(errors="replace")) from None


def _joined(lines: list[bytes]) -> bytes:
    return b"\r\n".join([*lines, b""])
