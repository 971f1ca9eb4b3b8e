"""What a request to a Petals unit says of its mail."""

from sidings.api import Message, Rejected, child_elements, local_name, serialize
from sidings_components.mail.addresses import Addresses

_ADDRESSING = "{http://www.w3.org/2005/08/addressing}"
_PROPERTIES = {"from": "From", "to": "To", "reply": "ReplyTo", "subject": "Action"}
_SERVER = {"host", "port", "user", "password", "scheme"}


def requested(message: Message) -> dict[str, str]:
    """By the names `from`, `to`, `reply`, `subject` and `body`: from a `mail` element, or else the properties."""
    given = {name: message.properties.get(_ADDRESSING + key) for name, key in _PROPERTIES.items()}
    found = {name: str(value) for name, value in given.items() if value}
    if not (message.is_xml and b"mail" in message.content and local_name(message.xml) == "mail"):
        return found
    for each in child_elements(message.xml):
        name, inner = local_name(each), child_elements(each)
        text = "".join(serialize(element).decode() for element in inner) if inner else str(each.xpath("string()"))
        if name == "body":
            found[name] = text
        elif text.strip():
            found[name] = text.strip()
    if named := sorted(_SERVER & found.keys()):
        raise Rejected(f"The request names its own server ({', '.join(named)}). Only the unit can: remove those.")
    return found


def addresses_in(request: dict[str, str], name: str) -> Addresses | None:
    try:
        return Addresses(request[name]) if name in request else None
    except ValueError as error:
        raise Rejected(f'The request\'s "{name}", {request[name][:100]!r}, is no address. {error}') from None
