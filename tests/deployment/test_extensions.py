import subprocess
import sys

import pytest

import archives
from sidings.api import DescriptorError, extensions
from sidings.deployment.refusals import Refused

ANNOUNCED = "<s:extends>sidings_formats</s:extends>"


def plugin(value):
    return f"from sidings.api import hook\n@hook\ndef sidings_formats():\n    return [{value!r}]\n"


def extender(folder, code, extra=ANNOUNCED):
    return archives.write(folder / "extender.zip", archives.component("extender", {"plugin.py": code}, extra=extra))


def texts():
    return [each for each in extensions("sidings_formats") if isinstance(each, str)]


def test_an_archive_extends_for_as_long_as_it_is_installed(node, tmp_path):
    node.install(extender(tmp_path, plugin("one")))
    assert texts() == ["one"]
    node.install(extender(tmp_path, plugin("two")))
    node.restart()
    assert texts() == ["two"]
    node.ask("uninstall", name="extender")
    assert texts() == []


def test_an_archive_that_lacks_the_hook_it_announces_is_refused(node, tmp_path):
    with pytest.raises(DescriptorError, match="names sidings_format, and plugin has no such @hook"):
        node.install(extender(tmp_path, plugin("one"), "<s:extends>sidings_format</s:extends>"))


def test_with_no_node_only_the_packages_that_announce_the_hook_are_imported(tmp_path):
    packages = {"wanted": (plugin("wanted"), ANNOUNCED), "silent": (plugin("silent"), ""), "broken": ("1/0", ANNOUNCED)}
    for name, (code, extra) in packages.items():
        archives.pip_install(tmp_path, name, code, extra)
    program = (
        "import sys; from sidings.api import extensions\n"
        "print('wanted' in sys.modules)\n"
        "print([each for each in extensions('sidings_formats') if isinstance(each, str)], 'silent' in sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert result.stdout == "False\n['wanted'] False\n"
    assert '"broken" cannot be loaded. ZeroDivisionError' in result.stderr


def test_a_unit_follows_the_archive_that_it_takes_a_format_from_and_keeps_it_installed(node, tmp_path):
    code = "from sidings.api import extensions\n[TEXT] = [e for e in extensions('sidings_formats') if type(e) is str]\n"
    node.install(extender(tmp_path, plugin("one")))
    node.deploy_services(
        '<provides interface-name="my:Say" service-name="my:Say" endpoint-name="main">'
        "<python:function>work:say</python:function></provides>",
        files={"work.py": code + "def say(exchange, step): return TEXT"},
    )
    node.install(extender(tmp_path, plugin("two")))
    with pytest.raises(Refused, match="not enough values"):
        node.ask("uninstall", name="extender")
    assert node.call("Say", "<a/>").content == b"two"
