import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from faults import growth
from faults.private_postgresql import PROGRAMS
from servers import ROOT, unavailable


@pytest.mark.timeout(420)
def test_a_short_soak_finds_no_fault():
    if not (PROGRAMS and Path("/usr/lib/rabbitmq").exists()):
        unavailable("Debian's packages postgresql and rabbitmq-server are not installed")
    command = [sys.executable, Path(__file__).with_name("soak.py"), "--kills=15", "--rounds=3", "--stretches=6"]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as soak:
        try:
            report = soak.stdout.read()
        except BaseException:
            # Not a kill, so that it stops its servers.
            soak.terminate()
            raise
    assert soak.returncode == 0, report
    assert int(re.search(r"^kills: (\d+)", report, re.MULTILINE)[1]) >= 15
    assert len(re.findall(r"[1-9][\d,]* results due; 0 lost, 0 doubled, 0 reordered", report)) == 16


def test_growth_is_noticed():
    assert growth.what_grew({"threads": 70, "open files": 90}, {"threads": 71, "open files": 190}) == ["open files"]
    assert growth.what_grew({"lasting rows": 80}, {"lasting rows": 60}, {"lasting rows": 85}) == []
