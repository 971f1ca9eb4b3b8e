import csv
import json
import subprocess
import sys
import venv
import zipfile

from click.testing import CliRunner

from processes import EXAMPLES
from sidings.cli import main


def sidings(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_inspect_agrees_with_the_index_of_real_descriptors(shared):
    with (shared / "jbi/corpus/index.tsv").open(encoding="utf-8") as index:
        rows = list(csv.DictReader(index, delimiter="\t", quoting=csv.QUOTE_NONE))
    assert len(rows) > 100
    for row in rows:
        file = shared / "jbi/corpus" / row["file"]
        result = sidings("inspect", file, "--json")
        if row["kind"] == "invalid":
            assert (result.exit_code, "must hold exactly one of" in result.stderr) == (2, True)
            continue
        found = json.loads(result.stdout)
        counts = {f"n_{name}": str(len(found[name])) for name in ("provides", "consumes", "units", "connections")}
        assert row | counts | {"kind": found["kind"], "name": found["name"]} == row
        assert sidings("inspect", file).exit_code == 0


def test_package_builds_a_standard_archive_that_deploys(node, tmp_path):
    sidings("new", "shop", tmp_path / "mine")
    for _ in ("the first", "and one that must not hold the first"):
        assert sidings("package", tmp_path / "mine", "-o", tmp_path / "mine/shop.zip").exit_code == 0
    with zipfile.ZipFile(tmp_path / "mine/shop.zip") as archive:
        [unit] = json.loads(sidings("inspect", tmp_path / "mine/shop.zip", "--json").stdout)["units"]
        assert {name for name in archive.namelist() if name.endswith(("zip", "jbi.xml"))} == {
            "META-INF/jbi.xml",
            unit["artifact"],
        }
        assert zipfile.ZipFile(archive.open(unit["artifact"])).namelist() == ["META-INF/jbi.xml"]
    node.deploy(tmp_path / "mine/shop.zip", DropInDirectory=tmp_path)
    assert node.ask("status")["assemblies"][0]["state"] == "Started"


def test_package_leaves_out_a_virtual_environment(tmp_path):
    sidings("new", "component", tmp_path / "stamp")
    venv.create(tmp_path / "stamp/env", symlinks=True)
    assert sidings("package", tmp_path / "stamp", "-o", tmp_path / "stamp.zip").exit_code == 0
    with zipfile.ZipFile(tmp_path / "stamp.zip") as archive:
        assert not [name for name in archive.namelist() if name.startswith("env")]


def test_new_overwrites_nothing_and_lists_the_examples(tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    assert sidings("new", "shop", tmp_path).exit_code == 2
    assert 'Did you mean "shop"? There are: ' in sidings("new", "shops", tmp_path / "new").stderr


def test_no_advice_puts_a_password_on_the_command_line(tmp_path):
    assert " --set MailUser=… --set-file MailPassword=FILE " in sidings("new", "suppliers", tmp_path / "new").stdout
    (tmp_path / "a.yaml").write_text("flows: {a: {steps: {http: {url: 'http://127.0.0.1/', token: '${ApiPassword}'}}}}")
    assert "--set-file ApiPassword=FILE" in sidings("--home", tmp_path / "home", "check", tmp_path / "a.yaml").output


def test_a_new_component_passes_its_own_test(tmp_path):
    sidings("new", "component", tmp_path / "Time_Stamp")
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"], cwd=tmp_path / "Time_Stamp", capture_output=True, text=True
    )
    assert "1 passed" in done.stdout
    assert json.loads(sidings("inspect", tmp_path / "Time_Stamp", "--json").stdout)["name"] == "time-stamp"
    assert "class TimeStampProvider" in (tmp_path / "Time_Stamp/sidings_time_stamp/__init__.py").read_text()


def test_a_new_component_may_not_take_a_name_that_is_in_use_or_will_not_import(tmp_path):
    for name, reason in {"sql": "is taken", "kit": "is taken", "2nd": "will not do", "café": "will not do"}.items():
        assert reason in sidings("new", "component", tmp_path / name).stderr
    assert list(tmp_path.iterdir()) == []


def test_a_new_component_has_a_schema_as_an_archive_and_as_a_wheel(site):
    sidings("new", "component", site.folder / "stamp")
    site.run("install", "stamp")
    from_archive = site.run("schema", "stamp").stdout
    assert 'targetNamespace="urn:example:stamp"' in from_archive

    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=site.folder / "stamp", check=True)
    [wheel] = site.folder.glob("stamp/dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site.folder / "packages")
    site.environment |= {"PYTHONPATH": str(site.folder / "packages"), "SIDINGS_HOME": "another"}
    assert site.run("schema", "stamp").stdout == from_archive


def test_check_names_file_and_line_and_makes_no_home(site):
    site.run("new", "central", "central")
    [unit] = (site.folder / "central").glob("*/jbi.xml")
    text = unit.read_text().replace(":table>", ":tabel>")
    unit.write_text(text)
    line = text[: text.index(":tabel>")].count("\n") + 1
    report = site.run("check", "central", status=2).stdout
    assert f'{unit.relative_to(site.folder)}, line {line}: unknown setting "tabel". Did you mean "table"?' in report
    assert "${DatabaseUrl} has no value" in report
    assert "nothing here provides" in site.run("check", EXAMPLES / "shop", "--set", "DropInDirectory=in").stdout
    assert not site.home.exists()


def test_every_command_has_help_and_completes(monkeypatch):
    names = main.list_commands(None)
    assert {"run", "load", "queue", "test"} < set(names)
    for name in names:
        assert f"\n  {name} " in sidings("--help").stdout
        assert "--home DIR" in sidings(name, "--help").stdout
    assert "_SIDINGS_COMPLETE" in sidings("completion", "bash").stdout
    typed = {"_SIDINGS_COMPLETE": "bash_complete", "COMP_WORDS": "sidings rol", "COMP_CWORD": "1"}
    assert CliRunner().invoke(main, prog_name="sidings", env=typed).stdout == "plain,rollback\n"
