import shutil
from datetime import timedelta

import pytest

from mail_servers import Line, mail, written
from servers import wait_until
from sidings.api import DescriptorError
from sidings.testing import Harness

SENDERS = [{"address": "*@shops.example"}, {"address": "Lyon@shops.example", "origin": "lyon"}]
PETALS = "http://petals.ow2.org/components/mail/version-3"


def deploy(node, settings, more=""):
    return node.deploy_services(
        f'<consumes interface-name="my:Next" service-name="my:Next" xmlns:p="{PETALS}">{more}{settings}</consumes>'
    )


@pytest.fixture
def read(node, account):
    """Deploys a source, and returns the list that its exchanges go into."""
    received = node.record("Next")

    def start(protocol="imaps", more="", **settings):
        deploy(node, written(account.settings(protocol, **({"sender": SENDERS} | settings))), more)
        node.drain()
        return received

    return start


@pytest.fixture
def line(account):
    with Line(account.server.ports["imap"]) as made:
        yield made


def files(received):
    return [(file.name, file.open().read()) for each in received for file in each.message.attachments]


def archived(node):
    [root] = (node.node.home.path / "archive").iterdir()
    return sorted(each.relative_to(root).as_posix() for each in root.rglob("*") if each.is_file())


@pytest.mark.parametrize("protocol", ["imaps", "imap", "pop3s", "pop3"])
def test_each_matching_attachment_is_a_file_and_comes_once(node, account, read, protocol):
    content = bytes(range(256)) * 10
    account.deliver(mail("Zoë <LYON@shops.example>", {"sales_01.CSV": content, "a.pdf": "", "sales_02.csv": "2"}))
    account.deliver(mail("paris@shops.example", {"sales_01.csv": "3"}, text="long " * 1000))
    received = read(protocol, filename="sales_{day}.csv")
    node.restart()
    node.drain()
    received.sort(key=lambda each: each.message.environment["File/Taken"])
    assert files(received) == [("sales_01.CSV", content), ("sales_02.csv", b"2"), ("sales_01.csv", b"3")]
    assert [each.origin for each in received] == ["lyon", "lyon", "paris@shops.example"]
    first = received[0]
    assert (first.order_key, first.message.properties) == ("file:lyon/sales_01.CSV", {"day": "01"})
    about = first.message.environment
    assert (about["File/Name"], about["File/Marker"], about["File/Parts"]) == ("sales_01.CSV", "mail", ["day"])
    assert "sales_02.csv" in str(node.ask("files"))
    assert protocol.startswith("pop3") or account.count(criteria="UNSEEN") == 2


def test_mail_that_stays_is_known_after_its_key_has_expired_and_its_uid_has_changed(tmp_path, account):
    account.deliver(first := mail(files={"a.csv": "1"}))
    with Harness(tmp_path / "home", keep_keys=timedelta(seconds=1)) as node:
        received = node.record("Next")
        deploy(node, written(account.settings(sender=SENDERS)))
        for _ in range(3):
            node.clock.advance(3600)
            node.node.do_chores()
        account.renumber()
        account.deliver(b"Received: again\r\n" + first, mail(files={"a.csv": "2"}))
        for _ in range(2):
            node.drain()
        assert files(received) == [("a.csv", b"1"), ("a.csv", b"2")]


@pytest.mark.parametrize(
    ("raw", "reason"),
    [
        (mail("eve@other.example", {"a.csv": "1"}), "eve@other.example is not among the senders"),
        (mail('"lyon@shops.example" <eve@other.example>', {"a.csv": "1"}), "eve@other.example is not among"),
        (mail("eve@shops.example.other.example", {"a.csv": "1"}), "is not among"),
        (mail("lyon@shops.example, eve@other.example", {"a.csv": "1"}), "not one well-formed address"),
        (b"From: lyon@shops.example\r\n" + mail("eve@other.example", {"a.csv": "1"}), "not one well-formed"),
        (mail(files={"a.csv": "1"}, Authentication_Results="mx; spf=pass; dmarc=fail (p=none)"), "may be forged"),
        (mail(files={"a.pdf": "1"}), "no attachment matches filename (it has a.pdf)"),
        (mail(), "it has no attachment"),
        (b"From: lyon@shops.example\r\n" + b"Content-Type: message/rfc822\r\n\r\n" * 30, "20 levels"),
        (b"From: a@other.example\r\nSubject: =?\xff?q?a?=\r\n\r\n", "is not among"),
        (mail(files={"a.csv": "1,2\n" * 100})[:-200], "damaged or cut short"),
        (mail(files={"a.csv": "1,2"}).replace(b"MSwy", b"MS!wy"), "damaged"),
        (mail(files={"a.csv": "1" * 200_000}), "max-size is 200,000"),
        (mail(files={"a.csv": "1"}).replace(b'"a.csv"', b'"a.csv"' + b";\r\n a=b" * 3000), "more than 8,000 bytes"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_other_mail_is_left_and_reported(account, read, status, raw, reason):
    account.deliver(raw, mail(files={"b.csv": "2"}))
    assert files(read(filename="*.csv", delete="true", max_size=200_000)) == [("b.csv", b"2")]
    assert reason in status()
    assert account.count() == 1


def test_mail_that_was_left_is_taken_once_its_sender_is_added(account, read, status):
    account.deliver(mail("new@other.example", {"12_a.csv": "1"}), mail(files={"13_b.csv": "2"}))
    read()
    received = read(sender=[{"address": "new@other.example", "origin": "shop-{shop}"}], filename="{shop}_*")
    assert [each.origin for each in received] == ["lyon", "shop-12"]
    assert "is left" not in status()


def test_only_our_own_servers_dmarc_verdict_counts(account, read):
    claimed = mail(files={"a.csv": "1"}, Authentication_Results="mx; dmarc=pass")
    account.deliver(b"Authentication-Results: mx; spf=none (a; dmarc=pass)\r\n" + claimed, mail(files={"b.csv": "2"}))
    account.deliver(mail(files={"c.csv": "3"}, Authentication_Results="mx; spf=pass; dmarc=pass action=none"))
    assert files(read(require_dmarc="true")) == [("c.csv", b"3")]


def test_attachments_as_mail_programs_write_them(node, account, read):
    parts = [
        (b'Content-Type: text/csv; name="=?UTF-8?Q?M=C3=A4rz.csv?="\r\nContent-Transfer-Encoding: BASE64 ', b"MSwy"),
        (
            b"Content-Disposition: inline; filename*=utf-8''Zu%CC%88rich.csv\r\nContent-Transfer-Encoding: 8bit",
            b"\xe9\r\n",
        ),
        (
            b'Content-Disposition: attachment; filename="../../up.csv"\r\nContent-Transfer-Encoding: quoted-printable',
            b"a=\r\n=3D",
        ),
        (b'Content-Disposition: attachment; filename="C:\\\\out\\\\up.csv"', b"b"),
        ('Content-Disposition: attachment; filename="été.csv"'.encode(), b"c"),
        (b'Content-Type: image/png; name="logo.png"\r\nContent-ID: <logo>', b"x"),
        (b'Content-Type: application/pkcs7-signature; name="smime.p7s"', b"x"),
        (b"Content-Type: message/rfc822", mail("eve@other.example", {"inner.csv": "x"})),
    ]
    body = b"".join(b"--b\r\n%s\r\n\r\n%s\r\n" % part for part in parts)
    head = "From: Zoë <lyon@shops.example>\r\nSubject: é\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\n"
    account.deliver(head.encode() + body + b"--b--\r\n")
    assert sorted(files(read())) == [
        ("März.csv", b"1,2"),
        ("Zürich.csv", b"\xe9\r\n"),
        ("up.csv", b"a="),
        ("up.csv", b"b"),
        ("été.csv", b"c"),
    ]
    assert len(kept := archived(node)) == 5
    assert all(each.startswith("2026-01-05/lyon/") for each in kept)


def test_files_are_kept_for_archive_days(node, account, read):
    account.deliver(mail(files={"a.csv": "1"}))
    read(archive_days=2, delete="true")
    for expected in ["2026-01-05/lyon/a.csv"], ["2026-01-05/lyon/a.csv"], []:
        node.clock.jump(86400)
        node.drain()
        assert archived(node) == expected


def test_mail_waits_on_the_server_while_the_archive_fails(node, account, read, status):
    account.deliver(mail(files={"a.csv": "1"}))
    shutil.rmtree(obstacle := node.node.home.path / "archive", ignore_errors=True)
    obstacle.touch()
    received = read(delete="true")
    assert ("Cannot keep a.csv" in status(), received, account.count()) == (True, [], 1)
    obstacle.unlink()
    node.drain()
    assert (len(received), account.count()) == (1, 0)


@pytest.mark.parametrize(("word", "after"), [(b"BODY.PEEK[]", "delete"), (b"EXPUNGE", "delete"), (b"MOVE", "move_to")])
@pytest.mark.parametrize("fault", ["cut", "refuse"])
def test_after_a_failure_the_next_look_finishes_the_work(node, account, line, read, word, after, fault):
    account.deliver(mail(files={"a.csv": "1"}), mail(files={"a.csv": "2"}), mail(files={"gone.csv": "3"}))
    with account.imap() as client:
        client.store("3", "+FLAGS", r"\Deleted")
    line.faults[word] = fault
    received = read("imap", port=line.port, tls="none", **{after: "true" if after == "delete" else "Déjà lu"})
    node.drain()
    assert (files(received), account.count(), line.faults) == ([("a.csv", b"1"), ("a.csv", b"2")], 1, {})
    assert after == "delete" or account.count('"D&AOk-j&AOA- lu"') == 2


def test_a_server_that_never_finishes_is_an_outage_that_ends(live_node, account, line):
    account.deliver(mail(files={"a.csv": "1"}))
    line.faults[b"SEARCH"] = "drip"
    received = live_node.record("Next")
    deploy(
        live_node,
        written(account.settings("imap", port=line.port, tls="none", sender=SENDERS)),
        "<s:timeout>1s</s:timeout>",
    )
    wait_until(lambda: "did not answer within 1 s" in str(live_node.ask("status")))
    wait_until(lambda: received)


@pytest.mark.parametrize(
    ("protocol", "settings", "reason"),
    [
        ("imaps", {"ca": None}, "certificate verify failed"),
        ("imap", {"ca": None}, "certificate verify failed"),
        ("pop3", {"host": "localhost"}, "Hostname mismatch"),
        ("imap", {"tls": "implicit"}, "Check the port and tls"),
        ("imaps", {"password": "wrong one"}, "refused the login"),
        ("pop3s", {"password": "wrong one"}, "refused the login"),
        ("imaps", {"folder": "Inbx"}, 'Cannot open the folder "Inbx"'),
    ],
)
def test_a_server_that_cannot_be_used_shows_as_down(account, read, status, protocol, settings, reason):
    account.deliver(mail(files={"a.csv": "1"}))
    assert read(protocol, **settings) == []
    assert reason in status()


def test_a_refused_token_is_replaced(node, account, read, oauth):
    account.deliver(mail(files={"a.csv": "1"}))
    received = read(password=None, oauth=oauth)
    node.drain()
    assert files(received) == [("a.csv", b"1")]


def test_two_nodes_on_one_store_take_each_mail_once(tmp_path, postgresql, account):
    with (
        Harness(tmp_path / "a", store=postgresql.url, node="a") as one,
        Harness(tmp_path / "b", store=postgresql.url, node="b") as other,
    ):
        received = [each.record("Next") for each in (one, other)]
        deploy(one, written(account.settings(sender=SENDERS)))
        other.restart()
        for number, node in enumerate([one, other, one]):
            account.deliver(mail(files={f"{number}.csv": "1"}))
            node.drain()
            assert len(node.ask("files")["sites"][0]["files"]) == number + 1
        assert sorted(name for each in received for name, _ in files(each)) == ["0.csv", "1.csv", "2.csv"]


@pytest.mark.parametrize("protocol", ["imap", "pop3"])
def test_a_petals_unit_sends_each_mail_whole_and_deletes_it(node, account, protocol):
    received = node.record("Next")
    account.deliver(mail("any@other.example", {"a.csv": "1"}, text="Café <b>"))
    notice = deploy(node, written(account.settings(protocol, period=1000), "p"))[0]
    node.drain()
    assert "takes mail from anyone" in notice
    assert (received[0].message.xml.findtext(f"{{{PETALS}}}body"), files(received)) == (
        "Café <b>\r\n",
        [("a.csv", b"1")],
    )
    account.deliver(mail(text="not XML"), mail(text='<?xml version="1.0" encoding="ISO-8859-1"?><a>é</a>'))
    deploy(node, written(account.settings(protocol, isxmlcontent="true"), "p"))
    node.drain()
    assert ([each.message.xml.text for each in received[1:]], account.count(), len(archived(node))) == (["é"], 1, 2)


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"sender": None}, "say whose to take"),
        ({"sender": "*"}, "Write an address"),
        ({"sender": "a*@shops.example"}, "for all of a domain"),
        ({"sender": {"address": "a@b.example", "origin": "{shop}"}}, "has no such part"),
        ({"password": None}, 'either a "password" or "oauth"'),
        ({"host": "imap.example:993"}, "a name alone"),
        ({"move_to": "Done", "delete": "true"}, "does not go with delete"),
        ({"scheme": "smtp"}, "imap or pop3"),
    ],
)
def test_settings_that_cannot_work_are_refused(read, settings, problem):
    with pytest.raises(DescriptorError, match=problem):
        read(**settings)
