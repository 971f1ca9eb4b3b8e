import email
import email.policy
from decimal import Decimal

import pytest
import requests
import zeep
from lxml import etree

from components.http.peers import answer, urls_of
from components.soap.samples import FAULT_11, FAULT_12, NOTE, ORDER, RECEIPT, V11, V12, envelope, payload_of
from sidings.api import JSON, Fault, Message, Outage, Pattern, Rejected

LINE = {"sku": "00123", "price": Decimal("4.90")}
WSA = 'xmlns:a="http://www.w3.org/2005/08/addressing"'
INCLUDE = '<i:Include xmlns:i="http://www.w3.org/2004/08/xop/include" href="cid:scan%201"/>'


def post(url, text, media_type="text/xml", **headers):
    return requests.post(url, text.encode(), headers={"Content-Type": media_type} | headers)


def fault_in(response):
    fault = payload_of(response.content)
    code = fault.findtext("faultcode") or fault.findtext("{*}Code/{*}Value")
    return response.status_code, code.partition(":")[2]


@pytest.fixture
def shop(backend, call_out, serve):
    """The URL of a service that has a WSDL, and passes each call on to the backend."""
    call_out(backend.url)
    backend.script = [answer(200, envelope(RECEIPT))]
    return serve("Shop")


def test_zeep_uses_the_providers_wsdl_with_its_imports(node, shop, backend):
    assert shop.endswith("/petals/services/Shop")
    client = zeep.Client(f"{shop}?wsdl")
    assert client.service.buy(line=[LINE]).line[0].price == Decimal("4.90")
    backend.script = [answer(200, envelope('<r:countResponse xmlns:r="urn:rpc"><sku>3</sku></r:countResponse>'))]
    assert client.service.count("a") == "3"


def test_only_what_the_wsdl_imports_is_served(shop):
    assert "inner-host" not in requests.get(f"{shop}?WSDL").text
    assert f"{shop}?wsdl" in requests.get(shop).text
    names = ["xsd/types.xsd", "private.xml", "jbi.xml", "xsd/../jbi.xml"]
    assert [requests.get(shop, {"document": name}).status_code for name in names] == [200, 404, 404, 404]
    moved = requests.get(f"{shop}?wsdl", headers={"Host": "shop.example", "X-Forwarded-Proto": "https"})
    assert 'location="https://shop.example/petals/services/Shop"' in moved.text


def test_a_one_way_operation_is_stored_and_told_apart_by_its_action(node, shop, backend):
    backend.script = [answer(503)]
    assert zeep.Client(f"{shop}?wsdl").service.alert("hello") is None
    assert post(shop, envelope(NOTE, version=V12), 'application/soap+xml; action="urn:log"').status_code == 202
    assert fault_in(post(shop, envelope(NOTE))) == (500, "Client")
    node.drain()
    backend.requests.clear()
    backend.script = [answer(202)]
    node.restart()
    node.clock.advance(30)
    assert sorted(each.headers["SOAPAction"] for each in backend.requests) == ['"urn:alert"', '"urn:log"']


@pytest.mark.parametrize("fault", [FAULT_11, FAULT_12], ids=["from 1.1", "from 1.2"])
def test_a_fault_passes_through_to_either_version(shop, backend, fault):
    backend.script = [answer(500, fault)]
    with pytest.raises(zeep.exceptions.Fault, match=r"^Sold out$") as raised:
        zeep.Client(f"{shop}?wsdl").service.buy(line=[LINE])
    assert (raised.value.code, raised.value.detail.findtext("soldOut/sku")) == ("own:Stock", "00123")
    response = post(shop, envelope(ORDER, version=V12), "application/soap+xml")
    assert response.headers["Content-Type"].startswith("application/soap+xml")
    subcode = payload_of(response.content).find(f".//{{{V12}}}Subcode/{{{V12}}}Value")
    assert (subcode.text, subcode.nsmap["own"]) == ("own:Stock", "urn:codes")


def test_a_fault_with_no_detail_passes_through_too(shop, backend):
    text = "<e:Fault><faultcode>e:Client.Login</faultcode><faultstring>a &lt; b</faultstring></e:Fault>"
    backend.script = [answer(500, envelope(text))]
    assert fault_in(post(shop, envelope(ORDER))) == (500, "Client.Login")
    response = post(shop, envelope(ORDER, version=V12))
    assert (fault_in(response), payload_of(response.content).findtext(".//{*}Text")) == ((400, "Sender"), "a < b")


def test_an_error_page_further_on_is_not_shown_to_the_caller(shop, backend):
    backend.script = [answer(401, "<html>inner-host</html>", "text/html")]
    response = post(shop, envelope(ORDER))
    assert (fault_in(response), "inner-host" in response.text, backend.url in response.text) == (
        (502, "Server"),
        False,
        False,
    )


def test_a_provider_without_a_wsdl_gets_one_that_zeep_can_use(node, serve):
    url = serve()
    received = node.record("Next", lambda _: "<total>3</total>")
    client = zeep.Client(f"{url}?wsdl")
    for service in client.service, client.bind("Next", "NextSoap12"):
        assert service.call(etree.fromstring("<order>1</order>")).text == "3"
    assert payload_of(post(url, envelope("<order>1</order>")).content).tag == "total"
    assert [(each.operation, each.message.xml.tag) for each in received] == [("order", "order")] * 3


def test_the_unit_can_fix_operation_and_pattern(node, serve):
    url = serve(settings="<s:operation>my:put</s:operation><s:mep>InOnly</s:mep>")
    received = node.record("Next")
    assert zeep.Client(f"{url}?wsdl").service.put(etree.fromstring("<a/>")) is None
    node.drain()
    assert [(each.operation, each.pattern, each.message.xml.tag) for each in received] == [
        ("put", Pattern.IN_ONLY, "a")
    ]


@pytest.mark.parametrize(
    ("outcome", "in_11", "in_12"),
    [
        (Fault(Message(b"<no/>")), (500, "Client"), (400, "Sender")),
        (Fault(Message(b'{"no": "<\0"}', JSON)), (500, "Client"), (400, "Sender")),
        (Rejected("a < b \x1b"), (500, "Client"), (400, "Sender")),
        (Outage("down"), (503, "Server"), (503, "Receiver")),
        (KeyError("bug"), (500, "Server"), (500, "Receiver")),
        (Message(b"{}", JSON), (500, "Server"), (500, "Receiver")),
    ],
)
def test_each_failure_is_a_fault_of_the_requests_version(node, serve, outcome, in_11, in_12):
    def reply(_):
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    url = serve()
    node.record("Next", reply)
    assert [fault_in(post(url, envelope("<a/>", version=version))) for version in (V11, V12)] == [in_11, in_12]


def test_bad_requests_get_a_fault_and_reach_nothing(node, serve):
    url = serve(settings="<soap:max-size>2000</soap:max-size>")
    received = node.record("Next")
    for text, expected in [
        ("", (400, "Client")),
        ("<a>", (400, "Client")),
        ("<a/>", (400, "Client")),
        ("<!DOCTYPE a>" + envelope("<a/>"), (400, "Client")),
        (f'<Envelope xmlns="{V11}"/>', (400, "Client")),
        (envelope("<a/><b/>"), (400, "Client")),
        (envelope("<a/>" + " " * 2000), (413, "Client")),
        (envelope("<a/>", version="urn:other"), (500, "VersionMismatch")),
        (envelope("<a/>", '<h e:mustUnderstand="1"/>'), (500, "MustUnderstand")),
        (envelope("<a/>", f"<a:ReplyTo {WSA}><a:Address>urn:other</a:Address></a:ReplyTo>"), (500, "Client")),
    ]:
        assert fault_in(post(url, text)) == expected, text
    assert (requests.put(url).status_code, post(f"{url}/x", "").status_code, received) == (405, 404, [])


def test_named_headers_reach_the_environment_and_addressing_is_answered(node, serve):
    url = serve(settings="<soap:soap-header>tenant</soap:soap-header>")
    received = node.record("Next", lambda _: "<ok/>")
    headers = (
        '<tenant e:mustUnderstand="1">7</tenant><password>hidden</password><h e:mustUnderstand="1" e:actor="urn:x"/>'
        f'<a:Action {WSA} e:mustUnderstand="1">urn:do</a:Action><a:MessageID {WSA}>urn:1</a:MessageID>'
    )
    reply = etree.fromstring(post(url, envelope("<a/>", headers)).content)
    assert received[0].message.environment == {"SOAP/Header/tenant": "7"}
    assert [each.text for each in reply.find("{*}Header")] == ["urn:doResponse", "urn:1"]


def test_mtom_crosses_both_bindings_and_zeep_reads_it(node, shop, backend):
    data = bytes(range(256)) * 2000
    backend.script = [
        lambda request: answer(200, request.body.replace(b"my:order", b"my:receipt"), request.headers["Content-Type"])(
            request
        )
    ]
    order = ORDER.replace("</line>", f"</line><scan>{INCLUDE}</scan>")
    node.deploy_services(
        f'<provides interface-name="my:Far" service-name="my:Far" endpoint-name="e">'
        f"<soap:address>{shop}</soap:address></provides>"
    )
    reply = node.call("Far", Message(order.encode(), attachments=(node.attach("scan 1", data),)))
    [attachment] = reply.attachments
    with attachment.open() as file:
        assert (attachment.name, file.read(), reply.xml.find("scan/*").get("href")) == ("scan 1", data, "cid:scan%201")

    [request] = backend.requests
    header = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
    mime = email.message_from_bytes(header + request.body, policy=email.policy.HTTP)
    root, part = mime.iter_parts()
    assert (mime.get_param("type"), mime.get_param("start-info"), root["Content-ID"]) == (
        "application/xop+xml",
        "text/xml",
        mime.get_param("start"),
    )
    assert f"cid:{part['Content-ID'].strip('<>')}" == payload_of(root.get_payload(decode=True)).find("scan/*").get(
        "href"
    )

    backend.script = [answer(200, request.body.replace(b"my:order", b"my:receipt"), request.headers["Content-Type"])]
    assert zeep.Client(f"{shop}?wsdl").service.buy(line=[LINE]).scan == data


def test_a_wsdl_that_cannot_be_used_is_reported_to_the_operator(node, serve):
    wsdl = '<definitions xmlns="http://schemas.xmlsoap.org/wsdl/"><import location="gone.wsdl"/></definitions>'
    node.deploy_services(
        '<provides interface-name="my:V" service-name="my:V" endpoint-name="e"><s:wsdl>a.wsdl</s:wsdl>'
        "<validation:schema>a.xsd</validation:schema></provides>",
        files={"a.wsdl": wsdl, "a.xsd": '<schema xmlns="http://www.w3.org/2001/XMLSchema"/>'},
    )
    assert requests.get(serve("V") + "?wsdl").status_code == 500
    assert "gone.wsdl" in str([each["warnings"] for each in node.ask("status")["endpoints"]])


def test_a_service_can_have_its_own_name_more_paths_and_credentials(node, serve):
    serve(
        settings="<soap:service-name>v2/Orders</soap:service-name><soap:token>sesame-5</soap:token>"
        "<soap:http-services-redirection>/old, older/</soap:http-services-redirection>"
    )
    node.record("Next", lambda _: "<ok/>")
    urls = urls_of(node)
    assert [url.split("/", 3)[3] for url in urls] == ["petals/services/v2/Orders", "old", "older"]
    assert {post(url, envelope("<a/>"), Authorization="Bearer sesame-5").status_code for url in urls} == {200}
    assert requests.get(f"{urls[0]}?wsdl").status_code == 401


@pytest.mark.parametrize("pattern", ["InOnly", "InOut"])
def test_a_repeat_is_known_by_its_key_its_body_and_the_headers_that_the_service_reads(node, serve, pattern):
    url = serve(settings=f"<s:mep>{pattern}</s:mep><soap:soap-header>tenant</soap:soap-header>")
    received = node.record("Next", lambda _: "<ok/>")
    for tenant, time in ("a", 1), ("a", 2), ("b", 3):
        body = envelope("<a/>", f"<tenant>{tenant}</tenant><time>{time}</time>")
        assert requests.post(url, body, headers={"Idempotency-Key": "1"}).ok
    node.drain()
    assert sorted(each.message.environment["SOAP/Header/tenant"] for each in received) == ["a", "b"]
