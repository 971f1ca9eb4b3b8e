"""Damages good input at random. The result is a value or a refusal, and never any other exception."""

import random
import shutil
from datetime import UTC, datetime

import pytest
from lxml import etree

from components.job.conftest import _tables
from faults.damage import PYTHONS_WORDS, SEED, TIMES, damaged_bytes, damaged_xml
from processes import EXAMPLES
from sidings.api import DescriptorError, Rejected
from sidings.deployment.refusals import WrongUsage
from sidings.descriptors.archives import pack
from sidings.node.configuration import Configuration
from sidings_components.timer.cron import Cron, Zone


def settings_by_namespace():
    schemas = [etree.parse(file).getroot() for file in (EXAMPLES.parent / "docs/reference/xsd").glob("*.xsd")]
    return {each.get("targetNamespace"): each.xpath("//*[local-name() = 'element']/@name") for each in schemas}


def outcome_of_check(node, source, working_folder):
    """Asserts that each problem names the source, and is not in Python's words."""
    try:
        problems = node.node.assemblies.check([pack(source)], {}, working_folder)
    except DescriptorError as refusal:
        problems = refusal.problems
    assert all(source.stem in each.file and not PYTHONS_WORDS.search(each.text) for each in problems), problems
    return "taken" if all(each.notice for each in problems) else "refused"


@pytest.mark.parametrize("example", sorted({file.parent.name for file in EXAMPLES.glob("*/jbi.xml")} - {"component"}))
def test_descriptors_and_settings(example, node, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    chance, vocabulary, outcomes = random.Random(f"{SEED} {example}"), settings_by_namespace(), set()
    folder = shutil.copytree(EXAMPLES / example, tmp_path / example)
    files = sorted(file for file in folder.rglob("*") if file.suffix in (".xml", ".bpel", ".wsdl", ".xsl"))
    values = {"DropInDirectory": "in", "OrderDirectory": "in", "DatabaseUrl": "sqlite:///a.db", "BrokerUrl": ""}
    for name, value in (values | {"BackendUrl": "http://127.0.0.1/"}).items():
        monkeypatch.setenv(name, value)
    for _ in range(40 * TIMES):
        file = chance.choice(files)
        good = file.read_bytes()
        file.write_bytes(damaged_xml(good, chance, vocabulary))
        outcomes.add(outcome_of_check(node, folder, tmp_path))
        file.write_bytes(good)
    assert outcomes == {"taken", "refused"}


def test_the_settings_of_a_node(tmp_path):
    chance, refused = random.Random(SEED), 0
    good = b'node = "lyon"\nkeep-journal = "7d"\nleast-free-mb = 200\n[placeholders]\na.b = [1, true]\nc = "d"\n'
    for _ in range(tries := 500 * TIMES):
        (tmp_path / "sidings.toml").write_bytes(damaged_bytes(good, chance))
        try:
            Configuration.load(tmp_path, {})
        except WrongUsage as refusal:
            assert "sidings.toml" in str(refusal)
            refused += 1
    assert 0 < refused < tries


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_a_csv_file_is_loaded_or_refused_whole(encoding, tmp_path):
    chance, refused = random.Random(f"{SEED} {encoding}"), 0
    header = "shop,order_id,sold_on,sku,product,quantity,unit_price,note\r\n"
    for new_table in _tables("sqlite", tmp_path):
        table = new_table()
        for number in range(tries := 120 * TIMES):
            rows = [f'lyon,{number},2026-12-14,00123,"Crème, 27"" torch",{n},4.99,"two\nlines"\r\n' for n in range(4)]
            try:
                table.load(damaged_bytes("".join([header, *rows]).encode(encoding), chance))
            except Rejected as refusal:
                assert "shop.csv" in str(refusal)
                assert table.rows() == []
                refused += 1
            table.server.run(f"DELETE FROM {table.name}")
    assert 0 < refused < tries


def test_a_cron_expression_gives_later_ticks_or_is_refused():
    chance, ticks = random.Random(SEED), 0
    atoms = ["*", "?", "0", "1", "2", "5", "7", "29", "31", "59", "60", "1970", "2199", "L", "W", "LW", "MON", "FEB"]
    atoms += ["", "٣", "²", "9" * 30]
    good = ["30 2 * * *", "*/5 1-3 29 2 MON", "0 30 2 ? * 6#3", "0 0 12 L-3 * ?", "0 0/5 2 15W FEB ? 2030-2040"]
    for _ in range(2000 * TIMES):
        fields = chance.choice(good).split()
        for _ in range(chance.randint(1, 2)):
            term = chance.choice(atoms)
            for _ in range(chance.choice([0, 1, 1, 2])):
                term += chance.choice(["-", "/", ",", "#", ""]) + chance.choice(atoms)
            fields[chance.randrange(len(fields))] = term
        try:
            cron = Cron(" ".join(fields))
        except ValueError as refusal:
            assert not PYTHONS_WORDS.search(str(refusal))
            continue
        now = datetime(2026, chance.choice([3, 10]), chance.randint(24, 30), chance.randrange(3), tzinfo=UTC)
        if tick := cron.after(now, Zone(chance.choice(["UTC", "Europe/Paris", "Australia/Lord_Howe"]))):
            assert tick > now
            ticks += 1
    assert ticks > 100
