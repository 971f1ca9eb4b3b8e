"""Hands a mail to a server, and tells a refusal of the mail from an outage."""

import smtplib
import socket
from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress

from sidings.api import Outage, Rejected, crash_point
from sidings_components.mail.addresses import one_line
from sidings_components.mail.server import LoginRefused, MailServer

_NEEDS_LOGIN = 530
# If the server took the mail and only its answer was lost, each try is one more copy.
_PAUSE_AFTER_DOUBT = 300


def send(server: MailServer, own_name: str, sender: str, recipients: Sequence[str], mail: bytes) -> dict[str, str]:
    """Returns the recipients that the server refused for good, with its words. Raises `Outage` and `Rejected`."""
    own_name = own_name or socket.gethostname()
    with server.operation():
        client = (
            smtplib.SMTP_SSL(server.host, server.port, own_name, timeout=server.timeout, context=server.tls())
            if server.security == "implicit"
            else smtplib.SMTP(server.host, server.port, own_name, server.timeout)
        )
    with closing(client):
        session = _Session(server, client)
        session.begin()
        refused = session.transfer(sender, recipients, mail)
        with suppress(Outage), server.operation(client.sock):
            client.quit()
    return refused


class _Session:
    def __init__(self, server: MailServer, client: smtplib.SMTP) -> None:
        self._server, self._client = server, client

    def begin(self) -> None:
        server, client = self._server, self._client
        with self._operation():
            client.ehlo_or_helo_if_needed()
            if server.security == "starttls":
                if not client.has_extn("starttls"):
                    raise server.without_starttls()
                client.starttls(context=server.tls())
        with self._operation():
            client.ehlo_or_helo_if_needed()
        server.log_in(self._by_password, self._by_token)

    def transfer(self, sender: str, recipients: Sequence[str], mail: bytes) -> dict[str, str]:
        client, refused = self._client, {}
        with self._operation():
            options = [f"SIZE={len(mail)}"] if client.has_extn("size") else []
            self._expect(client.mail(sender, options), f"a mail of {len(mail):,} bytes from {sender}")
        for recipient in recipients:
            with self._operation():
                answer = client.rcpt(recipient)
            try:
                self._expect(answer, recipient)
            except Rejected:
                refused[recipient] = _words(answer)
        if len(refused) == len(recipients):
            return refused
        try:
            with self._operation(len(mail)), crash_point("the handing over of a mail"):
                try:
                    answer = client.data(mail)
                except smtplib.SMTPDataError as error:
                    answer = error.smtp_code, str(error.smtp_error).encode()
        except Outage as outage:
            raise Outage(f"{outage} The mail may arrive twice.", retry_after=_PAUSE_AFTER_DOUBT) from None
        self._expect(answer, "the mail")
        return refused

    def _expect(self, answer: tuple[int, bytes], what: str) -> None:
        if not 200 <= (code := answer[0]) < 300:
            failure = Rejected if code >= 500 and code != _NEEDS_LOGIN else Outage
            raise failure(f"{self._server} refused {what}: {_words(answer)}")

    def _by_password(self, user: str, password: str) -> None:
        # The library's own login takes only ASCII.
        if "PLAIN" in self._client.esmtp_features.get("auth", "").upper().split():
            self._authenticate("PLAIN", f"\0{user}\0{password}")
        else:
            self._authenticate("LOGIN", user, password)

    def _by_token(self, user: str, token: str) -> None:
        # A server that refuses the token sends the reason as a challenge, and wants an empty line.
        self._authenticate("XOAUTH2", f"user={user}\1auth=Bearer {token}\1\1", "")

    def _authenticate(self, mechanism: str, *responses: str) -> None:
        with self._operation():
            answer = self._client.docmd("AUTH", mechanism)
            for response in responses:
                if answer[0] == 334:
                    answer = self._client.docmd(b64encode(response.encode()).decode())
        if answer[0] != 235:
            raise LoginRefused(_words(answer))

    @contextmanager
    def _operation(self, size: int = 0) -> Iterator[None]:
        with self._server.operation(self._client.sock, size):
            yield


def _words(answer: tuple[int, bytes]) -> str:
    return f"{answer[0]} {one_line(answer[1].decode(errors='replace'), 500)}"
