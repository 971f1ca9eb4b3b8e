"""distribution/sidings.toml keeps up with the node's settings."""

import os
import re
import tomllib
from dataclasses import fields, replace

import pytest

from servers import ROOT
from sidings.node.configuration import Configuration

SAMPLE = (ROOT / "distribution/sidings.toml").read_text()
SWITCHED_ON = re.sub(r"^#(?=\w)", "", SAMPLE, flags=re.M)


@pytest.fixture
def load(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("SIDINGS_")]:
        monkeypatch.delenv(name)

    def load(text):
        (tmp_path / "sidings.toml").write_text(text)
        return Configuration.load(tmp_path, {})

    return load


def test_it_names_every_setting():
    settings = {each.name.replace("_", "-") for each in fields(Configuration)} - {"home", "surroundings", "unreadable"}
    assert tomllib.loads(SWITCHED_ON).keys() == settings


@pytest.mark.parametrize("text", [SAMPLE, SWITCHED_ON], ids=["as it is", "with each # removed"])
def test_it_loads_and_gives_the_defaults(load, text):
    loaded = load(text)
    assert loaded == replace(Configuration(home=loaded.home), surroundings=loaded.surroundings)


def test_its_placeholders_are_those_of_the_examples(load):
    shown = load(re.sub(r"^# (?=\w+ = )", "", SAMPLE, flags=re.M)).placeholders
    units = [ROOT / "descriptors/shop/drop-in/jbi.xml", ROOT / "descriptors/central/job/jbi.xml"]
    used = {name for unit in units for name in re.findall(r"\$\{(\w+)", unit.read_text())}
    assert {"DropInDirectory", "DatabaseUrl"} <= shown.keys() <= used
