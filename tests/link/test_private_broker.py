"""TLS, a site's own user, and a broker that is killed or frozen."""

import os
import shlex
import shutil
import tomllib

import pika
import pytest

from brokers import PrivateRabbit, Rabbit, verify_strictly
from link.linked import LOAD, MIB, after_each_publish, content_of, drop, forge, offer, status, wait_until_sent
from servers import free_port, unavailable, wait_until
from sidings import amqp
from sidings.api import Address, AmqpChannel
from sidings.link import names, new_queues, publisher

pytestmark = pytest.mark.xdist_group("link")
SETTLE_SECONDS = new_queues.SETTLE_SECONDS


class SecureRabbit(PrivateRabbit):
    """Has a second port, which takes only TLS with a client certificate."""

    def __init__(self, folder):
        super().__init__(folder)
        self.tls_port = free_port()
        self.tls_url = f"amqps://guest:guest@127.0.0.1:{self.tls_port}"
        self.tls_url += f"?certfile={folder}/certificate.pem&keyfile={folder}/key.pem"
        with (folder / "rabbitmq.conf").open("a") as file:
            file.write(
                f"listeners.ssl.default = 127.0.0.1:{self.tls_port}\n"
                f"ssl_options.cacertfile = {self.authority}\n"
                "ssl_options.verify = verify_peer\n"
                "ssl_options.fail_if_no_peer_cert = true\n"
            )


@pytest.fixture(scope="module")
def _kept_host(tmp_path_factory):
    if not all(map(shutil.which, ("rabbitmq-server", "epmd", "openssl"))):
        unavailable("rabbitmq-server or openssl is not installed")
    server = SecureRabbit(tmp_path_factory.mktemp("rabbit"))
    try:
        server.start()
        yield server
    finally:
        server.close()


def test_tls_checks_the_brokers_certificate_and_name(start, broker, monkeypatch):
    verify_strictly(monkeypatch)
    url = broker.tls_url
    trusting = f"{url}&cacertfile={broker.authority}"
    received = offer(start("central", link=trusting))
    drop(start("lyon", link=trusting), content=bytes(3 * MIB))
    assert content_of(wait_until(lambda: received)[0]) == bytes(3 * MIB)

    for name, link, cause in [
        ("nice", url, "certificate verify failed"),
        ("metz", f"{trusting}&server_name_indication=other.invalid", "mismatch"),
        ("caen", f"{url}&cacertfile={broker.folder}/plain-authority.pem", "-addext keyUsage=critical,keyCertSign"),
    ]:
        shop = start(name, link=link)
        assert cause in wait_until(lambda shop=shop: status(shop)["link"]["down"])


def test_a_sites_own_user_can_send_and_call_but_not_read_or_pose(start, broker, site):
    central = start("central")
    received = offer(central, handle=lambda exchange, step: step.reply(exchange.message))
    printed = site.run("site", "add", "Le Mans", "--broker", broker.url).stdout
    password = printed.splitlines()[0].split()[-1]
    for command in [each.removeprefix("#") for each in printed.splitlines() if "rabbitmqctl" in each]:
        program, *arguments = shlex.split(command)
        assert (program, password in command) == ("rabbitmqctl", False)
        broker.control(*arguments, input=f"{password}\n")
    settings = tomllib.loads(printed)
    shop, other = start(settings["node"], link=settings["link"]), start("nice")

    drop(shop)
    assert wait_until(lambda: received)[0].origin == "Le Mans"
    assert [each.call(LOAD.service, "a").content for each in (shop, other)] == [b"a", b"a"]
    wait_until(
        lambda: ("Le Mans", "site.Le Mans") in [(each["name"], each["user"]) for each in status(central)["sites"]]
    )

    as_shop, load = Rabbit(settings["link"]), names.queue_for(LOAD)
    own, others = (each.reply_to.tag["queue"] for each in received[1:])
    for forbidden in [
        lambda channel: channel.basic_get(load.name),
        lambda channel: channel.basic_get(others),
        lambda channel: channel.basic_get(names.reports_queue(central.node.store.id).name),
        lambda channel: channel.queue_bind(own, *load.route),
        lambda channel: channel.queue_purge(load.name),
        lambda channel: channel.exchange_delete(names.EXCHANGE),
        lambda channel: (channel.confirm_delivery(), channel.basic_publish("", others, b"")),
    ]:
        with as_shop.channel() as channel, pytest.raises(pika.exceptions.ChannelClosedByBroker, match="ACCESS_REFUSED"):
            forbidden(channel)
    with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="user_id"):
        forge(as_shop, user="guest", site="nice")
    forge(as_shop, user="site.Le Mans", site="nice")
    assert "may speak only for Le Mans" in wait_until(central.held)[0]["reason"]
    assert len(received) == 3


def test_a_broker_that_is_short_of_room_is_shown_and_waited_for(start, broker):
    central, shop = start("central"), start("lyon")
    received = offer(central)
    broker.control("set_vm_memory_high_watermark", "absolute", "1")
    try:
        drop(shop)
        wait_until(lambda: "low on memory" in str(status(shop)["link"]["down"]))
    finally:
        broker.control("set_vm_memory_high_watermark", "0.4")
    wait_until_sent(shop)
    wait_until(lambda: received)


def test_the_first_file_to_a_new_queue_survives_a_kill_of_the_broker(start, broker, monkeypatch):
    monkeypatch.setattr(new_queues, "SETTLE_SECONDS", SETTLE_SECONDS)
    with monkeypatch.context() as until_the_kill:
        after_each_publish(until_the_kill, lambda _: broker.kill())
        # So the broker alone has the file when it dies.
        until_the_kill.setattr(AmqpChannel, "consume", lambda *_: None)
        # Its queue is the last to be made. Making another has the broker save those before.
        drop(shop := start("lyon"), to=Address(interface=LOAD.service))
        received = offer(start("central"))
        wait_until_sent(shop)
    broker.start()
    assert content_of(wait_until(lambda: received, 20)[0]) == b"rows"


def test_a_file_survives_a_kill_of_the_broker_in_its_middle(start, broker, monkeypatch):
    monkeypatch.setattr(new_queues, "SETTLE_SECONDS", SETTLE_SECONDS)
    content, kills = os.urandom(14 * MIB), []
    after_each_publish(monkeypatch, lambda parts: 5 in parts and not kills and kills.append(broker.kill()))
    central, shop = start("central"), start("lyon")
    received = offer(central)
    # So the broker alone has the first parts when it dies.
    central.close()
    drop(shop, content=content)
    wait_until(lambda: broker._process is None and status(shop)["link"]["down"])
    central = start("central")
    broker.start()

    assert content_of(wait_until(lambda: received)[0]) == content
    wait_until(lambda: not any(status(each)["link"]["down"] for each in (shop, central)))


def test_a_queue_that_the_broker_broke_as_it_was_made_is_made_again(start, broker, monkeypatch):
    def kill_once(connection, queue):
        waiting = declare(connection, queue)
        if queue == names.queue_for(LOAD):
            monkeypatch.setattr(new_queues, "_declare", declare)
            broker.kill()
        return waiting

    declare, delete, deleted = new_queues._declare, new_queues._delete, []
    monkeypatch.setattr(new_queues, "_delete", lambda on, queue: deleted.append(queue) or delete(on, queue))
    monkeypatch.setattr(new_queues, "_declare", kill_once)
    monkeypatch.setattr(new_queues, "_ANSWER_SECONDS", 1)
    received = offer(start("central"))
    wait_until(lambda: broker._process is None)
    drop(start("lyon"))
    broker.start()
    assert content_of(wait_until(lambda: received)[0]) == b"rows"
    assert deleted == [names.queue_for(LOAD)]


def test_a_frozen_broker_shows_as_down_at_both_ends(start, broker, monkeypatch):
    monkeypatch.setattr(publisher, "_CONFIRM_SECONDS", 1)
    monkeypatch.setattr(amqp, "_ANSWER_SECONDS", 2)
    # The shop has only its deadlines to go by, and central, which sends nothing, only the heartbeats.
    central, shop = start("central", link=f"{broker.url}?heartbeat=1"), start("lyon")
    received = offer(central)
    drop(shop)
    wait_until(lambda: received)
    with broker.frozen():
        drop(shop, "late.csv")
        wait_until(lambda: all(status(each)["link"]["down"] for each in (shop, central)))
    wait_until(lambda: len(received) == 2 and not any(status(each)["link"]["down"] for each in (shop, central)))
