"""A component whose endpoints do what a test tells them to."""

import itertools

from sidings.api import Consumer, Provider, Settings, hook
from sidings.descriptors.jbi import read_descriptor

JBI = """<jbi version="1.0" xmlns="http://java.sun.com/xml/ns/jbi" xmlns:s="urn:sidings">
    <component type="service-engine"><identification><name>scripted</name></identification>
    <component-class-name>scripted</component-class-name><s:namespace>urn:scripted</s:namespace></component></jbi>"""
DESCRIPTOR = read_descriptor(JBI.encode(), "scripted/jbi.xml")
_scripts = {}
_numbers = itertools.count()


class ScriptSettings(Settings):
    script: int
    text: str = ""


class _Scripted:
    def __init__(self, settings, context):
        super().__init__(settings, context)
        vars(self).update(_scripts[settings.script])
        if built := vars(self).get("built"):
            built(self)


class ScriptedProvider(_Scripted, Provider[ScriptSettings]):
    pass


class ScriptedConsumer(_Scripted, Consumer[ScriptSettings]):
    pass


@hook
def sidings_provider():
    return ScriptedProvider


@hook
def sidings_consumer():
    return ScriptedConsumer


def number_of(attributes):
    """The setting `script` that gives an endpoint these attributes."""
    _scripts[number := next(_numbers)] = attributes
    return number


def _script(attributes):
    return f"<scripted:script>{number_of(attributes)}</scripted:script>"


def provides(service, handle=None, *, endpoint="main", interface=None, xml="", **attributes):
    """A provider that has these attributes and methods. `built` is given each new instance."""
    script = _script(attributes | ({"handle": handle} if handle else {}))
    names = f'interface-name="my:{interface or service}" service-name="my:{service}" endpoint-name="{endpoint}"'
    return f"<provides {names}>{script}{xml}</provides>\n"


def source(service, xml="", **attributes):
    return (
        f'<consumes interface-name="my:{service}" service-name="my:{service}">{_script(attributes)}{xml}</consumes>\n'
    )


def output(service, name="out", xml=""):
    names = f'interface-name="my:{service}" service-name="my:{service}"'
    return f"<consumes {names}><s:output>{name}</s:output>{xml}</consumes>\n"


def forward(exchange, step):
    step.send("out", exchange.message)


def texts(exchanges):
    return [exchange.message.content.decode() for exchange in exchanges]
