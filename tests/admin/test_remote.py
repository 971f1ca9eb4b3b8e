"""The admin port with TLS, and the command line from another machine."""

import pytest

import servers
from processes import EXAMPLES, Site
from sidings.cli.client import Client
from sidings.deployment.refusals import Refused, WrongUsage
from sidings.testing import Harness
from sidings.web.site import serve_admin


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    return servers.self_signed(tmp_path_factory.mktemp("pem"), ("own", "other"), "DNS:localhost")


def ask_remotely(monkeypatch, url, token="sidings_abc"):
    monkeypatch.setenv("SIDINGS_URL", url)
    monkeypatch.setenv("SIDINGS_TOKEN", token)
    with Client({}) as client:
        return client.ask("status")


def test_a_user_works_from_another_machine_over_tls(site, pem, tmp_path, monkeypatch):
    site.environment |= {"SIDINGS_ADMIN_CERTIFICATE": str(pem / "own.pem"), "SIDINGS_ADMIN_KEY": str(pem / "own.key")}
    port = site.start().log.partition("admin at https://127.0.0.1:")[2].partition(",")[0]
    # The certificate does not name 127.0.0.1, and this command has never heard of it.
    token = Site(site.folder).run("user", "add", "ana", "--role", "admin").stdout

    url = f"https://localhost:{port}"
    laptop = Site(tmp_path / "laptop", SIDINGS_URL=url, SIDINGS_TOKEN_FILE="ana", SSL_CERT_FILE=str(pem / "own.pem"))
    (laptop.folder / "ana").write_text(token, encoding="utf-8-sig", newline="\r\n")
    laptop.run("deploy", EXAMPLES / "central", "--set", "DatabaseUrl=sqlite:///shops.db")
    laptop.run("backup", tmp_path / "copy")
    assert [(each["user"], each["action"]) for each in laptop.json("audit")[1:]] == [
        ("ana", "deploy"),
        ("ana", "backup"),
    ]
    assert [each.name for each in laptop.folder.iterdir()] == ["ana"]

    with pytest.raises(Refused, match=r"self.signed certificate.*SSL_CERT_FILE"):
        ask_remotely(monkeypatch, url, token)
    monkeypatch.setenv("SSL_CERT_FILE", str(pem / "own.pem"))
    with pytest.raises(Refused, match="mismatch"):
        ask_remotely(monkeypatch, f"https://127.0.0.1:{port}", token)
    (site.home / "admin-tls.json").write_text('{"sha256": "00"}')
    with pytest.raises(Refused, match="does not have this node's certificate"), Client({"home": site.home}) as client:
        client.ask("status")


@pytest.mark.parametrize(
    ("url", "token", "cause"),
    [
        ("http://central.invalid:7700", "sidings_abc", "in the clear"),
        ("central.invalid:7700", "sidings_abc", "such as https://"),
        ("https://ana:secret@central.invalid", "sidings_abc", "such as https://"),
        ("https://central.invalid:port", "sidings_abc", "such as https://"),
        ("https://central.invalid", "", "needs a user's token"),
        ("https://central.invalid", "sidings_abc\nAdded ana", "the one line"),
    ],
)
def test_nothing_is_sent_with_a_bad_address_or_token(monkeypatch, url, token, cause):
    monkeypatch.setattr("socket.getaddrinfo", lambda *_: pytest.fail("It tried to connect."))
    with pytest.raises(WrongUsage, match=cause):
        ask_remotely(monkeypatch, url, token)


@pytest.mark.parametrize(
    ("certificate", "key", "cause"),
    [
        ("own.pem", "other.key", "not this certificate's"),
        ("own.key", "own.pem", "PEM form"),
        ("own.pem", "gone.key", "gone.key: No such file"),
        ("", "own.key", "Set both"),
    ],
)
def test_the_port_does_not_open_with_a_bad_certificate(tmp_path, pem, certificate, key, cause):
    settings = {"admin_certificate": certificate and str(pem / certificate), "admin_key": str(pem / key)}
    with Harness(tmp_path, **settings) as node, pytest.raises(WrongUsage, match=cause):
        serve_admin(node.admin)
