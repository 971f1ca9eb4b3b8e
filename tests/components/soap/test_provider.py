import pytest
from lxml import etree

from components.http.peers import answer, drip, never_answer
from components.soap.samples import FAULT_11, FAULT_12, NOTE, ORDER, RECEIPT, V11, V12, envelope, payload_of
from sidings.api import DescriptorError, Fault, OutcomeUnknown, Rejected

HTML = "<html><body>{}</body></html>".format


@pytest.mark.parametrize(
    ("version", "namespace", "media_type", "action"),
    [
        ("1.1", V11, "text/xml; charset=utf-8", '"urn:buy"'),
        ("1.2", V12, 'application/soap+xml; charset=utf-8; action="urn:buy"', None),
    ],
)
def test_a_call_has_its_operations_action(node, backend, call_out, version, namespace, media_type, action):
    call_out(backend.url, f"<soap:soap-version>{version}</soap:soap-version>")
    backend.script = [answer(200, envelope(RECEIPT, version=namespace))]
    call = node.begin_call("Shop", '<?xml version="1.0"?>' + ORDER)
    assert call.result().xml.tag == "{urn:example}receipt"
    [request] = backend.requests
    assert [request.headers[name] for name in ("Content-Type", "SOAPAction", "sidings-id")] == [
        media_type,
        action,
        call.id,
    ]
    assert etree.fromstring(request.body).findtext(f"{{{namespace}}}Body/{{urn:example}}order/line/sku") == "00123"


def test_a_prefix_that_only_text_uses_is_kept(node, backend, call_out):
    call_out(backend.url, described=False)
    reply = envelope('<r type="t:b"/>').replace("<e:Body>", '<e:Body xmlns:t="urn:t">')
    backend.script = [answer(200, reply)]
    assert node.call("Shop", f'<a xmlns:v="{V11}">v:Client</a>').xml.nsmap["t"] == "urn:t"
    assert payload_of(backend.requests[0].body).nsmap["v"] == V11


def test_a_one_way_operation(node, backend, call_out):
    call_out(backend.url)
    backend.script = [answer(202)]
    node.send("Shop", NOTE, operation="alert")
    assert node.held() == []
    with pytest.raises(Rejected, match="has no reply, so nothing was sent"):
        node.call("Shop", NOTE, operation="log")
    assert [each.headers["SOAPAction"] for each in backend.requests] == ['"urn:alert"']


@pytest.mark.parametrize(
    ("content", "text"),
    [(NOTE, "could be for log or alert"), ("<order/>", 'Did you mean "{urn:example}order"'), ("<a>", "XML")],
)
def test_what_fits_no_operation_is_not_sent(node, backend, call_out, content, text):
    call_out(backend.url)
    with pytest.raises(Rejected, match=text):
        node.call("Shop", content)
    assert backend.requests == []


@pytest.mark.parametrize("behaviour", [never_answer, drip])
def test_a_total_deadline_ends_a_call_and_it_is_repeated_only_if_declared_safe(node, backend, call_out, behaviour):
    call_out(backend.url, "<s:timeout>300</s:timeout>")
    backend.script = [behaviour, behaviour, answer(200, envelope(RECEIPT))]
    node.send("Shop", ORDER)
    node.clock.advance(60)
    [held] = node.held()
    assert ("within 0.3 s: outcome unknown" in held["reason"], len(backend.requests)) == (True, 1)

    call_out(backend.url, "<s:timeout>300</s:timeout><soap:repeatable>true</soap:repeatable>")
    sent = node.send("Shop", ORDER)
    node.clock.advance(60)
    assert [each.headers["sidings-id"] for each in backend.requests[1:]] == [sent, sent]
    assert len(node.held()) == 1


def test_401_503_and_a_fault_are_three_outcomes(node, backend, call_out):
    call_out(backend.url)
    backend.script = [
        answer(401, HTML("Who are you?" + "x" * 100_000), "text/html"),
        answer(503, HTML("Back soon"), "text/html"),
        answer(500, FAULT_11),
    ]
    first, second = (node.send("Shop", ORDER, order_key="one") for _ in range(2))
    node.clock.advance(120)
    reasons = {each["id"]: each["reason"] for each in node.held()}
    assert [each.headers["sidings-id"] for each in backend.requests] == [first, second, second]
    assert "401 Unauthorized: <html><body>Who are you?" in reasons[first]
    assert "fault" not in reasons[first].lower() and len(reasons[first]) < 2200
    assert "500 Internal Server Error, with the SOAP fault {urn:codes}Stock: Sold out" in reasons[second]
    assert "<sku>00123</sku>" in reasons[second]


@pytest.mark.parametrize(("status", "body"), [(500, FAULT_11), (400, FAULT_12), (200, FAULT_11)], ids=str)
def test_a_caller_gets_the_faults_detail_code_and_text(node, backend, call_out, status, body):
    call_out(backend.url)
    backend.script = [answer(status, body)]
    with pytest.raises(Fault) as raised:
        node.call("Shop", ORDER)
    fault = raised.value.message
    assert fault.xml.tag == "soldOut"
    assert fault.environment == {
        "HTTP/Status": status,
        "SOAP/FaultCode": "{urn:codes}Stock",
        "SOAP/FaultString": "Sold out",
    }


@pytest.mark.parametrize("body", [HTML("Please log in"), "not XML", envelope(RECEIPT * 2)], ids=["page", "text", "two"])
def test_a_200_that_is_no_soap_reply_is_no_success(node, backend, call_out, body):
    call_out(backend.url)
    backend.script = [answer(200, body)]
    with pytest.raises(OutcomeUnknown, match="no SOAP reply"):
        node.call("Shop", ORDER)


def test_headers_come_from_the_unit_and_from_a_whole_envelope(node, backend, call_out):
    call_out(
        backend.url,
        '<soap:headers-to-inject><tenant xmlns="urn:h">7</tenant></soap:headers-to-inject>'
        "<soap:enable-wsa>true</soap:enable-wsa><soap:wsa-from>urn:us</soap:wsa-from>"
        "<soap:security-user>ann</soap:security-user><soap:security-password>a&lt;sesame</soap:security-password>"
        "<soap:http-basic-auth-username>ann</soap:http-basic-auth-username>"
        "<soap:http-basic-auth-password>sesame-1</soap:http-basic-auth-password>",
    )
    backend.script = [answer(503), answer(200, envelope(RECEIPT))]
    node.send("Shop", envelope(ORDER, "<own>1</own>", V12))
    node.clock.advance(30)
    first, second = (etree.fromstring(each.body).find(f"{{{V12}}}Header") for each in backend.requests)
    names = ["own", "{urn:h}tenant", "{*}To", "{*}Action", "{*}From/{*}Address", ".//{*}Password"]
    assert [second.findtext(name) for name in names] == ["1", "7", backend.url, "urn:buy", "urn:us", "a<sesame"]
    assert first.findtext("{*}MessageID") == second.findtext("{*}MessageID") is not None
    assert backend.requests[0].headers["Authorization"] == "Basic YW5uOnNlc2FtZS0x"


def test_a_wsdl_reads_only_inside_its_unit(backend, call_out, tmp_path):
    (outside := tmp_path / "types.xsd").write_text("<schema/>")
    for location in str(outside), f"{backend.url}/types.xsd":
        with pytest.raises(DescriptorError, match=r"shop.wsdl, line 5: .* is not a file in the unit"):
            call_out(backend.url, edit=("../xsd/types.xsd", location))
    assert backend.requests == []


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        ("<soap:mode>REST</soap:mode>", "use the component http"),
        ("<soap:https-truststore-file>a.jks</soap:https-truststore-file>", "Export PEM files, and set ca"),
        ("<soap:inject-headers>true</soap:inject-headers>", '"inject-headers" cannot be honoured'),
        ("<soap:security-user>ann</soap:security-user>", "go together"),
    ],
)
def test_what_cannot_be_honoured_is_refused(backend, call_out, settings, text):
    with pytest.raises(DescriptorError, match=text):
        call_out(backend.url, settings)


def test_petals_settings_that_are_empty_or_off_are_fine(backend, call_out):
    assert call_out(backend.url, "<soap:add-root>false</soap:add-root><soap:modules/><soap:proxy-host/>") == []


def mandatory(tag="h:partial", more=""):
    return (
        f'<{tag} xmlns:h="urn:h" xmlns:a="http://www.w3.org/2005/08/addressing" e:mustUnderstand="1" {more}>2</{tag}>'
    )


@pytest.mark.parametrize("version", [V11, V12])
def test_a_reply_with_a_mandatory_header_is_used_only_if_that_is_understood(node, backend, call_out, version):
    call_out(backend.url)
    backend.script = [answer(200, envelope(RECEIPT, mandatory(), version))]
    with pytest.raises(OutcomeUnknown, match=r"\{urn:h\}partial.*soap-header"):
        node.call("Shop", ORDER)
    call_out(backend.url, "<soap:soap-header>partial</soap:soap-header>")
    assert node.call("Shop", ORDER).environment["SOAP/Header/partial"] == "2"


SECURITY = mandatory(
    "w:Security", 'xmlns:w="http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-secext-1.0.xsd"'
)


@pytest.mark.parametrize("header", [mandatory("a:Action"), mandatory(more='e:actor="urn:gateway"'), SECURITY])
def test_headers_that_answer_ours_or_are_for_another_need_no_setting(node, backend, call_out, header):
    call_out(
        backend.url, "<soap:security-user>ann</soap:security-user><soap:security-password>p</soap:security-password>"
    )
    backend.script = [answer(200, envelope(RECEIPT, header))]
    assert node.call("Shop", ORDER).xml.tag == "{urn:example}receipt"


def test_an_address_is_sent_as_written_and_its_secret_is_not_shown(node, backend, call_out):
    call_out(f"{backend.url}/Xy7sesame9?sig=a%2Fb")
    backend.script = [answer(500, FAULT_11.replace("Sold out", "No /Xy7sesame9").replace("00123", "Xy7sesame9"))]
    with pytest.raises(Fault) as raised:
        node.call("Shop", ORDER)
    assert backend.requests[0].path == "/Xy7sesame9?sig=a%2Fb"
    assert "sesame" not in f"{raised.value} {raised.value.message.environment}"
