"""The flows of the manual, with both ends: a shop's mail comes in, and its rejected rows and the alerts go out."""

import re

import pytest

from mail_servers import PASSWORD, Smtp, mail
from servers import ROOT
from sidings.testing import Harness

HOUR = 3600


@pytest.fixture(autouse=True)
def _utc(set_time_zone):
    set_time_zone("UTC")


@pytest.fixture
def smtp(dovecot):
    with Smtp(dovecot.tls(), auth_required=True) as server:
        yield server


@pytest.fixture
def central(tmp_path, monkeypatch, account, smtp, sqlite):
    """Returns a function that opens a node with those flows."""
    manual = (ROOT / "docs/components/mail.md").read_text()
    text = "".join(re.findall(r"```yaml\n((?:flows:|  alerts:).*?)```", manual, re.DOTALL))
    for name, port in ("imap", account.server.ports["imaps"]), ("smtp", smtp.port):
        local = rf"\1host: 127.0.0.1\n\1port: {port}\n\1ca: {account.server.certificate}"
        text = re.sub(rf"( +)host: {name}.hq.example", local, text)
    (flow := tmp_path / "sales.yaml").write_text(text)
    monkeypatch.chdir(tmp_path)
    sqlite.run("CREATE TABLE sales (sku TEXT, quantity INTEGER)")

    def start(**settings):
        node = Harness(tmp_path / "home", alerts="alerts", **settings)
        node.deploy(flow, MailUser=account.user, MailPassword=PASSWORD, DatabaseUrl=sqlite.url)
        return node

    return start


def pass_time(node, hours):
    node.clock.jump(hours * HOUR)
    node.drain()
    node.node.do_chores()
    node.drain()


def test_a_shop_gets_its_rejected_rows_and_sends_them_again(central, account, smtp, sqlite):
    account.deliver(mail("till@lyon.example", {"sales.csv": "sku,quantity\r\nA,1\r\nB,many\r\nC,3"}))
    account.deliver(mail("anna@nice.example", {"sales.csv": "sku,quantity\r\nD,4\r\n"}))
    with central() as node:
        assert node.held() == []
        [report] = smtp.mails
        assert (report["To"], report["Subject"]) == ("manager@lyon.example", "Rejected rows in sales.csv")
        assert re.search('line 3.*"many"', report.get_body().get_content())
        rows = next(report.iter_attachments())
        content = rows.get_payload(decode=True)
        assert content == b"sku,quantity\r\nB,many\r\n"

        account.deliver(mail("manager@lyon.example", {rows.get_filename(): content.replace(b"many", b"2")}))
        assert (node.held(), len(smtp.mails)) == ([], 1)
    assert sqlite.run("SELECT * FROM sales ORDER BY sku") == [("A", 1), ("B", 2), ("C", 3), ("D", 4)]


def test_an_operator_hears_once_of_a_held_file_and_of_a_site_that_has_not_sent(central, account, smtp):
    account.deliver(mail("till@lyon.example", {"sales.csv": "colour,size\r\nred,1\r\n"}))
    with central(cut_off="04:00", expected_sites="lyon,nice") as node:
        pass_time(node, 15.9)
        assert [(each["To"], each["Subject"]) for each in smtp.mails] == [("operators@hq.example", "held: sales:job")]
        pass_time(node, 0.2)
        node.restart()
        pass_time(node, 1)
        assert [each["Subject"] for each in smtp.mails[1:]] == ["absent: nice"]
        assert "No file for 2026-01-05 had come by the cut-off, 2026-01-06 04:00." in smtp.mails[1].get_content()
        pass_time(node, 24)
        assert sorted(each["Subject"] for each in smtp.mails[2:]) == ["absent: lyon", "absent: nice"]


def test_no_site_is_absent_unless_the_settings_say_that_files_are_due(central, account, smtp):
    account.deliver(mail("till@lyon.example", {"sales.csv": "sku,quantity\r\nA,1\r\n"}))
    with central() as node:
        node.drain()
        pass_time(node, 48)
    with central(cut_off="soon") as node:
        pass_time(node, 1)
        assert "will not do as the cut-off" in str(node.ask("status")["problems"])
    assert smtp.mails == []
