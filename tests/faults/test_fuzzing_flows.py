"""Damages the examples' flows at random. The result is a plan or a refusal, and never any other exception."""

import copy
import random
import re
import shutil

import pytest
import yaml

from faults.damage import ODD_VALUES, SEED, TIMES, damaged_bytes
from faults.test_fuzzing import outcome_of_check, settings_by_namespace
from processes import EXAMPLES

SHORT_STEPS = """
namespaces: {my: "urn:example"}
flows:
  lines:
    from: [{queue: {name: IN}, operation: add}]
    steps:
      - once: {correlation: $Body/id, expire-after: 7d}
      - split: $Body/lines
      - route:
          - {when: $Body/quantity > 100, steps: [{to: approvals}]}
          - steps: [{jq: {program: .price = 0}, workers: 2}]
      - copy: [{queue: {name: AUDIT}}]
      - collector: {input: {name: part, quantity: 3}, expiry: 10min}
        outputs: {expire: [{name: late, queue: {name: INCOMPLETE}}]}
      - {to: "my:Orders", endpoint: main, mep: InOnly}
  approvals:
    steps: [{queue: {name: APPROVALS}}]
"""
WORDS = "flows from steps name outputs out to route when copy split once mep operation pass-on files namespaces <<"
ODD_YAML = ["!file x", "!file ..", "!file ''", "!!int 1", "*a", "&a [*a]", "? [a]", "{}", "[]", "[[]]", "|", "---", "~"]
ODD_YAML += ['"\\0"', '"\\ud800"', '"\\x1b"', '"\\uffff"', "{<<: a}", "{<<: []}", '"{a"', '"{}"', '"{ }a"', "%TAG"]
VALUES = {"Url": "http://127.0.0.1/", "DatabaseUrl": "sqlite:///a.db", "SftpUrl": "sftp://a@127.0.0.1/in"}


def places_in(node):
    """Each key and value, as a list and a place in it."""
    if isinstance(node, yaml.MappingNode):
        node.value = [list(pair) for pair in node.value]
    lists = {yaml.MappingNode: node.value, yaml.SequenceNode: [node.value]}.get(type(node), [])
    for each in lists:
        for at, child in enumerate(each):
            yield each, at
            yield from places_in(child)


def text(value):
    return yaml.ScalarNode("tag:yaml.org,2002:str", value)


def damaged_yaml(content, chance, words):
    """Mostly still YAML, so that it reaches the readers behind the parser."""
    root = yaml.compose(content, yaml.BaseLoader)
    places = list(places_in(root))
    (holder, at), (other, other_at) = chance.choices(places, k=2)
    mapping = chance.choice([root, *(each[n] for each, n in places if isinstance(each[n], yaml.MappingNode))])
    match chance.randrange(10):
        case 0:
            return damaged_bytes(content, chance)
        case 1:
            mapping.value = mapping.value[1:] if chance.random() < 0.5 else mapping.value[:-1]
        case 2:
            holder[at] = copy.deepcopy(other[other_at])
        case 3:
            holder[at] = text(chance.choice(words))
        case 4 | 5:
            value = chance.choice([text(chance.choice(ODD_VALUES)), copy.deepcopy(other[other_at])])
            mapping.value.append([text(chance.choice(words)), value])
        case 6 | 7:
            holder[at] = text("HERE")
        case _:
            holder[at] = text(chance.choice(ODD_VALUES))
    return yaml.serialize(root, encoding="utf-8").replace(b"HERE", chance.choice(ODD_YAML).encode())


@pytest.mark.parametrize("example", ["short", *sorted(file.stem for file in EXAMPLES.glob("*/*.yaml"))])
def test_a_flow(example, node, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    chance, outcomes, file = random.Random(f"{SEED} {example}"), set(), tmp_path / f"{example}.yaml"
    if example == "short":
        file.write_text(SHORT_STEPS)
    else:
        [original] = EXAMPLES.glob(f"*/{file.name}")
        shutil.copytree(original.parent, tmp_path, dirs_exist_ok=True)
    good, words = file.read_bytes(), WORDS.split() * 3
    for namespace, names in sorted(settings_by_namespace().items()):
        component = namespace.rpartition(":")[2]
        words += [component, *names] if f"{component}:".encode() in good or component == "sidings" else [component]
    for name in re.findall(r"\$\{(\w+)\}", good.decode()):
        monkeypatch.setenv(name, VALUES.get(name) or VALUES.get(name[-3:], "127.0.0.1"))
    for _ in range(40 * TIMES):
        file.write_bytes(damaged_yaml(good, chance, words))
        outcomes.add(outcome_of_check(node, file, tmp_path))
    assert outcomes == {"taken", "refused"}
