"""Price lists come from a real SFTP server and a real mailbox."""

import io

import xlsxwriter

import file_servers
import mail_servers
from processes import EXAMPLES


def workbook(*rows):
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
    return content.getvalue()


def test_lists_from_sftp_and_from_mail_are_upserted(node, sqlite, tmp_path):
    sqlite.run((EXAMPLES / "suppliers/tables.sql").read_text())
    with file_servers.started("sftp") as server, mail_servers.dovecot() as dovecot:
        place, account = server.place(server, None), dovecot.account()
        flow = (EXAMPLES / "suppliers/suppliers.yaml").read_text()
        ours = f"- mail:\n          port: {dovecot.ports['imaps']}\n          ca: {dovecot.certificate}"
        (tmp_path / "suppliers.yaml").write_text(flow.replace("- mail:", ours))
        node.deploy(
            tmp_path / "suppliers.yaml",
            SftpUrl=place.url,
            PrivateKey=place.settings["private_key"],
            KnownHosts=place.settings["known_hosts"],
            MailHost="127.0.0.1",
            MailUser=account.user,
            MailPassword=mail_servers.PASSWORD,
            DatabaseUrl=sqlite.url,
        )
        place.drop("toasters/prices.csv", b"sku;price\n00123;24,50\n")
        place.drop("kettles/prices.json", b'[{"sku": "K1", "price": 19.25}, {"sku": "K2", "price": 30}]')
        node.clock.advance(2)
        newer = workbook(["sku", "price"], ["K2", 28.5])
        account.deliver(mail_servers.mail("anna@kettles.example", {"prices.xlsx": newer}))
        node.clock.advance(60)
        assert (place.files, node.held()) == ({}, [])
    rows = sqlite.run("SELECT * FROM supplier_prices ORDER BY supplier, sku")
    assert rows == [("kettles", "K1", 19.25), ("kettles", "K2", 28.5), ("toasters", "00123", 24.5)]
