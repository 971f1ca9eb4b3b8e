"""Builds JBI archives for tests."""

import io
import zipfile

JBI = (
    '<jbi version="1.0" xmlns="http://java.sun.com/xml/ns/jbi" xmlns:s="urn:sidings"'
    ' xmlns:my="urn:example" xmlns:scripted="urn:scripted">{}</jbi>'
)


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def write(path, files):
    path.write_bytes(zipped(files))
    return path


def services(xml):
    return JBI.format(f"<services>{xml}</services>")


def assembly(name, units, connections=""):
    """The files of a standard assembly. `units` gives each unit's component and descriptor, by name."""
    entries = "".join(
        f"<service-unit><identification><name>{unit}</name><description/></identification><target>"
        f"<artifacts-zip>{unit}.zip</artifacts-zip><component-name>{component}</component-name></target></service-unit>"
        for unit, (component, _) in units.items()
    )
    identification = f"<identification><name>{name}</name><description/></identification>"
    descriptor = JBI.format(f"<service-assembly>{identification}{entries}{connections}</service-assembly>")
    nested = {f"{unit}.zip": zipped({"META-INF/jbi.xml": content}) for unit, (_, content) in units.items()}
    return {"META-INF/jbi.xml": descriptor, **nested}


def component(name, files, *, class_path=(".",), libraries=(), extra=""):
    """The files of a component whose hooks are in the module `plugin`."""
    path = "".join(f"<path-element>{each}</path-element>" for each in class_path)
    needs = "".join(f"<shared-library>{each}</shared-library>" for each in libraries)
    descriptor = JBI.format(
        f'<component type="service-engine"><identification><name>{name}</name></identification>'
        f"<component-class-name>plugin</component-class-name><component-class-path>{path}</component-class-path>"
        f"{needs}<s:namespace>urn:{name}</s:namespace>{extra}</component>"
    )
    return {"META-INF/jbi.xml": descriptor, **files}


def library(name, files):
    identification = f"<identification><name>{name}</name></identification>"
    return {"META-INF/jbi.xml": JBI.format(f"<shared-library>{identification}</shared-library>"), **files}


# Replies with the text that its module `words` holds.
GREETER = """
import words
from sidings.api import Message, Provider, Settings, hook

class Greeter(Provider[Settings]):
    def handle(self, exchange, step):
        step.reply(Message(words.TEXT.encode()))

@hook
def sidings_provider():
    return Greeter
"""


def greeter(name, text):
    return component(name, {"plugin.py": GREETER, "words.py": f"TEXT = {text!r}"})


def greeting(name, service):
    """An assembly with one unit for that component."""
    provides = f'<provides interface-name="my:{service}" service-name="my:{service}" endpoint-name="main"/>'
    return assembly(f"uses-{name}", {"unit": (name, services(provides))})


def pip_install(folder, name, code, extra=""):
    """Leaves in the folder what pip would for a component's package."""
    descriptor = component(name, {}, extra=extra)["META-INF/jbi.xml"].replace(">plugin<", f">{name}<")
    files = {
        f"{name}-1.0.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        f"{name}-1.0.dist-info/entry_points.txt": f"[sidings]\n{name} = {name}\n",
        f"{name}/__init__.py": code,
        f"{name}/jbi.xml": descriptor,
    }
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(content)
