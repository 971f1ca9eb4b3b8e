import shutil
import ssl
import subprocess

import pytest
import requests

import servers
from components.http.peers import Backend
from servers import wait_until
from sidings.api import DescriptorError, Outage


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """Self-signed certificates for a server and a client."""
    return servers.self_signed(tmp_path_factory.mktemp("pem"), ("server", "client"), "IP:127.0.0.1")


def identity(pem, name):
    return f"<http:certificate>{pem}/{name}.pem</http:certificate><http:key>{pem}/{name}.key</http:key>"


def test_services_share_a_tls_port(node, serve, pem):
    settings = identity(pem, "server") + "<http:listen>127.0.0.1:0</http:listen>"
    urls = [serve(settings, "/a", "a"), serve(settings, "/b", "b")]
    node.record("Next", lambda _: "<ok/>")
    assert urls[0].startswith("https://") and urls[0][:-1] == urls[1][:-1]
    assert [requests.post(url, "<a/>", verify=pem / "server.pem").text for url in urls] == ["<ok/>"] * 2


def test_both_sides_check_each_other(node, serve, call_out, pem):
    credentials = "<http:user>ann</http:user><http:password>sésame-4</http:password>"
    listen = f"<http:listen>127.0.0.1:0</http:listen><http:client-ca>{pem}/client.pem</http:client-ca>"
    url = serve(identity(pem, "server") + listen + credentials)
    received = node.record("Next", lambda _: "<ok/>")
    trust = f"<http:ca>{pem}/server.pem</http:ca>"

    call_out(url, identity(pem, "client") + credentials)
    with pytest.raises(Outage, match="certificate verify failed"):
        node.call("Out", "<a/>")
    with pytest.raises(requests.ConnectionError):
        requests.post(url, "<a/>", verify=pem / "server.pem")
    assert received == []

    call_out(url, identity(pem, "client") + trust + credentials)
    assert node.call("Out", "<a/>").content == b"<ok/>"


SIDES = {
    "consumes": ("", "<http:path>/in</http:path><http:listen>127.0.0.1:0</http:listen>"),
    "provides": ('endpoint-name="main"', "<http:url>https://127.0.0.1:1/</http:url>"),
}


def write_unit(folder, side, settings):
    attributes, more = SIDES[side]
    folder.mkdir()
    (folder / "jbi.xml").write_text(
        '<jbi version="1.0" xmlns="http://java.sun.com/xml/ns/jbi" xmlns:my="urn:example" '
        'xmlns:http="urn:sidings:http">'
        f'<services><{side} interface-name="my:A" service-name="my:A" {attributes}>{more}{settings}</{side}>'
        "</services></jbi>"
    )


@pytest.mark.parametrize("side", SIDES)
def test_check_refuses_a_corrupt_key_and_mentions_a_missing_one(site, pem, side):
    shutil.copy(pem / "server.pem", site.folder)
    write_unit(site.folder / "unit", side, identity(site.folder, "server"))
    done = site.run("check", "unit")
    assert "notice: cannot read" in done.stdout + done.stderr
    (site.folder / "server.key").write_text((pem / "server.key").read_text()[:100])
    done = site.run("check", "unit", status=None)
    assert (done.returncode != 0, "server.key for TLS" in done.stdout + done.stderr) == (True, True)


@pytest.mark.parametrize(
    "settings",
    [
        "<http:certificate>{0}/client.pem</http:certificate><http:key>{0}/server.key</http:key>",
        "<http:ca>{0}/server.key</http:ca>",
        "<http:ca>{0}/missing.pem</http:ca>",
    ],
)
def test_a_caller_with_files_that_cannot_be_used_does_not_start(call_out, pem, settings):
    with pytest.raises(DescriptorError, match="for TLS"):
        call_out("https://127.0.0.1:1/", settings.format(pem))


@pytest.fixture
def strict(monkeypatch):
    """As Python is from 3.13."""

    def create(*arguments, real=ssl.create_default_context, **options):
        context = real(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", create)


def signed_by_a_new_ca(folder, options=""):
    folder.mkdir()
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    for command in (
        f"{new} -subj /CN=ca -keyout ca.key -out ca.pem {options}",
        f"{new} -subj /CN=leaf -keyout leaf.key -out leaf.pem -CA ca.pem -CAkey ca.key {extensions}",
    ):
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "leaf.pem", folder / "leaf.key")
    return context


REMEDY = "-addext keyUsage=critical,keyCertSign,cRLSign"


def test_a_ca_that_python_refuses_is_explained_with_a_remedy_that_works(node, call_out, strict, tmp_path):
    with Backend(tls=signed_by_a_new_ca(tmp_path / "plain")) as backend:
        call_out(backend.url, f"<http:ca>{tmp_path}/plain/ca.pem</http:ca>")
        with pytest.raises(Outage, match=f"key usage.*{REMEDY}"):
            node.call("Out", "<a/>")
    with Backend(tls=signed_by_a_new_ca(tmp_path / "mended", REMEDY)) as backend:
        call_out(backend.url, f"<http:ca>{tmp_path}/mended/ca.pem</http:ca>")
        assert node.call("Out", "<a/>").content == b"<ok/>"


def test_the_log_says_why_a_callers_certificate_is_refused(serve, pem, strict, tmp_path, caplog):
    signed_by_a_new_ca(plain := tmp_path / "plain")
    listen = f"<http:listen>127.0.0.1:0</http:listen><http:client-ca>{plain}/ca.pem</http:client-ca>"
    url = serve(identity(pem, "server") + listen)
    with pytest.raises(requests.ConnectionError):
        requests.post(url, "<a/>", verify=pem / "server.pem", cert=(plain / "leaf.pem", plain / "leaf.key"))
    wait_until(lambda: REMEDY in caplog.text, timeout=5)
