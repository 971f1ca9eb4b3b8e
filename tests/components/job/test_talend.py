"""A Talend export, stood in for by a small Java class that takes the same command line."""

import shutil
import subprocess
import zipfile

import pytest

import servers
from sidings.api import DescriptorError, Message, Rejected
from sidings_components.job.talend import TalendExport

SOURCE = """package shop;
import java.nio.file.*;
import java.util.*;

public class Load {
    public class ContextProperties extends Properties {
        private static final long serialVersionUID = 1L;
        public String runs, greeting, inLocation, report, stderr;
        public double rate = 2.5;
    }

    static String replaceEscapeChars(String value) {
        return value.translateEscapes();
    }

    public static void main(String[] words) throws Exception {
        Map<String, String> context = new HashMap<>();
        for (int i = 1; i < words.length; i++)
            if (words[i - 1].equals("--context_param"))
                context.put(words[i].split("=")[0], replaceEscapeChars(words[i].split("=", 2)[1]));
        System.out.println("Read 3 rows");
        System.err.print(context.getOrDefault("stderr", ""));
        Path runs = Paths.get(context.get("runs"));
        Files.write(runs, List.of(words[0]), StandardOpenOption.CREATE, StandardOpenOption.APPEND);
        String input = Files.readString(Paths.get(context.get("inLocation")));
        if (input.equals("hang")) Thread.sleep(60000);
        if (input.equals("fail")) throw new IllegalStateException("no such shop");
        Files.writeString(Paths.get(context.get("report")), context.get("greeting") + input);
    }
}"""
UNIT = """<jbi version="1.0" xmlns="http://java.sun.com/xml/ns/jbi" xmlns:my="urn:example"
    xmlns:s="urn:sidings" xmlns:t="http://petals.ow2.org/components/talend/version-1">
  <services binding-component="false"><provides interface-name="my:Load" service-name="my:Load" endpoint-name="main">
    <t:name>Load</t:name><t:class-name>shop.Load</t:class-name><t:context>Production</t:context>
    <t:singleton>true</t:singleton><t:validate-exchange-by-wsdl>false</t:validate-exchange-by-wsdl>
    <t:output-attachment>report</t:output-attachment><t:run-limit>${Limit:60}</t:run-limit>
  </provides></services></jbi>"""
NOT_VALIDATED = "<t:validate-exchange-by-wsdl>false</t:validate-exchange-by-wsdl>"
VALIDATED = NOT_VALIDATED.replace("false", "true")
DESCRIBED = "<s:wsdl>load.wsdl</s:wsdl><s:validate-wsdl>false</s:validate-wsdl>"
WSDL = """<w:definitions xmlns:w="http://schemas.xmlsoap.org/wsdl/" xmlns:x="http://www.w3.org/2001/XMLSchema"
    xmlns:t="http://petals.ow2.org/talend/" targetNamespace="http://petals.ow2.org/talend/">
  <w:types><x:schema targetNamespace="urn:rows"><x:complexType name="row"/></x:schema>
  <x:schema targetNamespace="http://petals.ow2.org/talend/" elementFormDefault="qualified" xmlns:r="urn:rows">
    <x:import namespace="urn:rows"/>
    <x:element name="executeJobResponse" type="r:row"/>
    <x:element name="executeJob"><x:complexType><x:sequence>
      <x:element name="contexts"><x:complexType><x:sequence>
        <x:element name="runs" type="x:string"/><x:element name="rate" type="x:double" minOccurs="0"/>
      </x:sequence></x:complexType></x:element>
      <x:element name="in-attachments"><x:complexType><x:sequence>
        <x:element name="inLocation"><x:complexType><x:sequence>
          <x:element name="fileContent" type="x:base64Binary"/>
        </x:sequence></x:complexType></x:element>
      </x:sequence></x:complexType></x:element>
    </x:sequence></x:complexType></x:element>
  </x:schema></w:types>
  <w:message name="in"><w:part name="p" element="t:executeJob"/></w:message>
  <w:portType name="Load"><w:operation name="executeJob"><w:input message="t:in"/></w:operation></w:portType>
</w:definitions>"""


@pytest.fixture(scope="module")
def unit(tmp_path_factory):
    if not shutil.which("javac"):
        servers.unavailable("javac is not installed")
    build, folder = tmp_path_factory.mktemp("build"), tmp_path_factory.mktemp("talend")
    (build / "Load.java").write_text(SOURCE)
    subprocess.run(["javac", "-d", build, build / "Load.java"], check=True)
    with zipfile.ZipFile(folder / "load_0_1.jar", "w") as jar:
        for each in build.glob("shop/*.class"):
            jar.write(each, f"shop/{each.name}")
    (folder / "jbi.xml").write_text(UNIT)
    return folder


@pytest.fixture
def runs(tmp_path):
    return tmp_path / "runs.txt"


@pytest.fixture
def changed(unit, tmp_path):
    """Makes a copy of the unit with more settings and files."""

    def copy(settings="", files=None):
        folder = shutil.copytree(unit, tmp_path / "changed")
        descriptor = UNIT.replace(NOT_VALIDATED, settings)
        for name, content in {"jbi.xml": descriptor, "load.wsdl": WSDL, **(files or {})}.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(content)
        return folder

    return copy


def request(node, runs, content, more="", contexts="<greeting>a=b; $HOME </greeting>", file="inLocation"):
    xml = f"""<executeJob xmlns="http://petals.ow2.org/talend/" xmlns:xop="http://www.w3.org/2004/08/xop/include"
        xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance">
        <contexts><runs>{runs}</runs>{contexts}</contexts>
        <in-attachments>
          <{file}><fileContent><xop:Include href="cid:in.csv"/></fileContent></{file}>
        </in-attachments>
        {more}</executeJob>"""
    return Message(xml.encode(), attachments=(node.attach("other.csv", b"other"), node.attach("in.csv", content)))


def test_an_export_gets_its_context_and_files_and_gives_its_own(node, unit, runs):
    node.deploy(unit)
    reply = node.call("Load", request(node, runs, b"rows"), operation="executeJob")
    assert runs.read_text() == "--context=Production\n"
    assert [each.open().read() for each in reply.attachments] == [b"a=b; $HOME rows"]
    assert reply.xml.find(".//{*}outAttachment/{*}report/{*}fileContent/{*}Include").get("href") == "cid:report"


def test_a_run_that_fails_is_repeated_only_by_id(node, unit, runs):
    node.deploy(unit)
    node.send("Load", request(node, runs, b"fail"), operation="executeJobOnly")
    node.drain()
    node.ask("retry", all=True)
    node.clock.advance(600)
    (held,) = node.held()
    assert "failed with exit status 1" in held["reason"]
    assert "no such shop" in held["reason"]
    assert len(runs.read_text().split()) == 1
    node.ask("retry", ids=[held["id"]])
    node.drain()
    assert len(runs.read_text().split()) == 2


def test_a_run_that_was_cut_off_is_held_each_time(node, unit, runs, monkeypatch):
    def lose_the_outcome(*arguments, real=TalendExport._execute):
        real(*arguments)
        raise OSError("lost")

    monkeypatch.setattr(TalendExport, "_execute", lose_the_outcome)
    node.deploy(unit)
    node.send("Load", request(node, runs, b"rows"), operation="executeJobOnly")
    for count in (1, 2):
        node.drain()
        node.restart()
        node.clock.advance(600)
        (held,) = node.held()
        assert ("was cut off" in held["reason"], len(runs.read_text().split())) == (True, count)
        if count == 1:
            node.ask("retry", ids=[held["id"]])


def test_a_run_past_its_limit_is_ended(node, unit, runs):
    node.deploy(unit, Limit="0.3")
    with pytest.raises(Rejected, match=r"ended after its run-limit of 0\.3 s"):
        node.call("Load", request(node, runs, b"hang"), operation="executeJob")


@pytest.mark.parametrize("more", ["<in-data-bean/>", "<talend-option>--stat_port=1</talend-option>"])
def test_what_a_process_cannot_honour_is_refused_before_it_starts(node, unit, runs, more):
    node.deploy(unit)
    with pytest.raises(Rejected, match=r"cannot take|not allowed"):
        node.call("Load", request(node, runs, b"rows", more), operation="executeJob")
    assert not runs.exists()


def test_a_unit_without_its_jar_is_refused(node, tmp_path):
    (tmp_path / "unit").mkdir()
    (tmp_path / "unit" / "jbi.xml").write_text(UNIT)
    with pytest.raises(DescriptorError, match="holds no jar"):
        node.deploy(tmp_path / "unit")


@pytest.mark.parametrize(
    ("wrong", "text"),
    [
        ({"file": "fileLocation"}, 'no variable "fileLocation".*inLocation'),
        ({"contexts": "<Greeting/>"}, 'no variable "Greeting".*greeting'),
        ({"contexts": "<serialVersionUID/>"}, "no variable"),
        ({"contexts": "<runs/>"}, "runs twice"),
        ({"more": "<context><greeting/></context>"}, "<context>"),
    ],
)
def test_a_request_that_the_export_would_not_hear_is_refused(node, unit, runs, wrong, text):
    node.deploy(unit)
    with pytest.raises(Rejected, match=text):
        node.call("Load", request(node, runs, b"rows", **wrong))
    assert not runs.exists()


def test_a_file_that_is_given_to_no_variable_is_refused(node, unit):
    node.deploy(unit)
    with pytest.raises(Rejected, match=r"gives in\.csv to no variable"):
        node.call("Load", Message(attachments=(node.attach("in.csv", b"rows"),)))


def test_a_context_file_can_declare_a_variable(node, changed, runs):
    node.deploy(changed(files={"shop/contexts/Default.properties": "#none\nforChild=1\n"}))
    node.call("Load", request(node, runs, b"rows", contexts="<forChild>2</forChild>"))
    assert runs.exists()


def test_an_output_that_the_export_lacks_refuses_the_unit(node, changed):
    with pytest.raises(DescriptorError, match='no variable "file"'):
        node.deploy(changed("<t:output-attachment>file_file</t:output-attachment>"))


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ('<greeting xsi:nil="true"/>', b"null"),
        ("<greeting/>", b""),
        ("<greeting>a<!-- b -->c</greeting>", b"ac"),
        (r"<greeting>C:\new\\table</greeting>", rb"C:\new\\table"),
    ],
)
def test_a_value_arrives_as_written_and_a_nil_one_is_not_passed(node, unit, runs, written, value):
    node.deploy(unit)
    no_file = '<in-attachments><rate xsi:nil="1"/></in-attachments>'
    reply = node.call("Load", request(node, runs, b"", no_file, contexts=written))
    assert reply.attachments[0].open().read() == value


NOTICES = """Picked up JAVA_TOOL_OPTIONS: -Xmx1g
OpenJDK 64-Bit Server VM warning: Options -Xverify:none and -noverify were deprecated
WARNING: An illegal reflective access operation has occurred
log4j:WARN No appenders could be found for logger (shop.Load).
SLF4J: Defaulting to no-operation (NOP) logger implementation
ERROR StatusLogger No log4j2 configuration file found.
[INFO ] 12:00:01 shop.Load- Start

Could not find the context Production
"""


@pytest.mark.parametrize("error", ["in.csv (No such file or directory)", "[ERROR] 12:00:02 shop.Load- INFO is no date"])
def test_a_run_that_complains_and_exits_with_0_is_held_with_its_output(node, unit, runs, error):
    node.deploy(unit)
    stderr = f"<stderr>{NOTICES}{error}\n{'at shop.Load.main ' * 900}</stderr>"
    node.send("Load", request(node, runs, b"rows", contexts=stderr))
    node.drain()
    node.ask("retry", all=True)
    (held,) = node.held()
    assert all(each in held["reason"] for each in ("wrote to standard error", error, "Read 3 rows", "allow-stderr"))
    assert len(runs.read_text().split()) == 1


def test_notices_and_allowed_lines_hold_nothing_and_are_kept(node, changed, runs):
    node.deploy(changed(r"<t:allow-stderr>^Skipped \d+</t:allow-stderr>"))
    sent = node.send("Load", request(node, runs, b"rows", contexts=f"<stderr>{NOTICES}Skipped 2 lines</stderr>"))
    assert node.held() == []
    summary = node.ask("trace", name=sent)[0]["steps"][-1]["summary"]
    assert all(each in summary for each in ("ran to its end", "Read 3 rows", "Skipped 2 lines"))


def test_the_wsdl_is_honoured_when_the_unit_asks(node, changed, runs):
    assert node.deploy(changed(DESCRIBED + VALIDATED)) == []
    for contexts, text in ("<greeting/>", "greeting.*not expected"), ("<rate>high</rate>", "high"):
        with pytest.raises(Rejected, match=f"does not fit the WSDL.*{text}"):
            node.call("Load", request(node, runs, b"rows", contexts=contexts))
    with pytest.raises(Rejected, match="WSDL has no operation"):
        node.call("Load", request(node, runs, b"rows", contexts=""), operation="executeJobOnly")
    for content in "", "<executeJob/>":
        with pytest.raises(Rejected, match="WSDL"):
            node.call("Load", content)
    assert not runs.exists()
    reply = node.call("Load", request(node, runs, b"rows", contexts="<rate>1.5</rate>"))
    assert reply.attachments[0].open().read() == b"nullrows"


@pytest.mark.parametrize(
    ("settings", "text"),
    [(VALIDATED, "names no wsdl"), ("<t:allow-stderr>(</t:allow-stderr>", "not a regular expression")],
)
def test_settings_that_cannot_be_honoured_refuse_the_unit(node, changed, settings, text):
    with pytest.raises(DescriptorError, match=text):
        node.deploy(changed(settings))


def test_a_declared_job_refuses_the_settings_of_an_export(node):
    with pytest.raises(DescriptorError, match="only for a Talend export"):
        node.deploy_services(
            '<provides interface-name="my:Load" service-name="my:Load" endpoint-name="main">'
            f"<job:database>sqlite://</job:database><job:table>t</job:table>{VALIDATED.replace('t:', 'job:')}"
            "</provides>"
        )


def test_an_installed_archive_can_ask_for_the_wsdl_to_be_honoured(node, changed, runs, tmp_path):
    (tmp_path / "engine").mkdir()
    (tmp_path / "engine" / "jbi.xml").write_text(
        f"""<jbi version="1.0" xmlns="http://java.sun.com/xml/ns/jbi"><component type="service-engine"
          xmlns:t="http://petals.ow2.org/components/talend/version-1">
        <identification><name>petals-se-talend</name><description/></identification>
        <component-class-name>org.ow2.petals.se.talend.TalendSe</component-class-name>{VALIDATED}</component></jbi>"""
    )
    node.install(tmp_path / "engine")
    node.deploy(changed(DESCRIBED))
    with pytest.raises(Rejected, match="does not fit the WSDL"):
        node.call("Load", request(node, runs, b"rows"))


SHOP = """<jbi version="1.0" xmlns="http://java.sun.com/xml/ns/jbi" xmlns:my="urn:example"
  xmlns:f="urn:sidings:filetransfer"><services><consumes interface-name="my:Load" service-name="my:Load">
  <f:folder>.</f:folder><f:base-message><![CDATA[<executeJob><in-attachments>
  <{0}><fileContent>$attachment</fileContent></{0}></in-attachments></executeJob>]]></f:base-message>
</consumes></services></jbi>"""
ENTRY = """<service-unit><identification><name>{0}</name><description/></identification>
  <target><artifacts-zip>{0}.zip</artifacts-zip><component-name>{0}</component-name></target></service-unit>"""


@pytest.mark.parametrize("variable", ["inLocation", "fileLocation"])
def test_check_compares_a_folders_request_with_the_export(site, unit, variable):
    folder = site.folder / "assembly"
    shutil.copytree(unit, folder / "job")
    (folder / "filetransfer").mkdir()
    (folder / "filetransfer" / "jbi.xml").write_text(SHOP.format(variable))
    (folder / "jbi.xml").write_text(
        '<jbi version="1.0" xmlns="http://java.sun.com/xml/ns/jbi"><service-assembly><identification><name>a</name>'
        f"<description/></identification>{ENTRY.format('job')}{ENTRY.format('filetransfer')}</service-assembly></jbi>"
    )
    done = site.run("check", folder, status=None)
    is_wrong = variable == "fileLocation"
    assert (bool(done.returncode), "has no variable" in done.stdout + done.stderr) == (is_wrong, is_wrong), done
