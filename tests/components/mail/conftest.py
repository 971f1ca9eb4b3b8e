import json

import pytest

import mail_servers
from components.http.peers import Backend, answer
from mail_servers import TOKEN, Smtp


@pytest.fixture(scope="session")
def dovecot():
    with mail_servers.dovecot() as server:
        yield server


@pytest.fixture
def account(dovecot):
    return dovecot.account()


@pytest.fixture
def smtp():
    with Smtp() as server:
        yield server


@pytest.fixture
def oauth():
    """Settings for a token server whose first token is no good."""
    with Backend() as issuer:
        issuer.script = [answer(200, json.dumps({"access_token": each})) for each in ("revoked-token", TOKEN)]
        yield {"token-url": issuer.url, "client-id": "sidings", "client-secret": "hush-hush"}


@pytest.fixture
def status(node):
    """All that `sidings status` says, as text."""
    return lambda: json.dumps(node.ask("status"), ensure_ascii=False).replace('\\"', '"')
