"""Goes past each limit that docs/ states, with the real command under caps on memory and processor time."""

import gzip
import http.client
import json
import re
import zipfile
from contextlib import closing

import pika
import pytest
import requests

import archives
from brokers import activemq  # noqa: F401
from faults.other_workloads import written
from faults.workloads import consumes, provides, write_unit
from processes import EXAMPLES
from servers import wait_until

MIB = 2**20
# The cap on data counts the stacks of threads too, which are 8 MiB each and mostly untouched.
CAPS = {"RLIMIT_DATA": 1024 * MIB, "RLIMIT_CPU": 20}


def refusal(victim, *arguments, **faults):
    status = victim.run(*arguments, caps=CAPS, **faults)
    assert status in (1, 2) and "Traceback" not in victim.log, victim.log[-3000:]
    assert len(victim.log) < 10_000, "a refusal does not repeat the whole input"
    return victim.log


def nested(opening, closing, depth, middle=""):
    return opening * depth + middle + closing * depth


def selecting(selector):
    return consumes("A", written("queue", name="Q", selector=selector))


def routing(path):
    return provides("A", written("eip", pattern="router", test=path)) + consumes("Next", "")


DESCRIPTORS = {
    "size": (lambda: f"<!--{'x' * 4 * MIB}-->", "4 MiB"),
    "depth": (lambda: nested("<a>", "</a>", 100_000), "256"),
    "workers": (lambda: provides("A", "<file:folder>out</file:folder><s:workers>257</s:workers>"), "256"),
    "batch": (lambda: consumes("A", written("queue", name="Q", batch_size=1001)), "1,?000"),
    "selector's length": (lambda: selecting("a = 1 OR " * 10_000 + "b"), "65,536"),
    "selector's depth": (lambda: selecting(nested("(", ")", 30_000, "a")), "100"),
    "selector's pattern": (lambda: selecting(f"a LIKE '{'%a' * 501}'"), "1,000"),
    "path's length": (lambda: routing("/a" * 2049), "4,096"),
    "path's depth": (lambda: routing(nested("(", ")", 2000, "1")), "32"),
}


@pytest.mark.parametrize(("services", "says"), DESCRIPTORS.values(), ids=DESCRIPTORS)
def test_a_descriptor(services, says, victim):
    assert re.search(says, refusal(victim, "check", write_unit(victim.folder / "unit", services())))


def sparse(path):
    with path.open("wb") as file:
        file.truncate(4096 * MIB)


def many_files(path):
    archives.write(path, {"jbi.xml": archives.services("")} | {str(number): "" for number in range(20_000)})


def zeros(path, mebibytes=1025):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("jbi.xml", archives.services(""))
        with archive.open("zeros", "w") as entry:
            entry.writelines(bytes(MIB) for _ in range(mebibytes))


def many_files_in_units(path):
    files = archives.assembly("many", dict.fromkeys("ab", ("filetransfer", "")))
    unit = archives.zipped({"jbi.xml": archives.services("")} | {str(number): "" for number in range(10_001)})
    archives.write(path, files | {"a.zip": unit, "b.zip": unit})


@pytest.mark.parametrize(
    ("make", "says"), [(sparse, "256 MiB"), (many_files, "20,000"), (many_files_in_units, "20,000"), (zeros, "1 GiB")]
)
def test_an_archive(make, says, victim):
    make(victim.folder / "large.zip")
    assert says in refusal(victim, "check", "large.zip")


def test_the_content_of_a_message(victim):
    sparse(victim.folder / "large.xml")
    assert "32 MiB" in refusal(victim, "send", "{urn:example}A", "large.xml")
    assert "32 MiB" in refusal(victim, "queue", "put", "Q", "large.xml")


def stylesheet(body):
    namespaces = 'xmlns:xsl="http://www.w3.org/1999/XSL/Transform" xmlns:d="urn:sidings:decimal"'
    template = f'<xsl:template match="/"><r>{body}</r></xsl:template>'
    return f'<xsl:stylesheet version="1.0" {namespaces}>{template}</xsl:stylesheet>'


def python(body, **settings):
    return written("python", function="work:work", **settings), {"work.py": f"def work(exchange, step):\n    {body}\n"}


def xslt(body):
    return written("xslt", stylesheet="a.xsl"), {"a.xsl": stylesheet(body)}


def sql(statement, each=""):
    setup = written("sql", url="sqlite:///a.db", setup="CREATE TABLE IF NOT EXISTS t (a TEXT)")
    return f"{setup}<sql:statement {each}>{statement}</sql:statement>", {}


def engine(prefix, **settings):
    return written(prefix, **settings), {}


ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i, hex(zeroblob(5000)) AS z FROM n"
COPY = xslt('<xsl:copy-of select="."/>')
PARTS = "<a>" + "<b/>" * 100_001 + "</a>"
RULES = """<RouterConfig xmlns="http://www.eclipse.org/smila/queue">
    <Rule Name="all"><Condition/><Task><Send BrokerId="b" Queue="q"/></Task></Rule></RouterConfig>"""
MESSAGES = {
    "XML's depth": (COPY, lambda: nested("<a>", "</a>", 100_000), "256"),
    "XML's text": (COPY, lambda: f"<a>{'x' * 10_000_001}</a>", "10 MB"),
    "a DOCTYPE": (COPY, lambda: '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "DOCTYPE"),
    "JSON's depth": (
        engine("sequence", number_path="$Properties/n", group_path="$Body//x"),
        lambda: nested('{"a":', "}", 100_000, "1"),
        "deep",
    ),
    "a stylesheet's result": (
        xslt('<xsl:for-each select="/a/b"><xsl:copy-of select="/a/c"/></xsl:for-each>'),
        lambda: f"<a>{'<b/>' * 33}<c>{'x' * MIB}</c></a>",
        "33,554,432",
    ),
    "a decimal's digits": (xslt('<xsl:value-of select="d:add(/a, 1)"/>'), lambda: f"<a>{'9' * 10_001}</a>", "10,000"),
    "a splitter's parts": (engine("eip", pattern="splitter", test="/a/b"), lambda: PARTS, "100,000"),
    "the size of a split": (
        engine("eip", pattern="splitter", test="//a"),
        lambda: nested("<a>", "</a>", 250, "x" * 9 * MIB),
        "256 MiB",
    ),
    "a fan-out's parts": (engine("aggregate", name="n", split="/a/b", timeout=30), lambda: PARTS, "100,000"),
    "a group's name": (
        engine("sequence", number_path="$Properties/n", group_path="/a"),
        lambda: f"<a>{'x' * MIB}</a>",
        "200",
    ),
    "a statement's parts": (sql("INSERT INTO t VALUES (1)", 'for-each="/a/b"'), lambda: PARTS, "100,000"),
    "a query's result": (sql(ENDLESS), lambda: "<a/>", "32 MiB"),
    "a stored message": (python("return b'x' * 64 * 2**20"), lambda: "<a/>", "MiB"),
    "a key of the state": (python("step.state.put(('x' * 2001,), 1)", stateful="true"), lambda: "<a/>", "2,000"),
    "a record's depth": (
        (written("router", rules="rules.xml") + '<router:broker id="b"/>', {"rules.xml": RULES}),
        lambda: '{"_recordid": "a", "b": ' + nested("[", "]", 101) + "}",
        "100",
    ),
}


def output(name):
    return consumes(name, f"<s:output>{name}</s:output>")


def unit_with(folder, services, files):
    write_unit(folder, services)
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def held_reason(victim, services, files, content, **faults):
    unit = unit_with(victim.folder / "unit", services, files)
    (victim.folder / "message").write_text(content)
    assert victim.run("deploy", unit) == 0, victim.log
    assert victim.run("send", "A", "message", caps=CAPS) == 0, victim.log
    refusal(victim, "run", "--once", **faults)
    return only_reason(victim)


def only_reason(victim):
    victim.run("failed", "--json")
    [held] = json.loads(victim.log)
    assert "Traceback" not in held["reason"]
    return held["reason"]


@pytest.mark.parametrize(("unit", "content", "says"), MESSAGES.values(), ids=MESSAGES)
def test_a_message_is_held(unit, content, says, victim):
    settings, files = unit
    names = {"aggregate": ["out", "requests"], "router": []}.get(settings[1:].partition(":")[0], ["out"])
    outputs = "".join(map(output, names))
    assert says in held_reason(victim, provides("A", settings) + outputs, files, content())


def test_a_loop_ends(victim):
    loop = provides("A", written("eip", pattern="bridge")) + consumes("A", "")
    assert "100" in held_reason(victim, loop, {}, "<a/>")


@pytest.mark.parametrize(
    ("start", "says"),
    [
        (f"a,b\n1,{'x' * (MIB + 1)}\n", "field-limit"),
        ('a,b\n1,"', "limit"),
        ("a,b\n" + "1," * 3 * MIB, "row-limit"),
        ("", "line 1"),
    ],
    ids=["a field", "a quote that never closes", "a row", "no end of line"],
)
def test_a_csv_file(start, says, victim, sqlite):
    sqlite.run("CREATE TABLE t (a TEXT, b TEXT)")
    (victim.folder / "large.csv").write_text(start + "x" * 64 * MIB * (not start.endswith("\n")))
    assert says in refusal(victim, "load", "large.csv", "--database", sqlite.url, "--table", "t")


def test_a_file_that_is_too_large_to_be_content(victim):
    (victim.folder / "in").mkdir()
    with (victim.folder / "in/large").open("wb") as file:
        file.truncate(32 * MIB + 1)
    source = consumes("A", written("file", folder="in", transfer_mode="bytes", quiet_time=0))
    refusal(victim, "run", "--once", write_unit(victim.folder / "unit", source))
    assert victim.run("failed", "--json") == 0 and "33,554,432" in victim.log


def test_requests_over_http(victim):
    victim.start("run", EXAMPLES / "quote", caps=CAPS)
    wait_until(lambda: victim.is_ready)
    origin, xml = re.search(r"served at (\S+)/quote", victim.log)[1], {"Content-Type": "application/xml"}
    part = "--b\r\nContent-Type: text/xml\r\nContent-ID: <{}>\r\n\r\n<a/>\r\n"
    many_parts = "".join(map(part.format, range(1002))) + "--b--\r\n"
    for path in ("/quote", "/petals/services/Quote"):
        for body, headers, says in [
            (bytes(32 * MIB + 1), xml, "33,554,432"),
            (gzip.compress(bytes(64 * MIB), 1), xml | {"Content-Encoding": "gzip"}, "33,554,432"),
            (nested("<a>", "</a>", 100_000), xml, "256"),
            (many_parts, {"Content-Type": 'multipart/related; boundary=b; type="text/xml"'}, "1,000"),
            (b"", xml | {"Content-Length": str(2**30 + 1)}, "which is the limit"),
        ]:
            request = requests.Request("POST", origin + path, headers, data=body).prepare()
            request.headers.update(headers)
            with requests.Session() as session:
                response = session.send(request, timeout=60)
            assert response.status_code >= 400 and says in response.text, (path, says, response.text[:500])
    assert requests.post(f"{origin}/quote", "<order><quantity>1</quantity><price>2</price></order>").ok
    assert "Traceback" not in victim.log


@pytest.mark.parametrize("path", ["/quote", "/petals/services/Quote"])
def test_a_body_that_never_ends(path, victim):
    shortened = {"sidings_kit.http.serving._UPLOAD_SECONDS": 0.2}
    victim.start("run", EXAMPLES / "quote", caps=CAPS, constants=shortened)
    wait_until(lambda: victim.is_ready)
    address = re.search(r"served at http://(\S+)/quote", victim.log)[1]
    for kind, start in [("application/xml", b"<order>"), ("multipart/related; boundary=b", b"--b\r\n\r\n<order>")]:
        with closing(http.client.HTTPConnection(address, timeout=60)) as connection:
            connection.request("POST", path, start, {"Content-Type": kind, "Content-Length": "1000"})
            response = connection.getresponse()
            assert (response.status, b"did not arrive within 0.2 s" in response.read()) == (408, True)
    assert victim.is_alive and "Traceback" not in victim.log


LARGE = "'<a>' + 'x' * 7 * 2**20 + '</a>'"


@pytest.mark.parametrize(
    "settings",
    [
        written("eip", pattern="aggregator", correlation="name(/*)", test="false()"),
        '<collector:input name="in" quantity="9"/>',
    ],
    ids=["eip", "collector"],
)
def test_a_group_that_grows_too_large(settings, victim):
    gathering = write_unit(victim.folder / "gathering", provides("B", settings) + output("out"))
    assert victim.run("deploy", gathering) == 0, victim.log
    function, files = python(f"yield from [{LARGE}] * 5")
    assert "32 MiB" in held_reason(victim, provides("A", function) + consumes("B", ""), files, "<a/>")


def test_a_group_of_too_many_messages(victim):
    settings = written("eip", pattern="aggregator", correlation="name(/*)", test="false()")
    gathering = write_unit(victim.folder / "gathering", provides("B", settings) + output("out"))
    assert victim.run("deploy", gathering) == 0, victim.log
    # To fill a group to the real 100,000 is too slow for the suite.
    shortened = {"sidings_components.eip.aggregator.PART_LIMIT": 2000}
    function, files = python("yield from ['<a/>'] * 2001")
    services = provides("A", function) + consumes("B", "")
    assert "2,000 messages" in held_reason(victim, services, files, "<a/>", constants=shortened)


def test_an_aggregate_whose_replies_grow_too_large(victim):
    function, files = python(f"return {LARGE}")
    assert victim.run("deploy", unit_with(victim.folder / "replying", provides("requests", function), files)) == 0
    fan_out = provides("A", written("aggregate", name="n", split="/a/b", timeout=600)) + output("requests")
    ends = "".join(map(output, ["out", "timeout"]))
    (victim.folder / "incomplete").mkdir()
    incomplete = provides("timeout", written("file", folder=victim.folder / "incomplete"))
    assert victim.run("deploy", write_unit(victim.folder / "ends", incomplete)) == 0, victim.log
    assert "31 MiB" in held_reason(victim, fan_out + ends, {}, f"<a>{'<b/>' * 5}</a>")
    [aggregate] = (victim.folder / "incomplete").glob("[!.]*")
    assert b'reason="failed"' in aggregate.read_bytes()[:1000]


def test_replies_that_grow_too_large(victim):
    function, files = python(f"return {LARGE}")
    replying = unit_with(victim.folder / "replying", provides("B", function), files)
    splitter = provides("A", written("eip", pattern="splitter", test="/a/b")) + consumes("B", "")
    assert victim.run("deploy", replying, write_unit(victim.folder / "splitter", splitter)) == 0, victim.log
    (victim.folder / "message").write_text(f"<a>{'<b/>' * 1000}</a>")
    assert "32 MiB" in refusal(victim, "send", "A", "message", "--mep", "InOut")


def test_names_and_headers_for_a_broker(victim, rabbit):
    (victim.folder / "message").write_text("<a/>")
    put, queue = ["queue", "put", "--broker", rabbit.url], rabbit.queue()
    assert "255" in refusal(victim, *put, "q" * 256, "message")
    assert "255" in refusal(victim, *put, queue, "message", "--property", f"{'n' * 256}=1")
    assert "131,072" in refusal(victim, *put, queue, "message", "--property", f"n={'x' * 128 * 1024}")
    assert rabbit.take(queue) == []


def test_amqp_headers_that_arrive_nested_too_deep(victim, rabbit, monkeypatch):
    queue = rabbit.queue()
    # The sender's pika has the same limit.
    monkeypatch.setattr(pika.data, "_MAX_FIELD_NESTING_DEPTH", 200)
    rabbit.put(queue, b"<a/>", headers=json.loads(nested('{"a":', "}", 100, "1")))
    source = consumes("A", written("queue", name=queue, broker=rabbit.url))
    refusal(victim, "run", "--once", write_unit(victim.folder / "unit", source))
    assert "32 deep" in only_reason(victim)
    assert rabbit.take(queue) == []


def test_amqp_headers_that_would_leave_nested_too_deep(victim, rabbit):
    queue = rabbit.queue()
    sending = provides("B", written("queue", name=queue, broker=rabbit.url))
    assert victim.run("deploy", write_unit(victim.folder / "sending", sending)) == 0, victim.log
    headers = nested('{"a":', "}", 100, "1")
    function, files = python(f"return exchange.message.with_properties({headers})")
    assert "nested at most 32 deep" in held_reason(victim, provides("A", function) + consumes("B", ""), files, "<a/>")
    assert rabbit.take(queue) == []


@pytest.mark.xdist_group("activemq")
def test_headers_over_stomp(victim, activemq):  # noqa: F811
    (victim.folder / "message").write_text("<a/>")
    place = ["--broker", activemq.url, activemq.name()]
    put = ["queue", "put", *place, "message"]
    assert "10 KiB" in refusal(victim, *put, f"--property=n={'x' * (10 * 1024 - 1)}")
    assert "990" in refusal(victim, *put, *(f"--property=n{number}=1" for number in range(991)))
    assert victim.run(*put, f"--property=n={'x' * (10 * 1024 - 2)}") == 0, victim.log
    assert victim.run("queue", "get", *place, "--wait", "60", "--json") == 0, victim.log
    assert [len(each["properties"]["n"]) for each in json.loads(victim.log)] == [10 * 1024 - 2]
