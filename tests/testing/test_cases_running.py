import select
import shutil
import socket
import textwrap

import pytest
from click.testing import CliRunner

import scripted
from processes import EXAMPLES
from sidings.api import DescriptorError
from sidings.cli import main
from sidings.descriptors.jbi import read_descriptor
from sidings.testing.cases import run_cases

SALE = """
attach sales.csv
    shop,order_id,sold_on,sku,product,quantity,unit_price,note
    lyon,1,2026-12-14,00123,Toaster,1,4.99,
send CommandsCollectorService operation=executeJobOnly
"""
NUMBER = "put SEQ.TASK1.IN1 shop=lyon\n  <doc><grp>a</grp></doc>\n"


@pytest.fixture
def example(tmp_path):
    """Copies an example, gives it these cases, and writes values in place of its placeholders."""

    def copy(name, cases, **values):
        folder = shutil.copytree(EXAMPLES / name, tmp_path / name)
        (folder / "cases.txt").write_text(textwrap.dedent(cases))
        for file in folder.rglob("jbi.xml"):
            for placeholder, value in values.items():
                for form in (f"${{{placeholder}}}", f"${{{placeholder}:}}"):
                    file.write_text(file.read_text().replace(form, str(value)))
        return folder

    return copy


def failures(assembly):
    return [each.failure for each in run_cases(assembly)]


def test_the_command_shows_the_difference_and_leaves_no_home(example, site):
    expecting = "expect queue SEQ.TASK1.OUT1\n  <doc><grp>a</grp><seq>{}</seq></doc>\n"
    example("sequence", f"{NUMBER}case Right\n{expecting.format(0)}case Wrong\n{expecting.format(1)}")
    site.environment |= {"BrokerUrl": "not even a URL", "SIDINGS_STORE": "nor this"}
    lines = [line.partition(" (")[0].strip() for line in site.run("test", "sequence", status=1).stdout.splitlines()]
    assert lines[:3] == ["ok    Right", "FAIL  Wrong", "sequence/cases.txt, line 7: expect queue SEQ.TASK1.OUT1"]
    assert lines[-4:] == ["-  <seq>1</seq>", "+  <seq>0</seq>", "</doc>", "1 of 2 cases failed."]
    assert not site.home.exists()


def test_an_archive_carries_its_cases(tmp_path):
    archive = str(tmp_path / "sequence.zip")
    CliRunner().invoke(main, ["package", str(EXAMPLES / "sequence"), "-o", archive])
    result = CliRunner().invoke(main, ["test", archive, "-k", "restart"])
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (0, "1 case passed.")
    assert CliRunner().invoke(main, ["test", archive, "-k", "no such words"]).exit_code == 2


@pytest.mark.parametrize(
    ("name", "steps", "told"),
    [
        ("sequence", f"{NUMBER}{NUMBER}expect queue SEQ.TASK1.OUT1", "at the end of the case\nNo step expects this"),
        ("sequence", f"{NUMBER}expect queue SEQ.TASK1.OUT1 shop=paris", 'header shop is "lyon", and not "paris"'),
        ("sequence", "put SEQ.TASK1.IN1\n <doc/>\nexpect queue SEQ.TASK1.OUT1", "Held at Sequence:main: The message"),
        ("sequence", "put SEQ.TASK1.IN1\n <doc/>\nexpect held other words", "No message is held with that"),
        ("sequence", "send Sequnce\nexpect nothing", 'Did you mean "Sequence"'),
        (
            "resequence",
            "put RESEQ.IN\n <doc><grp>a</grp><seq>1</seq></doc>\nexpect queue RESEQ.OUT",
            "waits for number 0",
        ),
        ("quote", "call Quote\n <other/>\nexpect reply", "Send an order"),
        ("shop", "set DropInDirectory=in\ndrop in/a.csv\n a\nexpect nothing", "Sent to CommandsCollectorService"),
        ("shop", "set DropInDirectory=in\ndrop in/a.txt\n a\nexpect file in/a.txt\n b", "-b\n+a"),
        ("central", f"set DatabaseUrl=sqlite:///a.db{SALE}expect rows SELECT sku FROM commands\n 123", "-123\n+00123"),
    ],
    ids=range(10),
)
def test_a_case_that_does_not_hold_fails_and_says_why(example, name, steps, told):
    [failure] = failures(example(name, f"case One\n{steps}"))
    assert told in failure


def test_a_placeholder_comes_from_the_case_and_never_from_the_environment(example, monkeypatch, tmp_path):
    monkeypatch.setenv("DropInDirectory", str(tmp_path))
    with pytest.raises(DescriptorError, match=r"Add to cases\.txt the line: set DropInDirectory="):
        failures(example("shop", "case One\nexpect nothing"))
    with pytest.raises(DescriptorError, match=r"Add to cases\.txt the line: set MailPassword=…"):
        failures(example("suppliers", "case One\nexpect nothing"))


def test_servers_that_a_descriptor_names_are_not_reached(example):
    with socket.create_server(("127.0.0.1", 0)) as server:
        place = f"127.0.0.1:{server.getsockname()[1]}"
        cases = """
            case One
            stand-in Backend
            restart
            put REQUEST.IN
                <r><a/></r>
            expect service Backend
                <a/>
            expect queue RESPONSE.OUT
        """
        assert failures(example("bulk-request", cases, BrokerUrl=f"amqp://{place}", BackendUrl=f"http://{place}")) == [
            ""
        ]
        cases = f"case One{SALE}expect rows SELECT count(*) FROM commands\n 1"
        assert failures(example("central", cases, DatabaseUrl=f"postgresql://{place}/shops")) == [""]
        cases = (EXAMPLES / "records-index" / "cases.txt").read_text()
        assert not any(failures(example("records-index", cases, BrokerUrl=f"stomp://{place}")))
        assert select.select([server], [], [], 0)[0] == []


def test_folders_that_a_descriptor_names_are_not_touched(example, tmp_path):
    (real := tmp_path / "real").mkdir()
    (real / "theirs.csv").write_text("a,b\n")
    cases = f"""
        case One
        drop {real}/ours.csv
        drop {"../" * 20}{real}/escaped.txt
        wait 1min
        expect service CommandsCollectorService
        expect attachment ours.csv
    """
    assert failures(example("shop", cases, DropInDirectory=real)) == [""]
    assert [each.name for each in real.iterdir()] == ["theirs.csv"]


@pytest.mark.parametrize("declaration", ["", "<s:confined/>"])
def test_an_installed_binding_runs_only_if_it_is_confined(request, monkeypatch, tmp_path, declaration):
    binding = scripted.JBI.replace("service-engine", "binding-component").replace("<s:", f"{declaration}<s:")
    monkeypatch.setattr(scripted, "DESCRIPTOR", read_descriptor(binding.encode(), "scripted/jbi.xml"))
    request.getfixturevalue("with_scripted")
    handled = []
    script = scripted.number_of({"handle": lambda exchange, step: handled.append(exchange)})
    (tmp_path / "out.yaml").write_text(f"flows: {{out: {{steps: [scripted: {{script: {script}}}]}}}}")
    (tmp_path / "cases.txt").write_text(f"case One\nsend out\nexpect {'nothing' if declaration else 'service out'}\n")
    assert failures(tmp_path / "out.yaml") == [""]
    assert len(handled) == bool(declaration)


def test_a_case_may_name_a_real_database_and_deploy_another_assembly(example, postgresql):
    example("central", "")
    cases = f"""
        deploy ../central
        set DropInDirectory=in
        set DatabaseUrl={postgresql.url}
        case One
        sql CREATE TABLE commands (shop TEXT, price NUMERIC(5, 2))
        drop in/a.csv
            shop,price
            lyon,6.9
        expect rows SELECT * FROM commands WHERE shop LIKE 'l%'
            lyon, 6.90
    """
    assert failures(example("shop", cases)) == [""]
    assert postgresql.count("commands") == 1
