"""Signing in, and what the admin port gives to whom."""

import json
import re
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from sidings.web.site import serve_admin


class Port:
    def __init__(self, node):
        self._node = node
        self._address = urlsplit(serve_admin(node.admin)).netloc
        self.token = node.node.home.token()

    def request(self, method, path, authorization=""):
        connection = HTTPConnection(self._address)
        connection.request(method, path, headers={"Authorization": authorization.encode()} if authorization else {})
        return connection.getresponse()

    def code(self):
        return self._node.ask("sign_in_code")["code"]

    def sign_in(self, secret):
        return json.load(self.request("POST", "/session", f"Bearer {secret}")).get("key")

    def admits(self, authorization):
        return self.request("POST", "/api/status", authorization).status == 200


@pytest.fixture
def port(node):
    return Port(node)


def test_a_code_gives_one_session_and_nothing_else(port):
    code = port.code()
    assert not port.admits(f"Bearer {code}")
    assert not port.admits(f"Session {code}")
    assert port.admits(f"Session {port.sign_in(code)}")
    assert [port.sign_in(each) for each in (code, "", "é")] == [None] * 3


def test_a_code_lapses_after_five_minutes(port, node):
    first, second = port.code(), port.code()
    node.clock.jump(299)
    assert port.sign_in(first)
    node.clock.jump(2)
    assert not port.sign_in(second)


def test_a_session_ends_when_idle_or_signed_out(port, node):
    used, idle = (f"Session {port.sign_in(port.token)}" for _ in range(2))
    for _ in range(2):
        node.clock.jump(7 * 3600)
        assert port.admits(used)
    assert not port.admits(idle)
    port.request("DELETE", "/session", used)
    assert not port.admits(used)


def test_no_cookie_is_set(port):
    response = port.request("POST", "/session", f"Bearer {port.code()}")
    assert (response.status, response.getheader("Set-Cookie")) == (200, None)


@pytest.mark.parametrize("with_token", [True, False])
def test_the_page_is_served_under_a_strict_policy(port, with_token):
    response = port.request("GET", "/", f"Bearer {port.token}" if with_token else "")
    assert (response.status, response.headers.get_content_type()) == (200, "text/html")
    assert b"<title>Sidings</title>" in response.read()
    policy = response.getheader("Content-Security-Policy")
    assert set(re.findall("'(.*?)'", policy)) == {"none", "self", "script"}
    assert "default-src 'none'" in policy


@pytest.mark.parametrize("path", ["/nothing", "/static/", "/static/../console.py", "/static/%2e%2e/site.py"])
def test_only_the_console_s_files_are_served(port, path):
    assert port.request("GET", path).status == 404


def test_metrics_need_the_token(port):
    assert port.request("GET", "/metrics").status == 401
    assert b"sidings_" in port.request("GET", "/metrics", f"Bearer {port.token}").read()


def test_the_command_needs_a_running_node(site):
    assert "Start one with: sidings run" in site.run("console", status=1).stderr
