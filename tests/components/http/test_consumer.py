import gzip
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import requests

from components.http.peers import Backend, answer, connect, raw_status, urls_of
from servers import wait_until
from sidings.api import CONTENT_LIMIT, DescriptorError, Fault, Message, Outage, Rejected

ONE_WAY = "<s:mep>InOnly</s:mep>"
AS_XML = {"Content-Type": "application/xml"}


def echo(exchange):
    return exchange.message


def failing(error):
    def reply(_):
        raise error

    return reply


@pytest.mark.parametrize(
    ("body", "given", "media_type"),
    [
        (b"<a>\xc3\xa9</a>", "text/xml; charset=UTF-8", "application/xml"),
        (b'{"price": 1.10}', "application/json", "application/json"),
        (bytes(range(256)), "image/png", "image/png"),
        (b"caf\xe9", "text/csv; charset=latin-1", "text/csv; charset=latin-1"),
        (b"<a/>", "application/x-www-form-urlencoded", "application/xml"),
        (b"[1]", None, "application/json"),
        (b"a=1", "application/x-www-form-urlencoded", "application/x-www-form-urlencoded"),
    ],
)
def test_a_body_goes_in_and_comes_back_unchanged(node, serve, body, given, media_type):
    url = serve()
    node.record("Next", echo)
    response = requests.post(url, body, headers={"Content-Type": given})
    assert (response.status_code, response.content, response.headers["Content-Type"]) == (200, body, media_type)


def test_xml_in_any_declared_encoding_reads_the_same(node, serve):
    url = serve()
    received = node.record("Next")
    declared = '<?xml version="1.0" encoding="{}"?><a>é€</a>'.format
    for body, parameter in [
        ("<a>é€</a>".encode("cp1252"), "; charset=windows-1252"),
        (declared("windows-1252").encode("cp1252"), ""),
        (declared("utf-16").encode(), "; charset=utf-8"),
        (declared("utf-16").encode("utf-16"), "; charset=utf-16"),
        ("<a>é€</a>".encode("utf-8-sig"), '; charset="UTF-8"'),
    ]:
        assert requests.post(url, body, headers={"Content-Type": f"text/xml{parameter}"}).status_code == 204
    assert [each.message.xml.text for each in received] == ["é€"] * 5


def test_a_one_way_message_is_stored_before_202(node, serve):
    response = requests.post(serve(ONE_WAY), "<a/>")
    assert response.status_code == 202
    node.restart()
    received = node.record("Next")
    node.drain()
    assert [(each.id, each.message.content) for each in received] == [(response.headers["sidings-id"], b"<a/>")]


@pytest.mark.parametrize("header", ["sidings-id", "Idempotency-Key"])
def test_only_the_same_request_under_the_same_id_is_dropped_and_the_journal_says_so(node, serve, header):
    url = serve(ONE_WAY)
    received = node.record("Next")
    sent = [("1", "<a/>"), ("1", "<a/>"), ("1", "<b/>"), ("2", "<a/>"), (None, "<c/>"), (None, "<c/>")]
    responses = [requests.post(url, body, headers={header: id}) for id, body in sent]
    node.drain()
    assert {each.status_code for each in responses} == {202}
    assert sorted(each.message.xml.tag for each in received) == ["a", "a", "b", "c", "c"]
    flows = node.ask("trace", name=responses[0].headers["sidings-id"])
    assert "dropped as a repeat" in [step["outcome"] for flow in flows for step in flow["steps"]]


def test_two_services_each_take_a_request_with_one_id(node, serve):
    urls = [serve(ONE_WAY, "/in", "first"), serve(f"{ONE_WAY}<http:listen>localhost:0</http:listen>", "/in", "second")]
    received = node.record("Next")
    for url in urls:
        requests.post(url, "<a/>", headers={"sidings-id": "1"})
    node.drain()
    assert len(received) == 2


def test_headers_become_properties_but_for_credentials_and_those_of_one_hop(node, serve):
    url = serve()
    received = node.record(
        "Next", lambda exchange: exchange.message.with_properties({"x-added": 7, "x-bad": "a\r\nb: c"})
    )
    trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
    withheld = ["Authorization", "Cookie", "X-Api-Key", "X-Auth-Token", "Proxy-Authorization", "X-Hop", "sidings-id"]
    headers = dict.fromkeys([*withheld, "javax.jbi.security.subject"], "hidden")
    response = requests.post(
        url, "<a/>", headers=headers | {"Connection": "X-Hop", "Shop-Id": "café", "traceparent": trace}
    )
    assert received[0].message.properties == {"shop-id": "café", "traceparent": trace}
    assert received[0].flow == trace.split("-")[1]
    assert response.headers["x-added"] == "7"
    assert not {"shop-id", "x-bad", "b"} & {name.lower() for name in response.headers}


def test_method_path_and_query_are_in_the_environment(node, serve):
    url = serve("<http:method>GET</http:method><http:method>PUT</http:method>", "/orders/*")
    received = node.record("Next", lambda _: Message(b"<made/>", environment={"HTTP/Status": 201}))
    assert requests.get(f"{url}/12/lines?shop=caf%C3%A9&n=1&n=2").status_code == 201
    assert received[0].message.environment == {
        "HTTP/Method": "GET",
        "HTTP/Path": "12/lines",
        "HTTP/Query/shop": "café",
        "HTTP/Query/n": "1,2",
    }
    assert requests.get(f"{url}?shop=caf%E9").status_code == 400
    refused = requests.post(url, "<a/>")
    assert (refused.status_code, refused.headers["Allow"]) == (405, "GET, PUT")


def test_a_path_without_a_star_is_served_alone(node, serve):
    url = serve()
    node.record("Next")
    assert [requests.post(url + end, "<a/>").status_code for end in ("", "/", "/x", "x")] == [204, 204, 404, 404]


@pytest.mark.parametrize(
    ("error", "status", "text"),
    [
        (Rejected("No such shop."), 400, "No such shop."),
        (Fault(Message(b"<sold-out/>")), 400, "<sold-out/>"),
        (Fault(Message(b"<gone/>", environment={"HTTP/Status": 404})), 404, "<gone/>"),
        (Fault(Message(b"<who/>", environment={"HTTP/Status": 401})), 502, "<who/>"),
        (Outage("inner-host is down"), 503, "Try again"),
        (KeyError("inner-host"), 500, "sidings-id"),
    ],
)
def test_each_failure_has_its_status_and_tells_nothing_of_the_inside(node, serve, error, status, text):
    url = serve()
    node.record("Next", failing(error))
    response = requests.post(url, "<a/>")
    assert (response.status_code, text in response.text, "inner-host" in response.text) == (status, True, False)
    wait_until(lambda: node.ask("trace", name=response.headers["sidings-id"]))


def test_no_provider_gives_503_and_a_late_one_504(node, serve):
    url = serve("<s:timeout>200</s:timeout>")
    response = requests.post(url, "<a/>")
    assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
    release = threading.Event()
    node.record("Next", lambda _: release.wait(10) and None)
    response = requests.post(url, "<a/>")
    release.set()
    assert (response.status_code, "outcome unknown" in response.text) == (504, True)


def test_malformed_and_oversized_requests_harm_nothing(node, serve):
    url = serve(ONE_WAY + "<http:max-size>100000</http:max-size>")
    received = node.record("Next")
    as_json = {"Content-Type": "application/json"}
    for body, headers, status in [
        ("<a>", AS_XML, 400),
        ("", AS_XML, 400),
        ('<!DOCTYPE a [<!ENTITY e "x">]><a>&e;</a>', AS_XML, 400),
        ("<a>" * 5000 + "</a>" * 5000, AS_XML, 400),
        ('{"a": }', as_json, 400),
        ("[" * 50_000, as_json, 400),
        ("<a/>", {"Content-Type": "text/xml; charset=none"}, 400),
        ("<a/>", {"Content-Type": "text/xml; charset=hex"}, 400),
        ("<a/>-", {"Content-Type": "text/xml; charset=punycode"}, 400),
        ("<a/>", {"Content-Type": "multipart/related"}, 400),
        ("<a/>", {"Content-Type": "multipart/related; boundary=b"}, 400),
        (b"not gzip", {"Content-Encoding": "gzip"}, 400),
        (b"x" * 100_001, {}, 413),
        (iter([b"x" * 60_000] * 2), {}, 413),
        (gzip.compress(b"x" * 5_000_000), {"Content-Encoding": "gzip"}, 413),
    ]:
        assert requests.post(url, body, headers=headers).status_code == status, (str(body)[:40], headers)
    with connect(url) as cut_short:
        cut_short.sendall(b"POST /in HTTP/1.1\r\nHost: test\r\nContent-Length: 100\r\n\r\nhalf")
    assert requests.post(url, gzip.compress(b"<fine/>"), headers={"Content-Encoding": "gzip"}).status_code == 202
    assert node.held() == []
    assert [each.message.content for each in received] == [b"<fine/>"]


def test_content_past_the_limit_is_refused_before_it_is_sent(serve):
    url = serve()
    assert raw_status(url, b"Expect: 100-continue\r\nContent-Length: %d" % (CONTENT_LIMIT + 1)) == 413
    assert raw_status(url, b"Expect: 100-continue\r\nContent-Length: 4") == 100


@pytest.mark.parametrize(
    ("settings", "right"),
    [
        ("<http:user>ann</http:user><http:password>sesame-1</http:password>", "basic YW5uOnNlc2FtZS0x"),
        ("<http:token>sesame-2</http:token>", "Bearer sesame-2"),
    ],
)
def test_credentials_are_checked(node, serve, settings, right):
    url = serve(settings)
    received = node.record("Next")
    for wrong in None, right[:-1], "Other " + right.split()[1], "Bearer é":
        response = requests.post(url, "<a/>", headers={"Authorization": wrong})
        assert (response.status_code, "WWW-Authenticate" in response.headers) == (401, True)
    assert requests.post(url, "<a/>", headers={"Authorization": right}).status_code == 204
    assert len(received) == 1


def test_a_page_of_another_site_cannot_post(node, serve):
    url = serve()
    received = node.record("Next")
    assert requests.post(url, "<a/>", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    assert received == []


def test_each_of_many_callers_gets_its_own_reply(node, serve):
    url = serve()
    node.record("Next", echo)
    bodies = [f"<n>{number}</n>" for number in range(60)]
    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(lambda body: requests.post(url, body).text, bodies)) == bodies


def test_a_stopped_unit_serves_nothing(node, serve):
    url = serve()
    serve(path="/other", name="other")
    node.record("Next")
    node.ask("move", name="in", action="stop")
    assert requests.post(url, "<a/>").status_code in (404, 503)
    node.ask("move", name="in", action="start")
    assert requests.post(url, "<a/>").status_code == 204


@pytest.mark.parametrize(
    ("path", "settings", "text"),
    [
        ("orders", "", "is not a path to serve"),
        ("/in", "<http:user>ann</http:user>", 'needs a "password"'),
        ("/in", "<http:certificate>a.pem</http:certificate>", "a port of its own"),
        ("/in", "<http:certificate>a.pem</http:certificate><http:listen>127.0.0.1:0</http:listen>", "a.pem for TLS"),
    ],
)
def test_wrong_settings_are_refused(node, serve, path, settings, text):
    with pytest.raises(DescriptorError, match=text):
        serve(settings, path)
    assert urls_of(node) == []


def test_a_path_that_is_served_twice_is_refused_with_its_line(node):
    consumes = '<consumes interface-name="my:A" service-name="my:A"><http:path>/in</http:path></consumes>\n'
    with pytest.raises(DescriptorError, match="line 2: /in is already served"):
        node.deploy_services(consumes * 2)


def test_serving_loads_no_client_library():
    code = (
        "import sys, sidings_components.http.consumer, sidings_components.soap.consumer;"
        "print({'zeep', 'requests', 'sidings_kit.http.calling'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def counting():
    numbers = iter(range(1, 100))
    return lambda _: f"<n>{next(numbers)}</n>"


@pytest.mark.parametrize("header", ["sidings-id", "Idempotency-Key"])
@pytest.mark.parametrize("pattern", ["RobustInOnly", "InOut", "InOptionalOut"])
def test_a_repeated_call_gets_its_first_answer_and_has_no_effect(node, serve, pattern, header):
    serve(f"<s:mep>{pattern}</s:mep>")
    received = node.record("Next", counting())
    first = requests.post(urls_of(node)[0], "<a/>", headers={header: "1"})
    node.restart()
    [url] = urls_of(node)
    again = requests.post(url, "<a/>", headers={header: "1", "X-Attempt": "2"})
    assert (again.status_code, again.text) == (first.status_code, first.text)
    assert (first.ok, again.headers["sidings-id"], len(received)) == (True, first.headers["sidings-id"], 1)
    for id, query, body in ("1", "", "<b/>"), ("1", "?shop=2", "<a/>"), ("2", "", "<a/>"), *[(None, "", "<a/>")] * 2:
        assert requests.post(url + query, body, headers={header: id}).ok
    assert len(received) == 6


def test_the_same_call_several_times_at_once_takes_effect_once(node, serve):
    url, reply, go_on = serve("<s:mep>InOut</s:mep>"), counting(), threading.Event()
    node.deploy_services(
        '<provides interface-name="my:Next" service-name="my:Next" endpoint-name="main">'
        "<http:url>${Url}</http:url></provides>",
        name="out",
        Url=(backend := Backend()).url,
    )
    backend.script = [lambda request: (go_on.wait(), answer(200, reply(request))(request))]
    head = b"POST /in HTTP/1.1\r\nHost: test\r\nConnection: close\r\nIdempotency-Key: 1\r\nContent-Length: 4\r\n\r\n"
    with backend, ExitStack() as stack:
        connections = [stack.enter_context(connect(url)) for _ in range(6)]
        for each in connections:
            each.sendall(head + b"<a/>")
        wait_until(lambda: backend.requests)
        go_on.set()
        assert [each.makefile("rb").read()[-8:] for each in connections] == [b"<n>1</n>"] * 6


def test_a_call_that_failed_may_be_made_again_under_its_key_and_a_get_is_always_fresh(node, serve):
    url, outcomes = serve("<http:method>GET</http:method><http:method>POST</http:method>"), [failing(Outage("down"))]
    reply = counting()
    node.record("Next", lambda exchange: (outcomes.pop() if outcomes else reply)(exchange))
    key = {"Idempotency-Key": "1"}
    assert [requests.post(url, "<a/>", headers=key).status_code for _ in range(2)] == [503, 200]
    assert [requests.get(url, headers=key).text for _ in range(2)] == ["<n>2</n>", "<n>3</n>"]


def test_a_pause_that_a_service_further_on_asks_for_is_passed_on(node, serve):
    url = serve()
    node.record("Next", failing(Outage("busy", retry_after=90.5)))
    assert requests.post(url, "<a/>").headers["Retry-After"] == "91"


def test_the_secret_in_a_served_path_is_not_logged(site):
    (site.folder / "unit").mkdir()
    (site.folder / "unit" / "jbi.xml").write_text(
        '<jbi version="1.0" xmlns="http://java.sun.com/xml/ns/jbi" xmlns:my="urn:example" xmlns:h="urn:sidings:http">'
        '<services><consumes interface-name="my:A" service-name="my:A"><h:path>/hooks/0123456789sesame</h:path>'
        "</consumes></services></jbi>"
    )
    log = site.start("unit").log
    assert ("/hooks/***" in log, "sesame" in log) == (True, False)
