import os
import subprocess
import sys

from servers import ROOT


def test_every_benchmark_can_be_imported():
    """CI runs none of them, so a name that the source has lost would go unseen."""
    folder = ROOT / "tests/benchmarks"
    code = f"import {', '.join(each.stem for each in sorted(folder.glob('*.py')))}"
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    result = subprocess.run([sys.executable, "-c", code], cwd=folder, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
