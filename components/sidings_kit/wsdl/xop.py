"""How XML refers to an attachment of its message."""

from urllib.parse import quote

from lxml import etree

from sidings.api import Element

_NAMESPACE = "http://www.w3.org/2004/08/xop/include"
XOP_INCLUDE = f"{{{_NAMESPACE}}}Include"


def include(name: str) -> Element:
    """A reference to the attachment of this name."""
    return etree.Element(XOP_INCLUDE, href=f"cid:{quote(name)}", nsmap={"xop": _NAMESPACE})
