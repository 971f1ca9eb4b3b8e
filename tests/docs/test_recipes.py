"""Runs each flow of docs/recipes.md as the page has it, with the real command and real servers."""

import json
import re
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

import file_servers
import mail_servers
from components.http.peers import Backend, answer
from servers import ROOT, wait_until

PAGE = (ROOT / "docs/recipes.md").read_text(encoding="utf-8")
FLOWS = dict(re.findall(r"^`(\w+)\.yaml` .*?^```yaml\n(.*?)^```$", PAGE, re.M | re.S))


@pytest.fixture
def recipe(request, site, sqlite):
    """Saves the flow that the test's name begins with, and returns its file."""
    name = request.node.name.split("_")[1]
    (file := site.folder / f"{name}.yaml").write_text(FLOWS[name], encoding="utf-8")
    site.environment["DatabaseUrl"] = sqlite.url
    return file


def drop(site, name, text):
    (site.folder / "inbox").mkdir(exist_ok=True)
    (site.folder / "inbox" / name).write_text(text)


def test_each_flow_is_short_and_has_a_test():
    assert len(FLOWS) == PAGE.count("```yaml")
    assert max(each.count("\n") for each in FLOWS.values()) <= 35
    assert set(FLOWS) <= {name.split("_")[1] for name in globals() if name.startswith("test_")}


def test_items_load_and_a_grown_file_adds_only_its_new_rows(recipe, site, sqlite):
    sqlite.run("CREATE TABLE items (sku TEXT, price DECIMAL(10, 2))")
    drop(site, "items.csv", "sku,price\n001,1.50\n")
    drop(site, "items.txt", "")
    log = site.run("run", recipe, "--once").stderr
    assert "left items.txt in the folder: only files named *.csv are taken" in log
    drop(site, "items.csv", "sku,price\n001,1.50\n002,2.25\n")
    held = re.search(r"held (\w+):", site.run("run", "--once", status=1).stdout)[1]
    site.run("retry", held, "--only-new")
    site.run("run", "--once")
    assert sqlite.run("SELECT * FROM items ORDER BY sku") == [("001", 1.5), ("002", 2.25)]


def test_sales_fill_two_tables_and_the_rejects_go_back_by_mail(recipe, site, postgresql):
    postgresql.run(re.search(r"```sql\n(.*?)```", PAGE, re.S)[1] + "INSERT INTO products VALUES ('A'), ('B')")
    sales = "order_no,sku,quantity,price\n01,A,3,1.10\n01,B,1,2.50\n02,Z,1,2.00\n"
    totals = "SELECT shop, day::text, order_no, total::text FROM sales ORDER BY order_no"
    with mail_servers.dovecot() as dovecot, mail_servers.Smtp(dovecot.tls()) as smtp:
        site.environment |= {
            "DatabaseUrl": postgresql.url,
            "MailHost": "127.0.0.1",
            "MailPort": str(smtp.port),
            "MailUser": "hq",
            "MailPassword": mail_servers.PASSWORD,
            "SSL_CERT_FILE": str(dovecot.certificate),
        }
        drop(site, "sales_lyon_2026-01-05.csv", sales)
        site.run("run", recipe, "--once")
        assert postgresql.run(totals) == [("lyon", "2026-01-05", "01", "5.80")]
        drop(site, "sales_lyon_2026-01-05.csv", sales.replace("Z", "A"))
        site.run("run", "--once")
    assert postgresql.run(totals) == [("lyon", "2026-01-05", "01", "5.80"), ("lyon", "2026-01-05", "02", "2.00")]
    assert postgresql.run("SELECT order_no, sku FROM sale_lines ORDER BY 1, 2") == [
        ("01", "A"),
        ("01", "B"),
        ("02", "A"),
    ]
    [mail] = smtp.mails
    assert (mail["To"], mail["Subject"]) == ("manager@lyon.example", "Rejected rows in sales_lyon_2026-01-05.csv")
    assert "unknown SKU" in mail.get_body().get_content()
    assert b"02,Z,1,2.00" in next(mail.iter_attachments()).get_payload(decode=True)


def test_suppliers_lists_come_by_sftp_and_update_their_prices(recipe, site, sqlite):
    with file_servers.started("sftp") as server:
        place = server.place(server, None)
        keys = {"PrivateKey": str(place.settings["private_key"]), "KnownHosts": str(place.settings["known_hosts"])}
        site.environment |= {"SftpUrl": place.url} | keys
        place.drop("pans/prices.csv", b"sku;price\n001;24,50\n002;3,25\n", modified=1000)
        place.drop("pans/prices-new.json", b'[{"sku": "002", "price": 3.75}]', modified=2000)
        place.drop("pots/prices.csv", b"sku,price\n001,9.99\n")
        place.drop("pots/notes.txt")
        assert "left notes.txt in the folder" in site.run("run", recipe, "--once").stderr
        assert place.names == ["pots/notes.txt"]
    rows = sqlite.run("SELECT * FROM supplier_prices ORDER BY supplier, sku")
    assert rows == [("pans", "001", 24.5), ("pans", "002", 3.75), ("pots", "001", 9.99)]


def test_prices_go_to_each_shop(recipe, site, sqlite):
    sqlite.run("CREATE TABLE prices (shop TEXT, sku TEXT, price DECIMAL(10, 2))")
    sqlite.run("INSERT INTO prices VALUES ('lyon', '001', 4.5), ('nice', '001', 5)")
    (out := site.folder / "out").mkdir()
    site.start(recipe)
    site.run("send", "prices")
    wait_until(lambda: len(list(out.glob("*/prices.csv"))) == 2)
    assert (out / "lyon/prices.csv").read_text() == "shop;sku;price\nlyon;001;4,50\n"
    assert (out / "nice/prices.csv").read_text() == "shop;sku;price\nnice;001;5,00\n"


def test_orders_reach_the_partner_with_a_token(recipe, site, sqlite):
    sqlite.run("CREATE TABLE orders (id INTEGER PRIMARY KEY, total DECIMAL(10, 2))")
    sqlite.run("INSERT INTO orders VALUES (1, 19.99), (2, 5)")
    with Backend() as issuer, Backend() as partner:
        issuer.script = [answer(200, '{"access_token": "granted", "expires_in": 3600}', "application/json")]
        login = {"TokenUrl": issuer.url, "ClientId": "hq", "ClientSecret": "not-a-real-one"}
        site.environment |= {"PartnerUrl": partner.url} | login
        site.run("run", recipe, "--once")
    assert [(each.headers["Authorization"], json.loads(each.body)) for each in partner.requests] == [
        ("Bearer granted", {"order": 1, "amount": 19.99}),
        ("Bearer granted", {"order": 2, "amount": 5}),
    ]


def test_payments_reach_the_table_and_the_queue_once(recipe, site, sqlite):
    def post(event, token="not-a-real-one"):
        try:
            with urlopen(Request(url, json.dumps(event).encode(), {"Authorization": f"Bearer {token}"})) as response:
                return response.status
        except HTTPError as refusal:
            with refusal:
                return refusal.status

    running = site.start(recipe, "--set", "WebhookToken=not-a-real-one")
    url = re.search(r"http://\S+/payments", running.log)[0]
    first, second = {"id": "P-1", "amount": 19.9}, {"id": "P-2", "amount": 5}
    assert [post(first), post(first), post({"id": "P-3", "amount": 1}, "wrong"), post(second)] == [204, 204, 401, 204]
    running.stop()
    site.run("run", "--once")
    assert sqlite.run("SELECT * FROM payments ORDER BY id") == [("P-1", 19.9), ("P-2", 5)]
    queued = site.json("queue", "get", "PAYMENTS", "--count", "9")
    assert sorted(json.loads(each["content"])["id"] for each in queued) == ["P-1", "P-2"]
