from datetime import timedelta
from pathlib import Path
from typing import Literal

import pytest

import archives
from sidings.api import Secret, Settings, UnitFile, child_elements, redact, setting
from sidings.descriptors.archives import Tree
from sidings.descriptors.jbi import read_descriptor
from sidings.descriptors.placeholders import Placeholders
from sidings.descriptors.settings_reader import SettingsReader


class Column(Settings):
    name: str
    kind: str = setting("Its type.", default="text", text=True)


class Job(Settings):
    java_tuning = ("pool-size",)

    table: str = setting("Where rows go.", aka=("into",))
    period: timedelta = setting("How often.", default="1s", unit="ms")
    mode: Literal["insert", "upsert"] = "insert"
    rows: int | None = None
    singleton: bool = False
    mark: str | None = setting("Between fields.", default=None, spaces=True)
    folder: Path | None = None
    script: UnitFile | None = None
    password: Secret | None = None
    column: tuple[Column, ...] = ()

    def __post_init__(self):
        if self.mode == "upsert" and not self.column:
            raise self.error("mode", "an upsert needs columns.")


def read(root, xml, **values):
    port = f'<consumes xmlns:j="urn:j" interface-name="my:I">\n{xml}</consumes>'.replace("<_", "<j:").replace(
        "</_", "</j:"
    )
    descriptor = read_descriptor(archives.services(port).encode(), "job.xml")
    reader = SettingsReader(Tree(root, "unit", descriptor), Placeholders(values), Path("/srv"))
    element = descriptor.consumes[0].element
    return reader.read(Job, element, child_elements(element)), [str(problem) for problem in reader.problems]


def test_values_are_read_by_type_as_people_write_them(tmp_path):
    job, problems = read(
        tmp_path,
        """<_into> ${Table:sales} <!-- was: orders --></_into><_period>${Period}</_period><_rows>${Rows:}</_rows>
        <_singleton>TRUE</_singleton><_folder>in</_folder><_password>open sesame</_password><_pool-size>9</_pool-size>
        <_column name="a"/><_column name="${Column}">date</_column><_column><_name>c</_name></_column>""",
        Period="250",
        Column="b",
    )
    assert (job.table, job.period, job.rows, job.singleton) == ("sales", timedelta(seconds=0.25), None, True)
    assert (job.folder, job.column) == (
        Path("/srv/in"),
        (Column(name="a"), Column(name="b", kind="date"), Column(name="c")),
    )
    assert problems == ['job.xml, line 3: notice: "pool-size" only tunes Java, and has no effect here.']
    assert "sesame" not in repr(job) + redact("refused: open sesame")


def test_every_problem_is_reported_with_its_line(tmp_path):
    lines = ["<_tabel>t</_tabel>", "<_rows>1_000</_rows>", "<_mode>merge</_mode>", "<_period>${Period}</_period>"]
    lines += [
        "<_script>../../etc/passwd</_script>",
        "<_singleton>1</_singleton><_singleton>0</_singleton>",
        "<_column/>",
    ]
    assert read(tmp_path, "\n".join(lines)) == (
        None,
        [
            'job.xml, line 2: unknown setting "tabel". Did you mean "table"?',
            'job.xml, line 3: "1_000" will not do for "rows". Write a whole number.',
            'job.xml, line 4: "merge" will not do for "mode". Write one of: insert, upsert.',
            "job.xml, line 5: ${Period} has no value. Give it one with --set Period=… or in the environment.",
            'job.xml, line 6: "../../etc/passwd" will not do for "script". There is no such file in the unit.',
            'job.xml, line 7: "singleton" is given twice.',
            'job.xml, line 8: the setting "name" is missing.',
            'job.xml, line 1: the setting "table" is missing. Where rows go.',
        ],
    )


def test_a_check_across_fields_points_at_the_field(tmp_path):
    assert read(tmp_path, "<_table>t</_table>\n<_mode>upsert</_mode>")[1] == [
        "job.xml, line 3: an upsert needs columns."
    ]


@pytest.mark.parametrize(
    ("text", "filled"),
    [
        ("${a.b-c}/x", "1/x"),
        ("${url:http://h:80/}", "http://h:80/"),
        (r"${x:a\:b}", "a:b"),
        ("${deep}", "${a.b-c}"),
        ("$a {b}", "$a {b}"),
    ],
)
def test_placeholders(text, filled):
    assert Placeholders({"a.b-c": "1", "deep": "${a.b-c}"}).fill(text) == filled


@pytest.mark.parametrize(
    "url", ["amqp://u:p4ss@h/v", "mysql://u:p4ss@:/x@h/d", "jdbc:postgresql://h/d?user=u&password=p4ss&ssl=1"]
)
def test_passwords_in_urls_are_masked(url):
    assert "p4ss" not in redact(f"cannot reach {url} now")


@pytest.mark.parametrize(
    ("xml", "mark", "kind"),
    [
        ('<_mark>\t</_mark><_column name="a">&#9;</_column>', "\t", "\t"),
        ('<_mark> </_mark><_column name="a"> </_column>', " ", "text"),
        ('<_mark>${Tab}</_mark><_column name="a" kind="${Tab}"/>', "\t", "\t"),
        ("<_mark>\n\t</_mark><_column>\t<_name>a</_name>\t</_column>", None, "text"),
    ],
)
def test_a_tab_is_a_value_and_so_are_spaces_where_they_mean_something(tmp_path, xml, mark, kind):
    job, problems = read(tmp_path, f"<_table>t</_table><_rows>\t</_rows><_folder> </_folder>{xml}", Tab="\t")
    assert (problems, job.mark, job.column[0].kind, job.rows, job.folder) == ([], mark, kind, None, None)
