import json
import logging
import threading

import pytest
from click.testing import CliRunner

from brokers import Proxy, exchange_frames, send_frame
from servers import free_port
from sidings.api import Message
from sidings.cli import main
from sidings.testing import Harness


@pytest.fixture
def sidings(tmp_path):
    def run(*arguments, input=b"", status=0, broker=""):
        environment = {"SIDINGS_HOME": str(tmp_path / "home"), "BrokerUrl": broker}
        done = CliRunner().invoke(main, ["queue", *map(str, arguments)], input, environment, catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done

    # A command that borrows the home silences the node's logger, and the process is this one.
    level = logging.getLogger("sidings").level
    yield run
    logging.getLogger("sidings").setLevel(level)


@pytest.fixture(params=["embedded", "rabbit", pytest.param("activemq", marks=pytest.mark.xdist_group("activemq"))])
def on_queue(request, sidings):
    server = None if request.param == "embedded" else request.getfixturevalue(request.param)
    name, url = (server.name(), server.url) if server else ("Q", "")
    return lambda command, *arguments, **options: sidings(command, name, *arguments, broker=url, **options)


def test_what_is_put_is_got_once_in_order_and_byte_for_byte(on_queue, tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(f"<{name}/>")
    on_queue("put", input=b"\xff\0\r\n")
    assert "Put 2 on" in on_queue("put", tmp_path / "a", tmp_path / "b").stderr

    assert on_queue("get", "--keep").stdout_bytes == b"\xff\0\r\n"
    assert on_queue("get").stdout_bytes == b"\xff\0\r\n"
    assert on_queue("get", "--count", 2).stdout == "<a/>\n<b/>\n"
    empty = on_queue("get", status=1)
    assert (empty.stdout, empty.stderr[:16]) == ("", "Nothing waits on")


def test_json_shows_the_properties(on_queue):
    on_queue("put", "--property", "JMSCorrelationID=a=1", "--property", "size:=20", "--property", "code=7", input="[1]")
    [found] = json.loads(on_queue("get", "--json", "--wait", 5).stdout)
    properties = found["properties"]
    assert (found["content"], found["media_type"]) == ("[1]", "application/json")
    assert (properties["JMSCorrelationID"], properties["size"], properties["code"]) == ("a=1", 20, "7")
    assert properties["JMSMessageID"] == properties["sidings-id"]


def test_no_number_of_looks_costs_a_quorum_queue_a_message(sidings, rabbit):
    rabbit.put(name := rabbit.queue(x_queue_type="quorum", x_delivery_limit=1), b"<a/>")
    for _ in range(3):
        assert "is a quorum queue" in sidings("get", name, "--keep", broker=rabbit.url, status=1).stderr
    assert sidings("get", name, "--wait", 5, broker=rabbit.url).stdout == "<a/>"


def test_a_stream_can_be_looked_at_and_nothing_taken_off_it(sidings, rabbit):
    rabbit.put(name := rabbit.queue(x_queue_type="stream"), b"a", b"b", b"c")
    assert sidings("get", name, "--keep", "--count", 2, broker=rabbit.url).stdout == "a\nb\n"
    assert "is a stream" in sidings("get", name, broker=rabbit.url, status=1).stderr


@pytest.mark.xdist_group("activemq")
def test_a_look_at_activemq_is_no_delivery_and_can_wait_for_a_message(sidings, activemq):
    name = activemq.name()
    (late := threading.Timer(0.5, send_frame, (activemq, f"/queue/{name}", "<a/>"))).start()
    assert sidings("get", name, "--keep", "--wait", 30, "--count", 2, broker=activemq.url).stdout == "<a/>\n"
    late.join()
    frame = exchange_frames(activemq, f"SUBSCRIBE\ndestination:/queue/{name}\n\n\0", until="<a/>")
    assert "redelivered" not in frame


@pytest.mark.xdist_group("activemq")
def test_a_look_at_another_stomp_broker_is_refused(sidings, activemq):
    with Proxy(activemq.url) as proxy:
        proxy.rewrite = lambda data: data.replace(b"server:ActiveMQ/", b"server:ActiveMQ-Artemis/")
        assert "failed delivery" in sidings("get", "Q", "--keep", broker=proxy.url, status=1).stderr


def test_an_empty_queue_is_an_empty_list(sidings):
    assert json.loads(sidings("get", "Q", "--json", "--wait", 0.2).stdout) == []


def test_the_option_wins_over_the_environment(sidings, rabbit):
    sidings("put", name := rabbit.name(), "--broker", "", input="<a/>", broker=rabbit.url)
    assert f'has no queue "{name}"' in sidings("get", name, "--broker", rabbit.url, status=1).stderr
    assert sidings("get", name).stdout == "<a/>"


@pytest.mark.parametrize("scheme", ["amqp", "stomp"])
@pytest.mark.parametrize("command", ["put", "get"])
def test_a_broker_that_is_down_is_one_line_with_no_password(sidings, scheme, command):
    port = free_port()
    said = sidings(command, "Q", broker=f"{scheme}://me:top-secret@127.0.0.1:{port}", status=1).stderr
    assert f"The broker at {scheme}://127.0.0.1:{port}" in said
    assert (said.count("\n"), "secret" in said) == (1, False)


@pytest.mark.parametrize("wrong", [["--broker", "http://127.0.0.1"], ["--property", "a"], ["--property", "a:=b"]])
def test_wrong_usage(sidings, wrong):
    assert "Invalid value" in sidings("put", "Q", *wrong, status=2).stderr


def test_an_attachment_is_not_lost_by_printing_its_message(sidings, tmp_path):
    with Harness(tmp_path / "home") as node:
        node.put("Q", Message(b"<a/>", attachments=(node.attach("a.csv", b"1"),)))
    assert 'the attachment "a.csv"' in sidings("get", "Q", status=1).stderr
    assert sidings("get", "Q", "--keep").stdout == "<a/>"
