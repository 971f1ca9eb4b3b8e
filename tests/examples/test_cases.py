import pytest

from processes import EXAMPLES
from sidings.testing.cases import run_cases

ASSEMBLIES = sorted(each.parent.name for each in EXAMPLES.glob("*/jbi.xml") if "<service-assembly" in each.read_text())
FLOWS = sorted(each.relative_to(EXAMPLES).as_posix() for each in EXAMPLES.glob("*/*.yaml"))


@pytest.mark.parametrize("example", [*ASSEMBLIES, *FLOWS])
def test_each_example_has_cases_and_passes_them(example):
    verdicts = list(run_cases(EXAMPLES / example))
    assert verdicts
    assert [each.failure for each in verdicts if each.failure] == []
