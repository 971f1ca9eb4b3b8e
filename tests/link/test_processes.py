"""The main job across sites, with the real command."""

import os
import random
import socket
from contextlib import ExitStack, suppress

import pytest

from brokers import Proxy
from link.linked import LOAD, offer
from link.virtual_hosts import virtual_host
from processes import EXAMPLES, Site
from servers import wait_until

SHOPS = ["lyon", "nice", "metz"]
HEADER = "shop,order_id,sold_on,sku,product,quantity,unit_price,note\n"


@pytest.fixture
def own_broker():
    with virtual_host() as made:
        yield made


def drop_file(site, shop, number, count):
    """Returns the keys of its rows. A long note makes a file of several parts from few rows."""
    keys = [(shop, f"{number}-{row}") for row in range(count)]
    rows = "".join(f"{shop},{order},2026-12-14,00123,Toaster,1,4.99,{'n' * 480}\n" for _, order in keys)
    draft = site.folder / "draft"
    draft.write_text(HEADER + rows)
    (site.folder / "drop").mkdir(exist_ok=True)
    draft.rename(site.folder / "drop" / f"{number}.csv")
    return keys


@pytest.mark.parametrize("seed", [int(each) for each in os.environ.get("LINK_SEEDS", "1").split()])
def test_every_row_lands_once_through_kills_and_cuts(seed, shared, own_broker, postgresql, mariadb, tmp_path):
    chance, expected = random.Random(seed), []
    mariadb.run((shared / "shops/commands.sql").read_text())
    with ExitStack() as cleanup:
        sites, lines = {}, {}
        for name in [*SHOPS, "central-1", "central-2"]:
            lines[name] = cleanup.enter_context(Proxy(own_broker.url))
            own = {"DropInDirectory": "drop"} if name in SHOPS else {"SIDINGS_STORE": postgresql.url}
            link = {"SIDINGS_NODE": name, "SIDINGS_LINK": lines[name].url, "DatabaseUrl": mariadb.url}
            sites[name] = cleanup.enter_context(Site(tmp_path / name, **own, **link))
        for shop in SHOPS:
            for number in range(12):
                expected += drop_file(sites[shop], shop, number, 11_000 if number % 6 == 0 else chance.randint(1, 300))
        assemblies = dict.fromkeys(SHOPS, shared / "shops/petals-shop-jbi.xml") | {"central-1": EXAMPLES / "central"}
        running = {name: site.start(*filter(None, [assemblies.get(name)]), wait=False) for name, site in sites.items()}
        for node in running.values():
            node.wait_until_ready()

        def loaded():
            return mariadb.count("commands")

        def journal():
            return postgresql.run("SELECT count(*) FROM sidings_journal")[0][0]

        # Each fault waits for a new sign of work, so that it falls in the middle of some.
        victims = chance.sample(sorted(sites), len(sites)) + chance.sample(sorted(sites), 2)
        for number, victim in enumerate(victims, 100):
            for shop in SHOPS:
                expected += drop_file(sites[shop], shop, number, chance.choice([50, 5000]))
            before = journal()
            wait_until(lambda before=before: journal() > before, pause=0.005)
            for name in chance.sample(sorted(sites), 2):
                lines[name].cut()
            running[victim].kill()
            running[victim] = sites[victim].start(wait=False)

        wait_until(lambda: loaded() >= len(expected), 120, pause=0.2)
        for node in running.values():
            node.wait_until_ready()
        for site in sites.values():
            wait_until(lambda site=site: (found := site.json("status"))["waiting"] + found["held"] == 0, 30)

        assert sorted(mariadb.run("SELECT shop, order_id FROM commands")) == sorted(expected)
        receipts = mariadb.run("SELECT origin, count(*) FROM sidings_receipts GROUP BY origin")
        assert dict(receipts) == dict.fromkeys(SHOPS, 12 + len(victims))
        assert not postgresql.run("SELECT key FROM sidings_state WHERE position('\\x0270617274'::bytea IN key) = 1")


def test_a_shop_and_central_that_both_run_from_cron(own_broker, sqlite, tmp_path):
    with (
        Site(tmp_path / "lyon", SIDINGS_NODE="lyon", SIDINGS_LINK=own_broker.url, DropInDirectory="drop") as shop,
        Site(tmp_path / "hq", SIDINGS_NODE="hq", SIDINGS_LINK=own_broker.url, DatabaseUrl=sqlite.url) as central,
    ):
        keys = drop_file(shop, "lyon", 1, 40_000)
        assert (
            "No site offers CommandsCollectorService" in shop.run("run", "--once", EXAMPLES / "shop", status=1).stdout
        )
        central.run("run", "--once", EXAMPLES / "central")
        assert "0 waiting" in shop.run("run", "--once").stdout
        assert "1 taken in, 1 done" in central.run("run", "--once").stdout

        assert sqlite.count("commands") == len(keys)
        [lyon] = central.json("status")["sites"]
        assert (lyon["name"], lyon["waiting"], lyon["silent"]) == ("lyon", 0, False)


def test_a_command_calls_another_site_with_no_node_running(start, broker, site):
    offer(start("central"), handle=lambda exchange, step: step.reply(exchange.message))
    site.environment |= {"SIDINGS_NODE": "lyon", "SIDINGS_LINK": broker.url}
    assert site.run("send", LOAD.service, "--mep", "InOut", input="<a/>").stdout == "<a/>"


def test_a_broker_that_is_away_is_tried_at_a_pace_and_the_node_still_stops(site, sqlite):
    """Tries with no pause start threads so fast that one of them takes the signal from the main thread."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        link = f"amqp://127.0.0.1:{listener.getsockname()[1]}"
        site.environment |= {"SIDINGS_NODE": "hq", "SIDINGS_LINK": link, "DatabaseUrl": sqlite.url}
        running = site.start(EXAMPLES / "central")
        tries = 0
        listener.settimeout(0.2)
        with suppress(TimeoutError):
            while tries < 20:
                listener.accept()[0].close()
                tries += 1
        assert 0 < tries < 20
        assert running.stop() == 0
