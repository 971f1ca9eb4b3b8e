"""Mistakes in a unit, and Petals' units and archive."""

import sys
import zipfile

import pytest

from servers import wait_until
from sidings.api import DescriptorError

PETALS = """<{role} interface-name="my:{service}" service-name="my:{service}" {endpoint}
    xmlns:jms="http://petals.ow2.org/components/jms/{version}">
  <jms:jndi-provider-url>{url}</jms:jndi-provider-url>
  <jms:jndi-initial-context-factory>org.apache.activemq.jndi.ActiveMQInitialContextFactory
  </jms:jndi-initial-context-factory>
  <jms:jndi-destination-name>dynamicQueues/{queue}</jms:jndi-destination-name>
  <jms:jndi-connection-factory>QueueConnectionFactory</jms:jndi-connection-factory>
  <jms:user>guest</jms:user>
  <jms:password>guest</jms:password>
  <jms:transacted>false</jms:transacted>
  {more}
</{role}>"""


def petals_unit(url, queue, version="version-3"):
    common = {"url": url, "queue": queue, "version": version}
    pool = "<jms:max-active>10</jms:max-active>"
    return PETALS.format(
        role="provides", service="Out", endpoint='endpoint-name="main"', more=pool, **common
    ) + PETALS.format(role="consumes", service="In", endpoint="", more="", **common)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"name": ""}, 'the setting "name" is missing'),
        ({"name": "x" * 256}, "is not a queue's name"),
        ({"name": "/topic/news"}, "only a stomp:// broker has topics"),
        ({"broker": "tcp://127.0.0.1:61616"}, "Write amqp://"),
        ({"broker": "127.0.0.1:5672"}, "Write amqp://"),
        ({"broker": "amqp://"}, "Write amqp://"),
        ({"broker": "amqp://me:top/secret@127.0.0.1"}, "write / as %2F"),
        ({"broker": "amqp://me:top-secret@127.0.0.1?hartbeat=5"}, "hartbeat"),
        ({"broker": "stomp://127.0.0.1?ssl=true"}, "takes no options"),
        ({"selector": "size >"}, "column"),
        ({"batch_size": "0"}, "between 1 and 1000"),
    ],
)
def test_a_mistake_is_refused_with_its_line(node, wire, settings, expected):
    with pytest.raises(DescriptorError) as refusal:
        wire(node, "", lambda: "Q").consumer(**settings)
    assert expected in str(refusal.value)
    assert "line 1" in str(refusal.value)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(("module", "extra"), [("pika", "amqp"), ("stomp", "stomp")])
def test_a_missing_library_names_the_install_command(node, wire, monkeypatch, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(DescriptorError, match=rf'python\S* -m pip install "sidings\[{extra}\]"'):
        wire(node, f"{extra}://127.0.0.1", lambda: "Q").provider()


@pytest.mark.xdist_group("activemq")
@pytest.mark.parametrize("version", ["version-3", "version-3.0"])
def test_a_petals_unit_runs_unchanged_once_the_stomp_port_is_named(node, activemq, version):
    unit = petals_unit(activemq.java_url, queue := activemq.name(), version)
    with pytest.raises(DescriptorError, match=r"is for Java clients only.*--set BrokerUrl=stomp://"):
        node.deploy_services(unit)

    notices = "\n".join(node.deploy_services(unit, BrokerUrl=activemq.url))
    assert f"{activemq.url} takes its place" in notices
    assert '"max-active" only tunes Java' in notices
    received = node.record("In")
    node.send("Out", "<a/>", operation="add")
    wait_until(lambda: node.drain() or received)
    assert (received[0].operation, received[0].message.environment) == ("add", {"Queue/Name": queue})


def test_the_login_of_a_petals_unit_is_used(node, rabbit):
    node.deploy_services(petals_unit(rabbit.url.replace("guest:guest", "nobody:nothing"), rabbit.name()))
    received = node.record("In")
    node.send("Out", "<a/>")
    assert wait_until(lambda: node.drain() or received, 10)[0].message.content == b"<a/>"


def test_the_petals_component_archive_installs(node, shared, tmp_path):
    with zipfile.ZipFile(archive := tmp_path / "petals-bc-jms.zip", "w") as written:
        written.write(shared / "jbi/corpus/cockpit-petals-bc-jms-2-0.xml", "META-INF/jbi.xml")
    node.install(archive)
    [component] = [each for each in node.ask("components") if each["name"] == "queue"]
    assert f"configured by {archive}" in component["source"]
