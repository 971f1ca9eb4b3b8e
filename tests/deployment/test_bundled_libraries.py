"""Units that hold libraries, as `pip install --target` leaves them."""

from importlib.machinery import EXTENSION_SUFFIXES

import pytest

from sidings.api import DescriptorError

LOOKS_ITSELF_UP = """
import importlib, sys
from importlib import metadata

def describe():
    __import__("library.first")
    return f"{metadata.version('library')} {sys.modules['library.first'].N} {importlib.import_module('library.last').N}"
"""


def deploy(node, name, files):
    provides = f'<provides interface-name="my:{name}" service-name="my:{name}" endpoint-name="main">'
    work = "import library\ndef run(exchange, step): return library.describe()"
    unit = f"{provides}<python:function>work:run</python:function></provides>"
    node.deploy_services(unit, files=files | {"work.py": work}, name=name)


def test_two_versions_of_a_library_that_looks_itself_up_by_name_each_find_their_own(node):
    for n in (1, 2):
        files = {
            f"library-{n}.0.dist-info/METADATA": f"Metadata-Version: 2.1\nName: library\nVersion: {n}.0\n",
            "library/__init__.py": LOOKS_ITSELF_UP,
            "library/first.py": f"N = {n}",
            "library/last.py": f"N = {n}",
        }
        deploy(node, f"V{n}", files)
    assert [node.call(name, "<a/>").content for name in ("V1", "V2")] == [b"1.0 1 1", b"2.0 2 2"]


def test_native_code_gives_way_to_its_python_version_or_is_refused_with_the_remedy(node):
    files = {"library/__init__.py": "from library.core import describe", f"library/core{EXTENSION_SUFFIXES[0]}": b""}
    with pytest.raises(DescriptorError, match=r'package "library" has native code .* install it with pip'):
        deploy(node, "Native", files)
    deploy(node, "Native", files | {"library/core.py": "def describe(): return 'slow'"})
    assert node.call("Native", "<a/>").content == b"slow"
