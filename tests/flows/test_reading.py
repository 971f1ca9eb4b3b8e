"""How a file of flows is read, and what is said of one that is wrong."""

import io
import zipfile

import pytest

from flow_files import write_flows
from sidings.api import DescriptorError
from sidings.descriptors.archives import Archive, pack

ECHO = "def echo(exchange, step, value: str = 'unset'): return [value]"


def step(*lines):
    """The first of the lines is line 4."""
    return "a:\n  steps:\n" + "".join(f"    {line}\n" for line in lines)


@pytest.mark.parametrize(
    ("written", "value"),
    [
        *((each, each) for each in ("no", "00123", "null", "1.50", "1e3", "12:30", "~", "2026-01-02")),
        ('" | "', " | "),
        ('"\\t"', "\t"),
        ("!file value.sql", "SELECT 1"),
        ('"${Unset:default}"', "default"),
    ],
)
def test_a_scalar_stays_as_written(node, tmp_path, written, value):
    text = step(
        "- python:", "    function: echo:echo", "    parameter:", "      name: value", f"      value: {written}"
    )
    node.deploy(write_flows(tmp_path, text, echo_py=ECHO, value_sql="\ufeffSELECT 1\r\n"))
    assert node.call("a", "<a/>").json == [value]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_read(node, tmp_path, encoding):
    text = "---\r\ndescription: a\u00a0b\r\nflows:\r\n  a:\r\n    steps:\r\n    - jq:\r\n        program: '\"é\"'  \r\n"
    (tmp_path / "a.YML").write_bytes(text.encode(encoding))
    node.deploy(tmp_path / "a.YML")
    assert node.call("a", "{}").json == "é"


def test_aliases_and_merges_share_settings(node, tmp_path):
    text = step("- &first", "  jq: {program: . + 1}", "- {<<: *first, name: again}")
    node.deploy(write_flows(tmp_path, text))
    assert node.call("a", "1").json == 3


BOMB = [f"- &a{n} [{', '.join([f'*a{n - 1}' if n else 'x'] * 9)}]" for n in range(12)]
JQ = "- jq: {program: .}"


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        (step("- jq:", "    program: .", "    program: .a"), 6, '"program" is given twice: first in line 5.'),
        (step("- jq:", "    progam: ."), 5, 'flow a, step jq: unknown setting "progam". Did you mean "program"?'),
        (step("- jqq: {program: .}"), 4, 'flow a: the component "jqq" is not installed. Did you mean "jq"?'),
        (step("- spilt: $Body"), 4, 'Did you mean "split"?'),
        (step(JQ, "  wrokers: 2"), 5, '"wrokers" has no place beside "jq". Did you mean "workers"?'),
        (step(JQ, "  workers: many"), 5, '"many" will not do for "workers"'),
        (step("- jq:", "  program: ."), 5, 'If it is a setting of "jq", indent it further.'),
        (step(JQ, JQ), 5, 'line 4 has a step "jq" too.'),
        (step("- to: b", JQ), 4, "must be last"),
        (step(JQ, "- to: shop:Orders"), 5, 'will not do for "to"'),
        (step(JQ, "  pass-on: request"), 5, "needs a next step"),
        (step(JQ, "  operation: x"), 5, "the sender chooses"),
        (step("- sql: {url: 'sqlite:///a.db'}"), 4, 'Add a "statement".'),
        (step("- filetransfer:", "    filename: *.csv"), 5, 'Write "*.csv" in quotes.'),
        (step("- filetransfer:", "    filename: @home"), 5, "Put a text in quotes"),
        (step("- filetransfer:", "\tfolder: out"), 5, "Indent with spaces, not tabs."),
        (step("- filetransfer:", "    filename: {shop}"), 5, "put that in quotes"),
        (step("- filetransfer: {folder: ${Out}}"), 4, 'Write "${Out}" in quotes.'),
        (step("- filetransfer: {folder: out/${Shop}}"), 4, "quote any with a comma or a brace"),
        (step("- job:", "    column: {name: a, type: DECIMAL(10, 2)}"), 5, '"2)" stands between { } with no value'),
        (step("- job:", "    ignore: #4"), 5, '"ignore" has no value'),
        (step("- jq:", '    program: "\\x01"'), 5, "control character"),
        (step("- jq:", "    program: !file ../secret.txt"), 5, "there is no file"),
        (step("- jq:", "    program: !!python/name:os.system"), 5, 'the only tag is "!file"'),
        (step("- route:", "    - steps: {to: b}", "    - {when: $Body, steps: {to: c}}"), 5, 'needs a "when"'),
        (step("- timer: {interval: 1s}"), 4, "provides no services"),
        (step("- jq"), 4, "a step is the name of a component, a colon"),
        ("a:\n  form: {}", 3, 'Did you mean "from"?'),
        ("a:\n  from: {jq: {program: .}}\n  steps: {to: b}", 3, '"jq" is no source'),
        ("my flow: {steps: {to: b}}", 2, "will not do as a name"),
        ("a:\n\tsteps: []", 3, "not tabs"),
        pytest.param(step(*BOMB), 8, "with its aliases written out", id="aliases"),
        pytest.param(step("- " + "[" * 100 + "]" * 100), 4, "nested more than 64", id="depth"),
        pytest.param(step("- " + "x" * 2**20), None, "at most 1 MiB", id="size"),
        ("", 1, '"flows" must be a mapping'),
    ],
)
def test_a_mistake_is_told_with_its_line(node, tmp_path, text, line, said):
    (tmp_path / "secret.txt").write_text(".")
    path = write_flows(tmp_path / "source", text)
    with pytest.raises(DescriptorError) as refused:
        node.deploy(path)
    [problem] = refused.value.problems
    assert said in problem.text
    assert (problem.file, problem.line) == (str(path), line)


def test_a_misspelt_flow_gets_a_notice(node, tmp_path):
    notices = node.deploy(write_flows(tmp_path, step(JQ, "- to: pirces") + "prices: {steps: {jq: {program: .}}}"))
    assert 'Did you mean "prices"?' in notices[0]


def test_only_the_files_that_a_flow_needs_come_along(tmp_path):
    path = write_flows(
        tmp_path,
        step("- python: {function: 'main:run'}", "- x: {a: a.xsl, key: key.pem, url: live.db}"),
        main_py="import os, helper",
        helper_py="from prices import table",
        prices_py="",
        other_py="",
        a_xsl='<import href="b.xsl"/>',
        b_xsl="",
        key_pem="-----BEGIN " + "PRIVATE KEY-----\nMC4CAQAwBQYDK2Vw",
        live_db="SQLite format 3\0",
        sales_csv="",
        rates_txt="",
    )
    path.write_text(path.read_text() + "files: rates.txt\n")
    names = set(zipfile.ZipFile(io.BytesIO(pack(path).content)).namelist())
    assert names == {"META-INF/flows.yaml", "main.py", "helper.py", "prices.py", "a.xsl", "b.xsl", "rates.txt"}


def test_the_file_itself_can_be_uploaded_and_outlasts_a_restart(node, tmp_path):
    content = write_flows(tmp_path, step("- jq: {program: . + 1}")).read_bytes()
    assert node.ask("deploy", archives=[Archive(content, "shop.yaml", "shop")])["deployed"] == ["shop"]
    node.restart()
    assert node.call("a", "1").json == 2
