from urllib.parse import urlsplit

import pytest

from sidings.api import Message, UnitFile
from sidings_components.smila.brokers import read_connections
from sidings_components.smila.config_file import ConfigFile
from sidings_components.smila.filters import read_filters
from sidings_components.smila.rules import read_rules

READERS = {
    "QueueWorkerRouterConfig.xml": lambda file: read_rules(file, "Router"),
    "QueueWorkerListenerConfig.xml": lambda file: read_rules(file, "Listener"),
    "QueueWorkerConnectionConfig.xml": read_connections,
    "RecordFilters.xml": read_filters,
}


def connections(url, more=""):
    return {
        "QueueWorkerConnectionConfig.xml": f"""<QueueWorkerConnectionsConfig><ConnectionConfig Id="far">
          <URL>{url}</URL>{more}</ConnectionConfig></QueueWorkerConnectionsConfig>"""
    }


def test_smilas_valid_files_are_read_and_the_others_refused(shared):
    paths = [path for path in (shared / "router/smila").glob("v*/*.xml") if path.name in READERS]
    problems = []
    for path in paths:
        assert READERS[path.name](ConfigFile(UnitFile(path, f"{path.parent.name}/{path.name}"), problems))
    errors = {each.file: each.text for each in problems if not each.notice}
    assert len(paths) == 23
    assert len(errors) == 3
    assert '"Default ADD Rule" is repeated' in errors["v0.9-wrongconfig/QueueWorkerRouterConfig.xml"]
    assert '"First ADD Rule" is repeated' in errors["v0.9-wrongconfig/QueueWorkerListenerConfig.xml"]
    assert "column 74" in errors["v0.9-app/QueueWorkerListenerConfig.xml"]


def test_every_mistake_is_found_with_its_line(deploy, refusal):
    rules = """<Rule Name="a"><Condition>Operation = 'ADD')</Condition><Task>
      <Synchronize Filter="titel"/>
      <Process Workflow="Index"/>
      <Send BrokerId="elsewhere" Queue="q"/>
      <Send BrokerID="b" Queue="q" PersistentDelivery="yes"/>
      <Sent/>
    </Task></Rule>
    <Rule Name="a"><Task/></Rule>"""
    found = [each.removeprefix("unit/RouterConfig.xml, line ") for each in refusal(deploy, rules)]
    expected = [
        "1: the condition is not usable. Selector, column 18",
        '2: unknown filter "titel". Did you mean "title"?',
        '3: unknown workflow "Index". Add a BPEL file',
        '4: unknown broker "elsewhere". Add <broker id="elsewhere">',
        '5: <Send> needs BrokerId="…".',
        '5: PersistentDelivery is "yes"',
        '5: <Send> has no attribute "BrokerID". Did you mean "BrokerId"?',
        '6: <Sent> is not supported in <Task>. Did you mean "Send"?',
        '8: the name "a" is repeated from line 1',
        "8: <Rule> needs a <Condition>.",
    ]
    assert [text[: len(start)] for text, start in zip(found, expected, strict=True)] == expected


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"RouterConfig.xml": "<RouterConfig>\n<Rule>a < b"}, "RouterConfig.xml, line 2: not usable as XML"),
        ({"RouterConfig.xml": "<QueueWorkerRecordRecyclerJob/>"}, "must be <RouterConfig> or"),
        ({"QueueWorkerRouterConfig.xml": "<RouterConfig/>"}, 'Name one in "rules"'),
        ({"RecordFilters.xml": '<RecordFilters><Filter name="a"/>\n<Filter name="a"/></RecordFilters>'}, "line 2"),
    ],
)
def test_wrong_files(tasks, refusal, files, reason):
    [problem] = refusal(tasks, "", files=files)
    assert reason in problem


def test_a_rule_that_cannot_be_reached_gets_a_notice(deploy):
    [notice] = deploy('<Rule Name="a"><Condition/><Task/></Rule>\n<Rule Name="b"><Condition/><Task/></Rule>')
    assert 'line 2: notice: this rule is never used, as "a"' in notice


def test_a_broker_inside_smila_is_embedded(node, tasks):
    tasks('<Send BrokerId="far" Queue="q"/>', files=connections("vm://localhost", "<User>any</User>"))
    node.send("Router", '{"_recordid": "a"}')
    assert len(node.take("q")) == 1


def test_a_broker_from_the_file_gets_the_record_and_a_ticket_for_its_attachments(node, tasks, rabbit):
    url, queue = urlsplit(rabbit.url), rabbit.name()
    login = f"<User>{url.username}</User><Password>${{Word}}</Password>"
    files = connections(url._replace(netloc=url.netloc.rpartition("@")[2]).geturl(), login)
    send = f'<Synchronize/><Send BrokerId="far" Queue="{queue}" PersistentDelivery="false" WithAttachments="true"/>'
    [notice] = tasks(send, files=files, Word=url.password)
    assert "a broker carries no attachments" in notice
    node.send("Router", Message(b'{"_recordid": "a"}', attachments=(node.attach("Content", b"x"),)), operation="ADD")
    assert node.held() == []
    [(body, properties)] = rabbit.take(queue)
    assert (body, properties.delivery_mode) == (b'{"_recordid":"a","_attachments":["Content"]}', 1)
    assert properties.headers.keys() >= {"Operation", "BlackboardTicket"}


def test_a_java_url_needs_another_in_its_place(tasks, refusal):
    send = '<Send BrokerId="far" Queue="q"/>'
    [notice] = tasks(send, files=connections("tcp://127.0.0.1:61616"))
    assert "line 2: notice: port 61616 is for Java clients only, so stomp://127.0.0.1:61613 takes" in notice
    [problem] = refusal(tasks, send, files=connections("tcp://127.0.0.1:616161"))
    assert problem.startswith("unit/QueueWorkerConnectionConfig.xml, line 2:")
    assert "--set far=" in problem
    assert tasks(send, files=connections("tcp://127.0.0.1:616161"), far="amqp://127.0.0.1") == []
