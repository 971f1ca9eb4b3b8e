import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES

import pytest

import archives
from processes import EXAMPLES
from sidings.api import DescriptorError
from sidings.deployment.refusals import Refused


@pytest.fixture
def write(tmp_path):
    return lambda files: archives.write(tmp_path / "archive.zip", files)


def said(node, service):
    return node.call(service, "<hello/>").content.decode()


def test_a_third_party_archive_is_installed_used_upgraded_and_removed_in_a_running_node(site, write):
    node = site.start()
    site.run("install", write(archives.greeter("greeter", "version one")))
    site.run("deploy", write(archives.greeting("greeter", "Hello")))
    assert site.run("send", "Hello", "--mep", "InOut").stdout == "version one"
    site.run("install", write(archives.greeter("greeter", "version two")))
    assert site.run("send", "Hello", "--mep", "InOut").stdout == "version two"
    assert "used by uses-greeter" in site.run("uninstall", "greeter", status=1).stderr
    site.run("undeploy", "uses-greeter")
    site.run("uninstall", "greeter")
    assert "greeter" not in [each["name"] for each in site.json("components")]
    assert node.stop() == 0


def test_modules_of_one_name_do_not_clash_and_leave_with_their_component(any_node, write):
    before = set(sys.modules), list(sys.meta_path)
    for name in ("one", "two"):
        any_node.install(write(archives.greeter(name, f"I am {name}")))
        any_node.deploy(write(archives.greeting(name, name)))
    any_node.restart()
    assert [said(any_node, name) for name in ("one", "two")] == ["I am one", "I am two"]
    for name in ("one", "two"):
        any_node.ask("undeploy", name=f"uses-{name}")
        any_node.ask("uninstall", name=name)
    assert not [name for name in set(sys.modules) - before[0] if name.startswith(("_sidings", "words", "plugin"))]
    assert sys.meta_path == before[1]


def test_a_wheel_on_the_class_path_can_import_its_own_packages(node, write):
    wheel = {"words/__init__.py": "import words.deep\nfrom words.deep import TEXT", "words/deep.py": "TEXT = 'wheel'"}
    files = {"plugin.py": archives.GREETER, "lib/words-1-py3-none-any.whl": archives.zipped(wheel)}
    node.install(write(archives.component("greeter", files, class_path=(".", "lib/words-1-py3-none-any.whl"))))
    node.deploy(write(archives.greeting("greeter", "Hello")))
    assert said(node, "Hello") == "wheel"


def test_a_shared_library_is_needed_first_can_be_replaced_and_stays_while_used(node, write):
    component = archives.component("greeter", {"plugin.py": archives.GREETER}, libraries=["lexicon"])
    with pytest.raises(DescriptorError, match='needs the shared library "lexicon"'):
        node.install(write(component))
    node.install(write(archives.library("lexicon", {"words.py": "TEXT = 'old'"})))
    node.install(write(component))
    node.deploy(write(archives.greeting("greeter", "Hello")))
    node.install(write(archives.library("lexicon", {"words.py": "TEXT = 'new'"})))
    assert said(node, "Hello") == "new"
    with pytest.raises(Refused, match="used by greeter"):
        node.ask("uninstall", name="lexicon")


@pytest.mark.parametrize(
    ("plugin", "message"),
    [
        ("raise ValueError('no licence')", "cannot be loaded. ValueError: no licence"),
        ("import sys; sys.exit(1)", "cannot be loaded. SystemExit"),
        ("def broken(:", "cannot be loaded. SyntaxError"),
        ("x = 1", "no function that is marked with @hook"),
        (archives.GREETER.replace("sidings_provider", "sidings_providr"), "unknown hook 'sidings_providr'"),
        (archives.GREETER.replace("sidings_provider", "sidings_consumer"), "provides no services"),
        (archives.GREETER.replace("    def handle", "    def open(self): 1 / 0\n    def handle"), "ZeroDivisionError"),
    ],
)
def test_a_bad_upgrade_is_refused_and_changes_nothing(node, write, plugin, message):
    node.install(write(archives.greeter("greeter", "good")))
    node.deploy(write(archives.greeting("greeter", "Hello")))
    with pytest.raises((DescriptorError, Refused), match=message):
        node.install(write(archives.component("greeter", {"plugin.py": plugin, "words.py": "TEXT = 'bad'"})))
    assert said(node, "Hello") == "good"
    node.restart()
    assert said(node, "Hello") == "good"


def test_replacing_native_code_says_that_it_needs_a_restart(site, write):
    def native(text):
        return archives.greeter("greeter", text) | {f"speedups{EXTENSION_SUFFIXES[0]}": b""}

    node = site.start()
    site.run("install", write(native("one")))
    site.run("deploy", write(archives.greeting("greeter", "Hello")))
    assert "restart the node" in site.run("install", write(native("two"))).stderr
    assert site.run("send", "Hello", "--mep", "InOut").stdout == "one"
    node.stop()
    assert site.run("send", "Hello", "--mep", "InOut").stdout == "two"


def test_a_package_with_the_entry_point_works_alike(site, write):
    packages = site.folder / "packages"
    (packages / "greeter-1.0.dist-info").mkdir(parents=True)
    (packages / "greeter-1.0.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: greeter\nVersion: 1.0\n")
    (packages / "greeter-1.0.dist-info/entry_points.txt").write_text("[sidings]\ngreeter = plugin\n")
    (packages / "plugin").mkdir()
    (packages / "plugin/__init__.py").write_text(archives.GREETER)
    (packages / "plugin/jbi.xml").write_text(archives.greeter("greeter", "")["META-INF/jbi.xml"])
    (packages / "words.py").write_text("TEXT = 'from pip'")
    site.environment["PYTHONPATH"] = os.fspath(packages)
    site.run("deploy", write(archives.greeting("greeter", "Hello")))
    assert site.run("send", "Hello", "--mep", "InOut").stdout == "from pip"


def test_broken_packages_are_shown_as_failed_with_the_reason(site):
    packages = site.folder / "packages"
    archives.pip_install(packages, "crashing", "import not_there")
    archives.pip_install(packages, "nameless", "")
    (packages / "nameless/jbi.xml").unlink()
    site.environment["PYTHONPATH"] = os.fspath(packages)
    assert {each["name"] for each in site.json("components") if each["state"] == "Failed"} == {"crashing", "nameless"}
    crashing, nameless = site.json("status")["problems"]
    assert "No module named 'not_there'" in crashing
    assert "holds no jbi.xml" in nameless


def test_a_java_component_is_refused_in_one_line(node, write, shared):
    files = {"META-INF/jbi.xml": (shared / "jbi/corpus/flowable-component.xml").read_bytes(), "flowable.jar": b"PK"}
    with pytest.raises(DescriptorError) as refusal:
        node.install(write(files))
    assert str(refusal.value).endswith(
        'jbi.xml: "petals-se-flowable" is a Java component, and Sidings runs Python ones only.'
    )


def petals_component(settings):
    cdk = 'xmlns:cdk="http://petals.ow2.org/components/extensions/version-5"'
    return {
        "META-INF/jbi.xml": archives.JBI.format(
            f'<component type="binding-component" {cdk}><identification><name>petals-bc-filetransfer</name>'
            "</identification><component-class-name>org.ow2.petals.bc.filetransfer.FileTransferComponent"
            "</component-class-name><component-class-path><path-element>bc.jar</path-element></component-class-path>"
            f"{settings}</component>"
        ),
        "bc.jar": b"PK",
    }


@pytest.mark.parametrize(("value", "notices"), [("true", 1), ("false", 0)])
def test_a_unit_that_asks_to_download_imports_is_told_that_nothing_is(node, value, notices):
    said = node.deploy_services(
        '<provides interface-name="my:A" service-name="my:A" endpoint-name="main">'
        f"<s:wsdl-imports-download>{value}</s:wsdl-imports-download><python:function>a:a</python:function></provides>",
        files={"a.py": "def a(exchange, step): pass"},
    )
    assert ["downloads nothing" in each for each in said] == [True] * notices


def test_a_petals_archive_configures_our_component(node, write, tmp_path):
    (tmp_path / "in box").mkdir()
    (tmp_path / "site.properties").write_text(f"# The shop's folder\nDropInDirectory = {tmp_path}/in\\ box\n")
    settings = "<cdk:acceptor-pool-size>3</cdk:acceptor-pool-size>"
    settings += f"<cdk:properties-file>{(tmp_path / 'site.properties').as_uri()}</cdk:properties-file>"
    installed = node.install(write(petals_component(settings)))
    assert (installed["name"], "only tunes Java" in installed["notices"][0]["text"]) == ("filetransfer", True)
    node.deploy(EXAMPLES / "shop")
    (tmp_path / "in box/a.csv").write_text("a\n")
    node.clock.advance(10)
    assert node.ask("status")["waiting"] == 1
    with pytest.raises(DescriptorError, match='nothing that stands for "encrypt"'):
        node.install(write(petals_component("<my:encrypt>true</my:encrypt>")))
    with pytest.raises(DescriptorError, match=r'"propertie-file"\. Did you mean "properties-file"'):
        node.install(write(petals_component("<cdk:propertie-file>site.properties</cdk:propertie-file>")))
    with pytest.raises(DescriptorError, match='nothing that stands for "wsdl-imports-download"'):
        node.install(write(petals_component("<cdk:wsdl-imports-download>true</cdk:wsdl-imports-download>")))
