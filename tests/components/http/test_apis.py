"""OAuth2, rate limits, pauses and paging."""

import json
import re
import time
from base64 import b64decode
from urllib.parse import parse_qsl, urlsplit

import pytest

from components.http.peers import Backend, answer, never_answer
from sidings.api import JSON, DescriptorError, Fault, Outage

NEXT = '<consumes interface-name="my:Next" service-name="my:Next"/>'
GET = "<http:method>GET</http:method>"


def page(value, status=200, **headers):
    return answer(status, json.dumps(value), JSON, **headers)


@pytest.fixture
def issuer():
    with Backend() as server:
        server.script = [page({"access_token": f"token-{n}", "expires_in": "3600"}) for n in range(1, 9)]
        yield server


def oauth(url, more=""):
    return f'<http:oauth token-url="{url}/token" client-id="shop 1" client-secret="s3cr:t+é" scope="a b" {more}/>'


def tokens_seen(backend):
    return [each.headers["Authorization"].removeprefix("Bearer ") for each in backend.requests]


def test_one_token_serves_all_workers_until_shortly_before_it_expires(node, backend, issuer, call_out):
    call_out(backend.url, oauth(issuer.url))
    for call in [node.begin_call("Out", "<a/>") for _ in range(10)]:
        call.result()
    for seconds in 3500, 50:
        node.clock.advance(seconds)
        node.call("Out", "<a/>")
    assert tokens_seen(backend) == ["token-1"] * 11 + ["token-2"]
    asked = issuer.requests[0]
    assert dict(parse_qsl(asked.body.decode())) == {"grant_type": "client_credentials", "scope": "a b"}
    assert b64decode(asked.headers["Authorization"].split()[1]) == b"shop+1:s3cr%3At%2B%C3%A9"


def test_a_revoked_token_is_replaced_once_and_never_shown(node, backend, issuer, call_out):
    call_out(backend.url, oauth(issuer.url))
    backend.script = [answer(401), answer(200, "<ok/>"), answer(401), answer(401, "token-3 is no good")]
    assert node.call("Out", "<a/>").content == b"<ok/>"
    with pytest.raises(Fault, match=r"401 Unauthorized: \*\*\* is no good"):
        node.call("Out", "<a/>")
    assert tokens_seen(backend) == ["token-1", "token-2", "token-2", "token-3"]
    assert {each.body for each in backend.requests} == {b"<a/>"}


def test_a_refresh_token_is_used_and_its_successor_after_it(node, backend, issuer, call_out):
    issuer.script = [page({"access_token": "a", "refresh_token": "second"})]
    call_out(backend.url, oauth(issuer.url, 'refresh-token="first" credentials-in="body"'))
    for _ in range(2):
        node.call("Out", "<a/>")
        node.clock.advance(300)
    forms = [dict(parse_qsl(each.body.decode())) for each in issuer.requests]
    assert [(each["refresh_token"], each["client_secret"]) for each in forms] == [
        ("first", "s3cr:t+é"),
        ("second", "s3cr:t+é"),
    ]


@pytest.mark.parametrize(
    ("failure", "reason"),
    [
        (page({"error": "invalid_client", "error_description": "Expired."}, 401), "401: invalid_client: Expired."),
        (answer(200, "<html/>"), "gave no access_token"),
        (answer(307, Location="/elsewhere"), "answered 307"),
        (never_answer, "no answer in time"),
    ],
)
def test_without_a_token_messages_wait(node, backend, issuer, call_out, failure, reason):
    issuer.script.insert(0, failure)
    call_out(backend.url, oauth(issuer.url) + f"<s:timeout>{1 if failure is never_answer else 30}s</s:timeout>")
    node.send("Out", "<a/>")
    node.drain()
    assert reason in str(node.ask("status")["endpoints"][0]["down"])
    node.clock.advance(5)
    assert (tokens_seen(backend), node.held()) == (["token-1"], [])


def test_a_rate_limit_holds_for_stored_messages_and_callers(node, backend, call_out):
    call_out(backend.url, "<http:rate-limit>3/h</http:rate-limit>")
    for _ in range(7):
        node.send("Out", "<a/>")
    node.clock.advance(3500)
    with pytest.raises(Outage, match="rate-limit of 3/h is used up"):
        node.call("Out", "<a/>")
    counts = [len(backend.requests)]
    for _ in range(2):
        node.clock.advance(3600)
        counts.append(len(backend.requests))
    assert (counts, node.held()) == ([3, 6, 7], [])


def test_a_short_wait_for_a_turn_is_no_outage(live_node, backend):
    live_node.deploy_services(
        '<provides interface-name="my:Out" service-name="my:Out" endpoint-name="main">'
        f"<http:url>{backend.url}</http:url><http:rate-limit>2/s</http:rate-limit></provides>"
    )
    began = time.monotonic()
    for _ in range(3):
        live_node.call("Out", "<a/>")
    assert time.monotonic() - began >= 1


def test_a_pause_holds_for_callers_too(node, backend, call_out):
    call_out(backend.url)
    backend.script = [answer(429, Retry_After="120"), answer(200)]
    for left in 120, 60:
        with pytest.raises(Outage, match="asks for a pause") as raised:
            node.call("Out", "<a/>")
        assert (raised.value.retry_after, len(backend.requests)) == (left, 1)
        node.clock.advance(60)
    node.call("Out", "<a/>")


@pytest.fixture
def read_pages(node, backend, call_out):
    def read(paging, *script, query=""):
        backend.script = list(script)
        call_out(f"{backend.url}/orders{query}", f"{GET}<http:token>sesame</http:token><http:paging {paging}/>", NEXT)
        received = node.record("Next")
        node.send("Out", "")
        node.clock.advance(100)
        return [each.message for each in received], [urlsplit(each.path).query for each in backend.requests]

    return read


def test_paging_by_link_goes_on_where_a_pause_stopped_it(backend, read_pages):
    pages, queries = read_pages(
        'by="link"',
        page([1], Link=f'<?p=9>; title="a; rel=next, <b>"; rel="last", <{backend.url}/orders?p=a%2Fb,c>; rel="next"'),
        answer(429, Retry_After="30"),
        page([2], Link="<?p=3>; REL=next"),
        page([3], Link='<?p=1>; rel="prev"'),
    )
    assert [(each.environment["HTTP/Page"], each.json) for each in pages] == [(1, [1]), (2, [2]), (3, [3])]
    assert queries == ["", "p=a%2Fb,c", "p=a%2Fb,c", "p=3"]
    assert set(tokens_seen(backend)) == {"sesame"}


@pytest.mark.parametrize(
    ("paging", "answers", "asked", "sent"),
    [
        ('by="link" next="$Body/next"', [{"next": "/orders?p=2"}, {"next": None}], ["p=2"], 2),
        (
            'by="cursor" next="$Body/meta/next" parameter="after" items="$Body/orders"',
            [{"orders": [1], "meta": {"next": "a+/="}}, {"orders": [], "meta": {"next": 7}}, {"orders": [2]}],
            ["k=%2F&after=a%2B%2F%3D", "k=%2F&after=7"],
            2,
        ),
        ('by="offset" items="$Body" max-pages="2"', [[1, 2], [3], []], ["k=%2F&offset=2", "k=%2F&offset=3"], 2),
        ('by="page" items="$Body/o"', [{"o": [{"id": 1}]}, {"o": None}], ["k=%2F&page=2"], 1),
        ('by="page" items="$Body/o"', [{"o": []}], [], 1),
    ],
)
def test_each_way_of_paging_finds_its_end(node, read_pages, paging, answers, asked, sent):
    pages, queries = read_pages(paging, *map(page, answers), query="?k=%2F")
    assert (queries[1:], len(pages), node.held()) == (asked, sent, [])


def test_credentials_never_follow_a_link_to_another_server(node, read_pages):
    with Backend() as other:
        pages, _ = read_pages('by="link"', page([1], Link=f"<{other.url}/orders>; rel=next"))
        assert (pages, other.requests) == ([], [])
    assert "which is another server" in node.held()[0]["reason"]


@pytest.mark.parametrize(
    ("paging", "script", "reason"),
    [
        ('by="link"', [page([1], Link="<?p=2>; rel=next")], "Page 2 of .* leads back"),
        ('by="link"', [page([1], Link="<?p=2>; rel=next"), answer(404)], "Page 2: .* answered 404"),
        ('by="offset" items="$Body"', [page([1])], 'same as the one before. Check "offset"'),
        ('by="page" items="$Body" max-pages="2"', [page([n]) for n in range(9)], "more than 2 pages"),
    ],
)
def test_a_list_that_cannot_be_read_whole_sends_nothing(node, read_pages, paging, script, reason):
    assert read_pages(paging, *script)[0] == []
    [held] = node.held()
    assert re.search(reason, held["reason"])


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        (oauth("http://login.example"), "token-url is sent the secret"),
        (oauth("https://login.example") + "<http:token>t</http:token>", "only one of them"),
        ("<http:rate-limit>10</http:rate-limit>", "Write a rate such as 10/s"),
        ('<http:paging by="cursor"/>', 'needs "next"'),
        ('<http:paging by="offset"/>', 'needs "items"'),
    ],
)
def test_settings_that_cannot_work_are_refused(backend, call_out, settings, problem):
    with pytest.raises(DescriptorError, match=problem):
        call_out(backend.url, settings, NEXT)
