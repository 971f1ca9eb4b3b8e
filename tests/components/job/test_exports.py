"""Files in the layouts of real exports: each loads rightly, or is refused with a remedy that works."""

import json
import shutil
from decimal import Decimal, InvalidOperation
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

import pytest
from click.testing import CliRunner

import servers
from sidings_components.job.commands import load

CASES = sorted((Path(__file__).parent / "exports").iterdir())
each_case = pytest.mark.parametrize("folder", CASES, ids=lambda each: each.name)


def described(folder):
    return json.loads((folder / "case.json").read_text()), next(folder.glob("input.*"))


def agrees(stored, expected):
    if stored is None or expected is None or isinstance(stored, str):
        return stored == expected
    try:
        return Decimal(str(int(stored) if isinstance(stored, bool) else stored)) == Decimal(
            {"false": 0}.get(expected, expected)
        )
    except InvalidOperation:
        return str(stored) == expected


def assert_rows(database, expected):
    stored = database.run("SELECT * FROM t")
    assert len(stored) == len(expected)
    assert all(agrees(*pair) for rows in zip(stored, expected, strict=True) for pair in zip(*rows, strict=True)), stored


def run_case(database, folder):
    case, file = described(folder)
    database.run(case["table"].replace("TIMESTAMP", "DATETIME") if database.kind == "mariadb" else case["table"])

    def run(*options):
        arguments = [str(file), "--database", database.url, "--table", "t", "--json", *case["always"], *options]
        return json.loads(CliRunner().invoke(load, arguments).stdout)

    plain = run("--dry-run")
    assert plain["outcome"] == ("refused" if case["without"] == "refused" else "loaded")
    if case["remedy"] is None:
        assert plain["faults"][0]["line"]
        return
    if case["without"] == "refused":
        named = {f"--{setting}" for fault in plain["faults"] for setting in fault["settings"]}
        assert named >= set(case["remedy"][::2])
        assert all(setting in fault["cause"] for fault in plain["faults"] for setting in fault["settings"])
    cured = run(*case["remedy"])
    assert_rows(database, case["rows"])
    breaks = sum(cell.count("\n") for row in case["rows"] for cell in row if cell)
    assert cured["lines"] == len(file.read_bytes().splitlines()) - breaks


@each_case
def test_an_export_loads_by_the_command(database, folder):
    run_case(database, folder)


@each_case
def test_an_export_loads_the_same_when_it_is_large(sqlite, folder, small_blocks):
    run_case(sqlite, folder)


def as_settings(options):
    words = iter(options)
    for option in words:
        name = option.removeprefix("--")
        if name == "no-header":
            yield "<job:header>false</job:header>"
        elif parts := {"rename": ("from", "to"), "empty": ("column", "value")}.get(name):
            pairs = zip(parts, next(words).split("="), strict=True)
            yield f"<job:{name} {' '.join(f'{part}={quoteattr(value)}' for part, value in pairs)}/>"
        else:
            yield f"<job:{name}>{escape(next(words))}</job:{name}>"


@each_case
def test_an_export_loads_from_a_watched_folder(node, sqlite, folder, tmp_path):
    case, file = described(folder)
    sqlite.run(case["table"])
    (inbox := tmp_path / "inbox").mkdir()
    names = 'interface-name="my:Load" service-name="my:Load"'

    def deploy(options):
        settings = f"<job:database>{sqlite.url}</job:database><job:table>t</job:table>{''.join(as_settings(options))}"
        node.deploy_services(f'<provides {names} endpoint-name="main">{settings}</provides>', name="job")

    deploy(case["always"])
    node.deploy_services(f"<consumes {names}><filetransfer:folder>{inbox}</filetransfer:folder></consumes>")
    shutil.copy(file, inbox)
    node.clock.advance(3)
    servers.wait_until(lambda: node.clock.advance(3) or not list(inbox.iterdir()))
    assert len(node.held()) == (case["without"] == "refused")
    if node.held() and case["remedy"]:
        deploy(case["always"] + case["remedy"])
        node.ask("retry", all=True)
        assert node.held() == []
    if case["without"] != "as written":
        assert_rows(sqlite, [] if case["remedy"] is None else case["rows"])
