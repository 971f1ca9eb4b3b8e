import re
from pathlib import Path

from sidings_kit.records import formats

MANUAL = Path(__file__).parents[3] / "docs/formats.md"


def test_the_format_in_the_manual_loads_and_rejects(sqlite_table, monkeypatch, tmp_path):
    exec(re.findall(r"(?s)```python\n(.*?)```", MANUAL.read_text())[0], plugin := {})
    known = formats.all_formats() + plugin["sidings_formats"]()
    monkeypatch.setattr(formats, "all_formats", lambda: known)
    target = sqlite_table("name TEXT, value INTEGER")
    outcome = target.load("a=1\nb=x\n", name="some.pairs", rejects=tmp_path / "r")
    assert (target.rows(), (tmp_path / "r").read_text()) == ([("a", 1)], "b=x\n")
    assert outcome.flaws[0].describe("f") == 'f, line 2, column value: "x" is not a number.'
