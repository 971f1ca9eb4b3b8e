import json
import threading

import pytest

from components.http.peers import Backend, answer, drip, hang_up, never_answer
from servers import free_port
from sidings.api import JSON, DescriptorError, Fault, Message, Outage, OutcomeUnknown, Rejected

SHORT = "<s:timeout>300</s:timeout>"


def test_a_call_carries_its_id_trace_and_properties_and_the_response_is_the_reply(node, backend, call_out):
    call_out(
        f"{backend.url}/orders?a=1",
        '<http:header name="X-Api-Key">key-123</http:header><http:token>t-12345</http:token>',
    )
    backend.script = [answer(201, '{"n": 1.10}', JSON, X_Total="3", Set_Cookie="s=1")]
    properties = {"shop": 12, "urgent": True, "Cookie": "c", "Host": "other", "sidings-id": "old", "note": "a\r\nb: c"}
    call = node.begin_call("Out", Message(b"{}", JSON, properties, {"File/Name": "a.csv"}))
    reply, [request] = call.result(), backend.requests
    assert (request.command, request.path, request.body) == ("POST", "/orders?a=1", b"{}")
    expected = {
        "Content-Type": JSON,
        "sidings-id": call.id,
        "traceparent": call.exchange.traceparent,
        "shop": "12",
        "urgent": "true",
        "X-Api-Key": "key-123",
        "Authorization": "Bearer t-12345",
        "Host": backend.url.removeprefix("http://"),
    } | dict.fromkeys(["Cookie", "note", "b"])
    assert {name: request.headers[name] for name in expected} == expected
    assert (reply.content, reply.media_type) == (b'{"n": 1.10}', JSON)
    assert reply.properties == properties | {"x-total": "3"}
    assert reply.environment == {"File/Name": "a.csv", "HTTP/Status": 201}
    node.drain()
    assert "the properties note" in node.ask("trace", name=call.id)[0]["steps"][0]["summary"]


def test_properties_can_be_kept_inside_and_no_cookie_is_kept(node, backend, call_out):
    call_out(backend.url, "<http:forward-properties>false</http:forward-properties>")
    backend.script = [answer(200, "<ok/>", Set_Cookie="s=1")]
    for _ in range(2):
        node.call("Out", Message(b"<a/>", properties={"shop": 12}))
    assert (backend.requests[1].headers["shop"], backend.requests[1].headers["Cookie"]) == (None, None)


def test_values_from_the_message_stay_text_in_the_url(node, backend, call_out):
    parameters = '<http:parameter name="id">/a/id</http:parameter><http:parameter name="q">/a/q</http:parameter>'
    call_out(backend.url + "/orders/{id}/lines", f"<http:method>GET</http:method>{parameters}")
    node.call("Out", "<a><id>../é?x#%41</id><q>1&amp;b=2 +</q></a>")
    assert backend.requests[0].path == "/orders/..%2F%C3%A9%3Fx%23%2541/lines?q=1%26b%3D2+%2B"
    assert backend.requests[0].body == b""
    for content in "<a/>", "<a><id>..</id></a>":
        with pytest.raises(Rejected, match=r"needs a value for \{id\}"):
            node.call("Out", content)
    assert len(backend.requests) == 1


def test_the_response_to_a_one_way_message_goes_to_out_if_that_is_wired(node, backend, call_out):
    call_out(backend.url)
    node.send("Out", "<a/>")
    assert (node.held(), len(backend.requests)) == ([], 1)
    call_out(
        backend.url,
        more='<consumes interface-name="my:Next" service-name="my:Next"><s:output>out</s:output></consumes>',
    )
    received = node.record("Next")
    node.send("Out", "<a/>")
    node.drain()
    assert [each.message.content for each in received] == [b"<ok/>"]


def test_calls_run_many_at_a_time(node, backend, call_out):
    call_out(backend.url)
    together = threading.Barrier(20, timeout=10)
    backend.script = [lambda request: (together.wait(), answer(200, request.body)(request))]
    calls = [node.begin_call("Out", f"<n>{number}</n>") for number in range(20)]
    assert [int(call.result().xml.text) for call in calls] == list(range(20))


def test_an_outage_is_waited_out_and_the_id_stays_the_same(node, call_out):
    port = free_port()
    call_out(f"http://ann:sesame-3@127.0.0.1:{port}/in?key=hidden")
    sent = node.send("Out", "<a/>")
    node.clock.advance(30)
    down = str(node.ask("status")["endpoints"][0]["down"])
    assert (f"Cannot reach http://127.0.0.1:{port}/in" in down, "sesame" in down, "hidden" in down) == (
        True,
        False,
        False,
    )
    with Backend(port) as backend:
        backend.script = [answer(503, Content_Length=99), answer(429), answer(200)]
        node.clock.advance(60)
    assert [each.headers["sidings-id"] for each in backend.requests] == [sent] * 3
    assert backend.requests[0].headers["Authorization"] == "Basic YW5uOnNlc2FtZS0z"
    assert (node.held(), node.ask("status")["waiting"]) == ([], 0)


def test_a_refused_message_is_held_with_status_and_detail_and_the_rest_flow(node, backend, call_out):
    call_out(backend.url)
    backend.script = [
        lambda request: (answer(400, "No such shop" + "!" * 9000) if b"bad" in request.body else answer(200))(request)
    ]
    for content in "<good/>", "<bad/>", "<good/>":
        node.send("Out", content, order_key="one")
    node.clock.advance(60)
    [held] = node.held()
    assert "400 Bad Request: No such shop" in held["reason"]
    assert len(held["reason"]) < 2200
    assert [each.body for each in backend.requests] == [b"<good/>", b"<bad/>", b"<good/>"]


def test_a_key_that_the_server_quotes_is_masked(node, backend, call_out):
    call_out(
        backend.url,
        '<http:header name="X-Api-Key">key-98765</http:header><http:header name="Accept">text/csv</http:header>',
    )
    backend.script = [answer(403, "key-98765 may not read text/csv")]
    node.send("Out", "<a/>")
    assert node.held()[0]["reason"].endswith("*** may not read text/csv")


def test_a_caller_gets_an_error_status_as_a_fault(node, backend, call_out):
    call_out(backend.url)
    backend.script = [answer(500, "<broken/>"), answer(302, Location=f"{backend.url}/new")]
    with pytest.raises(Fault) as raised:
        node.call("Out", "<a/>")
    assert (raised.value.message.content, raised.value.message.environment) == (b"<broken/>", {"HTTP/Status": 500})
    with pytest.raises(Fault, match=r"moved to .*/new"):
        node.call("Out", "<a/>")
    assert len(backend.requests) == 2


@pytest.mark.parametrize("behaviour", [never_answer, drip, hang_up, answer(504)])
def test_a_call_whose_outcome_is_unknown_is_held_until_it_is_named(node, backend, call_out, behaviour):
    call_out(backend.url, SHORT)
    backend.script = [behaviour, answer(200)]
    sent = node.send("Out", "<a/>")
    node.clock.advance(60)
    assert "outcome unknown" in node.held()[0]["reason"]
    assert len(backend.requests) == 1
    node.ask("retry", all=True)
    assert len(node.held()) == 1
    node.ask("retry", ids=[sent])
    assert (node.held(), len(backend.requests)) == ([], 2)


@pytest.mark.parametrize("settings", ["<http:repeatable>true</http:repeatable>", "<http:method>GET</http:method>"])
def test_a_repeatable_call_is_tried_again(node, backend, call_out, settings):
    call_out(backend.url, SHORT + settings)
    backend.script = [never_answer, answer(200)]
    sent = node.send("Out", "<a/>")
    node.clock.advance(60)
    assert (node.held(), [each.headers["sidings-id"] for each in backend.requests]) == ([], [sent, sent])


def test_a_put_is_not_repeated_unless_the_unit_says_so(node, backend, call_out):
    call_out(backend.url, "<http:method>PUT</http:method>")
    backend.script = [hang_up, answer(200)]
    with pytest.raises(OutcomeUnknown):
        node.call("Out", "<a/>")
    assert len(backend.requests) == 1


def test_a_response_past_the_limit_is_not_read(node, backend, call_out):
    call_out(backend.url, "<http:max-size>1000</http:max-size>")
    backend.script = [answer(200, "x" * 1001), answer(503, "x" * 1001)]
    with pytest.raises(OutcomeUnknown, match="more than 1,000 bytes"):
        node.call("Out", "<a/>")
    with pytest.raises(Outage):
        node.call("Out", "<a/>")


def test_a_proxy_gets_the_request_and_its_own_credentials(node, backend, call_out):
    target = f"http://127.0.0.1:{free_port()}/in"
    proxy = f"<http:proxy-host>127.0.0.1</http:proxy-host><http:proxy-port>{backend.server_port}</http:proxy-port>"
    call_out(
        target, proxy + "<http:proxy-user>ann</http:proxy-user><http:proxy-password>sesame-3</http:proxy-password>"
    )
    node.call("Out", "<a/>")
    [request] = backend.requests
    assert (request.path, request.headers["Proxy-Authorization"]) == (target, "Basic YW5uOnNlc2FtZS0z")


@pytest.mark.parametrize(
    ("url", "settings", "text"),
    [
        ("localhost/in", "", "is not a URL to call"),
        ("file:///in", "", "is not a URL to call"),
        ("http://127.0.0.1:port/", "", "is not a URL to call"),
        ("http://127.0.0.1/{id}", "", r"nothing fills \{id\}"),
        ("http://{host}/", '<http:parameter name="host">/a</http:parameter>', "not its host"),
        ("http://a:b@127.0.0.1/", "<http:token>t</http:token>", "Keep one of them"),
        ("http://127.0.0.1/", '<http:header name="a b">c</http:header>', "without spaces"),
    ],
)
def test_wrong_settings_are_refused(call_out, url, settings, text):
    with pytest.raises(DescriptorError, match=text):
        call_out(url, settings)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry_After": "300"}, 300),
        ({"Retry_After": "Mon, 05 Jan 2026 12:05:00 GMT"}, 300),
        ({"Retry_After": "Mon Jan  5 12:05:00 2026"}, 300),
        ({"Retry_After": "Tue, 06 Jan 2026 00:05:00 GMT", "Date": "Tue, 06 Jan 2026 00:00:00 GMT"}, 300),
        ({"Retry_After": "9" * 5000}, 3600),
    ],
)
def test_a_server_that_asks_for_a_pause_gets_it(node, backend, call_out, headers, seconds):
    def too_many(request):
        request.send_response = request.send_response_only
        answer(429, **headers)(request)

    call_out(backend.url)
    backend.script = [too_many, answer(200)]
    node.send("Out", "<a/>")
    node.clock.advance(seconds - 1)
    assert len(backend.requests) == 1
    assert f"{seconds:,} s" in str(node.ask("status")["endpoints"][0]["down"])
    node.clock.advance(2)
    assert (len(backend.requests), node.ask("status")["waiting"]) == (2, 0)


@pytest.mark.parametrize("value", ["soon", "-5", "nan", "Mon, 05 Jan 2020 12:05:00 GMT", "1 Jan 99999999999 0:0"])
def test_a_pause_that_makes_no_sense_is_an_ordinary_outage(node, backend, call_out, value):
    call_out(backend.url)
    backend.script = [answer(503, Retry_After=value), answer(200)]
    node.send("Out", "<a/>")
    node.clock.advance(5)
    assert (len(backend.requests), node.held()) == (2, [])


def test_long_and_many_headers_are_read(node, backend, call_out):
    call_out(backend.url)
    many = {f"X_{number}": "1" for number in range(200)}
    backend.script = [answer(200, "<ok/>", X_Policy="é".encode().decode("latin-1") * 20_000, **many)]
    reply = node.call("Out", "<a/>")
    assert (reply.content, reply.properties["x-policy"]) == (b"<ok/>", "é" * 20_000)


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("/a%2Fb%3A?sig=x%2Fy%3D%3f%2B+&amp;to=a/b", "/a%2Fb%3A?sig=x%2Fy%3D%3f%2B+&to=a/b&q=c/d"),
        ("/é b?off=5%&amp;in={q}#top", "/%C3%A9%20b?off=5%25&in=c%2Fd"),
        ("", "/?q=c/d"),
    ],
)
def test_a_url_is_sent_as_it_is_written(node, backend, call_out, written, sent):
    call_out(backend.url + written, '<http:parameter name="q">/a</http:parameter>')
    node.call("Out", "<a>c/d</a>")
    assert backend.requests[0].path == sent


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-16-be", "utf-16-le", "utf-32-be", "utf-32-le"])
def test_wide_text_is_read_in_either_byte_order(node, backend, call_out, encoding, mark):
    call_out(backend.url)
    backend.script = [
        answer(status, (mark + text).encode(encoding), f"{kind}; charset={encoding[:6]}")
        for status, text, kind in [(200, "<a>Łódź</a>", "text/xml"), (200, '"Łódź"', JSON), (400, "Łódź", "text/plain")]
    ]
    assert node.call("Out", "<a/>").content.decode() == "<a>Łódź</a>"
    assert node.call("Out", "<a/>").content.decode() == '"Łódź"'
    with pytest.raises(Fault, match="Request: Łódź"):
        node.call("Out", "<a/>")


def quoting(request):
    last = request.path.partition("?")[0].rpartition("/")[2]
    escaped = json.dumps(request.path).replace("/", r"\/")
    answer(404, f"Cannot POST {request.path}. No hook {last}. {escaped}")(request)


def moving(request):
    answer(308, Location=f"https://127.0.0.1{request.path}")(request)


@pytest.mark.parametrize("path", ["/hooks/T01/Xy7sesame9", "/Xy7sesame9", "/bot12:Xy7sesame9/send", "/?k=Xy7sesame9"])
def test_a_secret_in_the_url_is_neither_shown_nor_stored(node, backend, call_out, path, tmp_path, caplog):
    caplog.set_level("DEBUG")
    call_out(backend.url + path)
    backend.script = [answer(503), answer(200), quoting, moving, hang_up]
    shown = []
    for _ in range(4):
        sent = node.send("Out", "<a/>")
        node.drain()
        shown.append(node.ask("status"))
        node.clock.advance(60)
        shown.append(node.ask("trace", name=sent))
    assert [backend.url in each["reason"] for each in node.held()] == [True] * 3
    assert "sesame" not in f"{shown} {node.held()} {caplog.text}"
    assert b"sesame" not in b"".join(each.read_bytes() for each in (tmp_path / "home").glob("store.db*"))


def test_a_wrong_url_is_refused_without_its_secret(call_out):
    with pytest.raises(DescriptorError, match="is not a URL to call") as refused:
        call_out("htps://127.0.0.1/hooks/Xy7sesame9")
    assert "sesame" not in str(refused.value)
