import pytest
from msgspec.structs import replace

from mail_servers import PASSWORD, Smtp, written
from sidings.api import BYTES, DescriptorError, Message

PETALS = "http://petals.ow2.org/components/mail/version-3"
WSA = "{http://www.w3.org/2005/08/addressing}"


def deploy(node, smtp, prefix="mail", **settings):
    usual = {"host": "127.0.0.1", "port": smtp.port, "tls": "none", "from_": "hq@hq.example", "to": "ops@hq.example"}
    return node.deploy_services(
        f'<provides interface-name="my:M" service-name="my:M" endpoint-name="main" xmlns:p="{PETALS}">'
        f"{written(usual | settings, prefix)}</provides>"
    )


def text_of(mail):
    return mail.get_body(("plain", "html")).get_content()


def attached(mail):
    return [(each.get_filename(), each.get_payload(decode=True)) for each in mail.iter_attachments()]


def test_a_message_becomes_a_mail_with_its_attachments(node, smtp):
    deploy(
        node,
        smtp,
        from_="Siège <hq@hq.example>",
        cc='"Lee, A" <a@büro.example>, b@hq.example',
        reply="r@hq.example",
        subject="{n} für {origin}: {$Body/a/b}{none}",
    )
    file = node.attach("März " * 30 + ".csv", bytes(range(256)))
    id = node.send(
        "M", Message("<a><b>é</b>\n.\n</a>".encode(), properties={"n": 3}, attachments=(file,)), origin="lyon"
    )
    assert node.held() == []
    [mail], [envelope] = smtp.mails, smtp.envelopes
    assert (envelope.mail_from, envelope.rcpt_tos) == (
        "hq@hq.example",
        ["ops@hq.example", "a@xn--bro-hoa.example", "b@hq.example"],
    )
    assert [mail[name] for name in ("From", "Reply-To", "Subject", "Message-ID")] == [
        "Siège <hq@hq.example>",
        "r@hq.example",
        "3 für lyon: é",
        f"<{id}@hq.example>",
    ]
    assert (text_of(mail), attached(mail)) == ("<a><b>é</b>\r\n.\r\n</a>", [(file.name, bytes(range(256)))])


@pytest.mark.parametrize(
    "text",
    [
        "a\r\nBcc: x@other.example",
        "=?utf-8?q?a=0D=0ABcc:_x@other.example?=",
        'a"; b="c',
        "a\u2028\x00\x85Bcc: x",
        "é" * 5000,
    ],
    ids=["line break", "encoded word", "quote", "controls", "long"],
)
def test_text_from_a_message_stays_text(node, smtp, text):
    deploy(node, smtp, subject="{x}", text="<p>{x}</p>", content_type="text/html")
    for value in "plain", text:
        file = replace(node.attach(value, b"1"), media_type=f"text/{value}")
        node.send("M", Message(properties={"x": value + "<b>"}, attachments=(file,)))
        node.drain()
    plain, odd = smtp.mails
    assert [each.keys() for each in odd.walk()] == [each.keys() for each in plain.walk()]
    assert smtp.envelopes[1].rcpt_tos == ["ops@hq.example"]
    assert odd["Subject"].isprintable() and odd["Subject"][0] == text[0]
    assert text_of(odd).endswith("&lt;b&gt;</p>") and attached(odd)[0][1] == b"1"
    assert max(map(len, smtp.envelopes[1].content.splitlines())) < 999


def test_the_origin_chooses_the_recipient_and_no_property_does(node, smtp):
    deploy(
        node,
        smtp,
        to=None,
        recipient=[{"origin": name, "address": f"{name}@shops.example"} for name in ("lyon", "nice")],
    )
    message = Message(b"1", "text/plain", {"origin": "nice", "to": "x@other.example", f"{WSA}To": "x@other.example"})
    for origin in "lyon", "lyons":
        node.send("M", message, origin=origin)
    [held] = node.held()
    assert 'The origin "lyons" has no recipient' in held["reason"]
    assert [each.rcpt_tos for each in smtp.envelopes] == [["lyon@shops.example"]]


def test_content_that_is_no_text_is_attached_and_too_much_is_held(node, smtp):
    deploy(node, smtp, max_size=100)
    node.send("M", Message(b"\xff\x00", BYTES, environment={"File/Name": "a.bin"}))
    node.send("M", Message(b"1" * 101, "text/plain"))
    assert "max-size is 100" in node.held()[0]["reason"]
    assert [(each["Subject"], attached(each)) for each in smtp.mails] == [("a.bin", [("a.bin", b"\xff\x00")])]


@pytest.mark.parametrize(
    ("options", "settings", "mechanism"),
    [
        ({}, {}, "PLAIN"),
        ({"implicit": True}, {"tls": "implicit"}, "PLAIN"),
        ({"auth_exclude_mechanism": ["PLAIN"]}, {}, "LOGIN"),
        ({}, {"password": None}, "XOAUTH2"),
    ],
)
@pytest.mark.filterwarnings("ignore:Session.login_data", "ignore:Requiring AUTH")
def test_it_logs_in_over_tls(node, dovecot, oauth, options, settings, mechanism):
    with Smtp(dovecot.tls(), auth_required=True, **options) as smtp:
        login = {"tls": None, "ca": dovecot.certificate, "user": "robot", "password": PASSWORD}
        deploy(node, smtp, **(login | settings), oauth=oauth if mechanism == "XOAUTH2" else None)
        node.send("M", "<a/>")
        node.clock.advance(5)
        assert (len(smtp.mails), set(smtp.logins), node.held()) == (1, {mechanism}, [])


@pytest.mark.parametrize(("offers_tls", "reason"), [(False, "offers no STARTTLS"), (True, "certificate verify failed")])
def test_by_default_nothing_is_sent_without_a_trusted_server(node, dovecot, status, offers_tls, reason):
    with Smtp(dovecot.tls() if offers_tls else None, auth_require_tls=False) as smtp:
        deploy(node, smtp, tls=None, user="robot", password=PASSWORD)
        node.send("M", "<a/>")
        assert (node.held(), smtp.logins, smtp.mails) == ([], [], [])
        assert reason in status()


@pytest.mark.parametrize(
    ("at", "answer", "copies"), [("ops@hq.example", "450 Later", 1), ("DATA", "451 Later", 1), ("DATA", None, 2)]
)
def test_a_passing_failure_is_waited_out_under_one_id(node, smtp, at, answer, copies):
    deploy(node, smtp)
    smtp.answers[at] = [answer]
    id = node.send("M", "<a/>")
    node.clock.advance(301)
    assert ([each["Message-ID"] for each in smtp.mails], node.held()) == ([f"<{id}@hq.example>"] * copies, [])


@pytest.mark.parametrize(
    ("at", "cc", "reason", "sent"),
    [
        ("DATA", None, "refused the mail: 550 No", 0),
        ("ops@hq.example", None, "refused ops@hq.example: 550 No.", 0),
        ("ops@hq.example", "b@hq.example", "550 No. The mail went to b@hq.example", 1),
    ],
)
def test_a_refusal_holds_the_message(node, smtp, at, cc, reason, sent):
    deploy(node, smtp, cc=cc)
    smtp.answers[at] = ["550 No"]
    node.send("M", "<a/>")
    assert reason in node.held()[0]["reason"]
    assert len(smtp.mails) == sent


def request(**parts):
    elements = ("<{0}>{1}</{0}>".format(name.rstrip("_"), value) for name, value in parts.items())
    return f'<mail xmlns="{PETALS}">{"".join(elements)}</mail>'


def test_a_petals_unit_mails_the_body_to_its_own_recipient(node, smtp):
    deploy(node, smtp, "p", scheme="smtp", subject="Fixed", helohost="hq.example", send_mode="content-only")
    message = Message(request(body="Hello", to="x@other.example").encode(), attachments=(node.attach("a", b"1"),))
    node.send("M", message, operation="SendMail")
    node.send("M", request(body="Hello", to="x@other.example"), operation="send")
    node.send("M", request(body="Hello", host="localhost"), operation="send")
    assert sorted(each["reason"][:25] for each in node.held()) == [
        "The request is for x@othe",
        "The request names its own",
    ]
    [mail] = smtp.mails
    assert (mail["To"], mail["Subject"], text_of(mail), attached(mail)) == ("ops@hq.example", "Fixed", "Hello", [])


def test_a_generic_petals_unit_takes_addresses_from_the_request(node, smtp):
    [notice] = deploy(node, smtp, "p", scheme="smtp", from_=None, to=None)
    assert "whomever a request names" in notice
    addressing = {f"{WSA}From": "c@hq.example", f"{WSA}To": "d@hq.example", f"{WSA}Action": "Two"}
    node.send(
        "M", request(from_="a@hq.example", to="b@hq.example", subject="One", body="1"), operation="send", order_key="k"
    )
    node.send("M", Message(b"<two/>", properties=addressing), order_key="k")
    node.send("M", request(from_="a@hq.example", to="b@hq.example&#13;&#10;Bcc: x@other.example"), operation="send")
    assert "is no address" in node.held()[0]["reason"]
    assert [(each["From"], each["To"], each["Subject"], text_of(each)) for each in smtp.mails] == [
        ("a@hq.example", "b@hq.example", "One", "1"),
        ("c@hq.example", "d@hq.example", "Two", "<two/>"),
    ]


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"to": None}, '"to" is missing'),
        ({"from_": None}, '"from" is missing'),
        ({"to": "ops"}, "Write an address"),
        ({"to": "a@hq.example; b@hq.example"}, "Write an address"),
        ({"subject": "{$Bod/a}"}, "will not do"),
    ],
)
def test_settings_that_cannot_work_are_refused(node, smtp, settings, problem):
    with pytest.raises(DescriptorError, match=problem):
        deploy(node, smtp, **settings)
