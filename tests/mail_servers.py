"""A dovecot and an SMTP server of the tests' own, on loopback, and a line to them that can be cut."""

import getpass
import imaplib
import os
import select
import shutil
import socket
import ssl
import subprocess
import tempfile
import threading
import uuid
from contextlib import contextmanager, suppress
from email import message_from_bytes, policy
from email.message import EmailMessage
from email.utils import make_msgid
from functools import cache
from pathlib import Path

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from servers import free_port, self_signed, unavailable, wait_until

PASSWORD = "sésame 42"
TOKEN = "good-token"

_CONFIGURATION = """
base_dir = {folder}/run
state_dir = {folder}/state
log_path = {folder}/log
protocols = imap pop3
listen = 127.0.0.1
default_internal_user = {user}
default_internal_group = {group}
default_login_user = {user}
ssl_cert = <{folder}/mail.pem
ssl_key = <{folder}/mail.key
auth_mechanisms = plain xoauth2
auth_failure_delay = 0
mail_location = maildir:{folder}/mail/%u
mail_fsync = never
first_valid_uid = 1
passdb {{
  driver = static
  mechanisms = xoauth2
  args = password={token} nodelay=y
}}
passdb {{
  driver = passwd-file
  args = {folder}/users
}}
userdb {{
  driver = static
  args = uid={user} gid={group} home={folder}/home/%u
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
"""
_LOGIN = """
service {0}-login {{
  chroot =
  service_count = 0
  inet_listener {0} {{
    port = {1}
  }}
  inet_listener {0}s {{
    port = {2}
  }}
}}
"""
_ACCOUNTS = 200


def mail(sender="lyon@shops.example", files=None, text="Here it is.", **headers):
    made = EmailMessage()
    standard = {"From": sender, "Subject": "Sales", "Message_ID": make_msgid(domain="shops.example")}
    for name, value in (standard | headers).items():
        made[name.replace("_", "-")] = value
    made.set_content(text)
    for name, content in (files or {}).items():
        content = content.encode() if isinstance(content, str) else content
        made.add_attachment(content, "application", "octet-stream", filename=name)
    return made.as_bytes(policy=policy.SMTP)


class Account:
    def __init__(self, server, user):
        self.server, self.user = server, user

    @contextmanager
    def imap(self, folder="INBOX"):
        with imaplib.IMAP4("127.0.0.1", self.server.ports["imap"]) as client:
            client.authenticate("PLAIN", lambda _: f"\0{self.user}\0{PASSWORD}".encode())
            client.select(folder)
            yield client

    def deliver(self, *mails):
        with self.imap() as client:
            for each in mails:
                assert client.append("INBOX", None, None, each)[0] == "OK"

    def count(self, folder="INBOX", criteria="ALL"):
        with self.imap(folder) as client:
            return len(client.search(None, criteria)[1][0].split())

    def renumber(self):
        """As a restore from a backup does."""
        folder = self.server.folder / "mail" / self.user
        for file in folder.glob("dovecot*"):
            file.unlink()
        (folder / "dovecot-uidlist").write_text("3 V12345 N100\n")
        shutil.chown(folder / "dovecot-uidlist", folder.owner())

    def settings(self, protocol="imaps", **more):
        server = self.server
        basic = {"host": "127.0.0.1", "port": server.ports[protocol], "ca": server.certificate, "user": self.user}
        kind = {"scheme": protocol.removesuffix("s"), "tls": None if protocol.endswith("s") else "starttls"}
        return basic | kind | {"password": PASSWORD} | more


class Dovecot:
    def __init__(self, folder):
        self.folder, self.certificate = folder, folder / "mail.pem"
        self.ports = {name: free_port() for name in ("imap", "imaps", "pop3", "pop3s")}
        self.users = [uuid.uuid4().hex[:8] for _ in range(_ACCOUNTS)]

    def account(self):
        return Account(self, self.users.pop())

    def tls(self):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(self.certificate, self.folder / "mail.key")
        return context


@contextmanager
def dovecot():
    program = shutil.which("dovecot", path=os.environ["PATH"] + ":/usr/sbin")
    if not (program and all(Path("/usr/lib/dovecot", each).exists() for each in ("imap", "pop3"))):
        unavailable("dovecot-imapd and dovecot-pop3d are not installed")
    user = "nobody" if os.geteuid() == 0 else getpass.getuser()
    group = subprocess.run(["id", "-gn", user], capture_output=True, text=True, check=True).stdout.strip()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        server = Dovecot(folder := Path(name))
        shutil.chown(folder, user)
        how = {"cwd": folder} | ({"user": user, "group": group} if os.geteuid() == 0 else {})
        self_signed(folder, ["mail"], "IP:127.0.0.1", how.get("user"))
        (folder / "users").write_text("".join(f"{each}:{{PLAIN}}{PASSWORD}::::::nodelay=y\n" for each in server.users))
        logins = (_LOGIN.format(each, server.ports[each], server.ports[each + "s"]) for each in ("imap", "pop3"))
        text = _CONFIGURATION.format(folder=folder, user=user, group=group, token=TOKEN) + "".join(logins)
        (folder / "dovecot.conf").write_text(text)
        with subprocess.Popen([program, "-F", "-c", folder / "dovecot.conf"], **how) as process:

            def answers():
                assert process.poll() is None, "dovecot ended"
                with suppress(OSError), socket.create_connection(("127.0.0.1", server.ports["imap"])):
                    return True

            try:
                wait_until(answers)
                yield server
            finally:
                process.terminate()


@cache
def _parsed(content):
    """Once, since aiosmtpd reads each property of its handler for every connection."""
    return message_from_bytes(content, policy=policy.default)


class Smtp:
    """`answers` has the next replies to give for an address or for "DATA". One of None hangs up instead."""

    def __init__(self, tls=None, *, implicit=False, **options):
        self.envelopes, self.logins, self.answers = [], [], {}
        if tls:
            options |= {"ssl_context": tls, "auth_require_tls": False} if implicit else {"tls_context": tls}
        self.port = free_port()
        self._controller = Controller(self, "127.0.0.1", self.port, authenticator=self._check, **options)

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()

    @property
    def mails(self):
        return [_parsed(each.content) for each in self.envelopes]

    def _check(self, server, session, envelope, mechanism, login):
        self.logins.append(mechanism)
        return AuthResult(success=login.password == PASSWORD.encode(), handled=False)

    async def auth_XOAUTH2(self, server, arguments):
        self.logins.append("XOAUTH2")
        if await server.challenge_auth("") == f"user=robot\1auth=Bearer {TOKEN}\1\1".encode():
            return AuthResult(success=True)
        await server.challenge_auth('{"status": "401"}')
        return AuthResult(success=False, handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if self.answers.get(address):
            return self.answers[address].pop(0)
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        answer = self.answers["DATA"].pop(0) if self.answers.get("DATA") else "250 OK"
        if answer in (None, "250 OK"):
            self.envelopes.append(envelope)
        if answer is None:
            server.transport.abort()
        return answer or "250 OK"


class Line:
    """Relays one connection at a time. When the client sends a word of `faults`, once, it does as that says:
    "cut", "drip" (answers a byte at a time, for ever) or "refuse" (answers that IMAP command with NO)."""

    def __init__(self, port):
        self.faults, self.sent = {}, b""
        self._target = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._ended = threading.Event()
        threading.Thread(target=self._serve, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._ended.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _serve(self):
        while not self._ended.is_set():
            with (
                suppress(OSError),
                self._listener.accept()[0] as client,
                socket.create_connection(("127.0.0.1", self._target)) as server,
            ):
                self._relay(client, server)

    def _relay(self, client, server):
        while data := (ready := select.select([client, server], [], [])[0][0]).recv(2**16):
            if ready is server:
                client.sendall(data)
                continue
            self.sent += data
            fault = next((self.faults.pop(word) for word in list(self.faults) if word in data), None)
            if fault == "cut":
                return
            while fault == "drip" and not self._ended.wait(0.05):
                client.sendall(b"*")
            if fault == "refuse":
                client.sendall(data.split()[0] + b" NO Not now.\r\n")
            else:
                server.sendall(data)


def written(settings, prefix="mail"):
    """Settings as XML. A list repeats, and a dict gives attributes."""

    def element(name, value):
        tag = f"{prefix}:{name.rstrip('_').replace('_', '-')}"
        if isinstance(value, dict):
            return f"<{tag} {' '.join(f'{key}={str(each)!r}' for key, each in value.items())}/>"
        return f"<{tag}><![CDATA[{value}]]></{tag}>"

    pairs = ((name, each) for name, value in settings.items() for each in (value if type(value) is list else [value]))
    return "".join(element(name, value) for name, value in pairs if value is not None)
