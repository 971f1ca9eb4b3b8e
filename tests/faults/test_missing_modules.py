"""What works on a Python that lacks the modules of Unix."""

import re
import subprocess
import sys

from processes import Site
from servers import ROOT

HIDING = "import sys; sys.modules.update(dict.fromkeys(['fcntl', 'resource', 'uvloop']))\n"
COMMAND = "from sidings.cli import main; main(prog_name='sidings')"
IMPORT_ALL = """
import importlib, pkgutil, sidings, sidings_components, sidings_kit
for package in (sidings, sidings_components, sidings_kit):
    for found in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
        if found.name.rpartition(".")[2] not in ("__main__", "env"):
            print(importlib.import_module(found.name).__name__)
"""


def python(folder, script, *arguments):
    command = [sys.executable, "-c", HIDING + script, *arguments]
    return subprocess.run(
        command, cwd=folder, env=Site(folder).environment, capture_output=True, text=True, timeout=100
    )


def test_every_module_imports(tmp_path):
    done = python(tmp_path, IMPORT_ALL)
    assert done.returncode == 0, done.stderr
    assert {"sidings.http.server", "sidings_components.filetransfer.reading"} < set(done.stdout.split())


def test_a_file_is_loaded(tmp_path, sqlite):
    (tmp_path / "stock.csv").write_text("sku,amount\na,1\nb,2\n")
    sqlite.run("CREATE TABLE stock (sku TEXT, amount INTEGER)")
    done = python(tmp_path, COMMAND, "load", "stock.csv", "--database", sqlite.url, "--table", "stock")
    assert done.returncode == 0, done.stderr
    assert sqlite.run("SELECT * FROM stock") == [("a", 1), ("b", 2)]


def test_a_node_says_why_it_cannot_run(tmp_path):
    done = python(tmp_path, COMMAND, "run", "--once")
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "this system has no flock. A node needs Linux." in done.stderr


def test_one_module_has_the_calls_of_linux():
    calls = re.compile(r"(import|from) (fcntl|resource|uvloop|ctypes)\b|\bO_(NO|DIRECT|TMPFILE|PATH)|\"/proc/")
    files = [file for part in ("container", "components") for file in (ROOT / part).rglob("*.py")]
    assert [file.name for file in files if calls.search(file.read_text())] == ["system.py"]
