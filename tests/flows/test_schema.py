import re

import jsonschema
import pytest
import yaml

from processes import EXAMPLES
from servers import ROOT
from sidings.deployment.flow_schema import flow_schema
from sidings.plugins import pip_installed


@pytest.fixture(scope="module")
def validator():
    schema = flow_schema(pip_installed())
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def test_the_examples_and_the_manual_fit_the_schema(validator):
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/flows.md").read_text(), re.DOTALL)
    files = [each.read_text() for each in EXAMPLES.glob("*/*.yaml")]
    assert blocks and files
    for each in (yaml.load(text, yaml.BaseLoader) for text in (*blocks, *files)):
        steps = each if isinstance(each, list) else each.get("steps")
        validator.validate({"flows": {"a": {"steps": steps}}} if steps else each)


@pytest.mark.parametrize(
    "step", ["jq: {progam: .}", "jqq: {}", "{jq: {}, xslt: {stylesheet: a}}", "job: {mode: insret}", "timer: {}"]
)
def test_a_mistake_does_not(validator, step):
    assert not validator.is_valid(yaml.safe_load(f"flows: {{a: {{steps: [{step}]}}}}"))
