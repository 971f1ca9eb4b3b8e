"""What things are called at the broker, and who may speak for which site. All sites must agree on these."""

import re
from typing import NamedTuple

from sidings.api import Address, Rejected, local_name
from sidings.bus.binding import INTERNAL
from sidings.link.wire import FORMAT, digest

EXCHANGE = "sidings.link"
OWN_USER = "site."
"""A user of the broker whose name begins so speaks for one site alone."""
SENDER = "link to "
"""How the name of an endpoint that sends to another site begins."""
LINK = Address(f"{INTERNAL}link")
"""The link's own endpoint on a node, which owns its state too."""

_SITE_NAME_LIMIT = 64
# RabbitMQ 4 drops a message after 20 deliveries unless it is given a limit, and RabbitMQ 3 keeps the order of
# redeliveries only if it is. A limit that is never reached suits both.
_RELIABLE = {"x-queue-type": "quorum", "x-single-active-consumer": True, "x-delivery-limit": 2**31 - 1}


class Route(NamedTuple):
    exchange: str
    key: str


class Queue(NamedTuple):
    name: str
    route: Route
    arguments: dict[str, object] = _RELIABLE


def _route(name: str) -> Route:
    # A message in a format that no provider reads yet finds no queue, and so waits with its sender.
    return Route(EXCHANGE, f"{FORMAT}.{name}")


REPORTS = _route("reports")


def plain_address(address: Address) -> Address:
    """Only the part of an address that decides where it leads."""
    return Address(address.service, address.endpoint) if address.service else Address(interface=address.interface)


def addresses_of(provider: Address) -> list[Address]:
    """The plain addresses that can mean this provider."""
    addresses = [plain_address(provider), Address(provider.service), Address(interface=provider.interface)]
    return [each for each in dict.fromkeys(addresses) if any(each)]


def queue_for(plain: Address) -> Queue:
    kind = "endpoint" if plain.endpoint else "service" if plain.service else "interface"
    label = ".".join(filter(None, [local_name(plain.service or plain.interface), plain.endpoint]))
    identity = "\n".join([plain.service, plain.endpoint, plain.interface])
    name = f"{kind}.{re.sub(r'[^A-Za-z0-9._-]', '_', label)[:150]}.{digest(identity.encode())[:12]}"
    return Queue(f"sidings.{name}", _route(name))


def replies_queue(user: str, store: str) -> Queue:
    """Reached by the default exchange, to which a site's own user cannot write."""
    name = f"sidings.replies.{user}.{store}"
    return Queue(name, Route("", name))


def reports_queue(store: str) -> Queue:
    """Only a site's latest report counts, so this one is bounded, and goes away once its store has."""
    bounds = {"x-max-length": 100_000, "x-expires": 7 * 86400 * 1000}
    return Queue(f"sidings.reports.{store}", REPORTS, _RELIABLE | bounds)


def permissions(user: str) -> dict[str, str]:
    """For a site's own user: it may send, and read the replies that are meant for it."""
    own_queues = rf"^sidings\.replies\.{re.escape(user)}\.[0-9a-f]+$"
    return {"configure": own_queues, "write": f"^{re.escape(EXCHANGE)}$", "read": own_queues}


def check_sender(site: str, user: str) -> None:
    if not (0 < len(site) <= _SITE_NAME_LIMIT and site.isprintable() and site == site.strip()) or {*site} & {*"/,"}:
        raise Rejected(
            f'"{site}" will not do as a site\'s name. Use up to {_SITE_NAME_LIMIT} characters, with no slash or comma.'
        )
    if not user:
        raise Rejected(f"It claims to be from {site}, and the broker names no user who sent it.")
    if user.startswith(OWN_USER) and user != OWN_USER + site:
        raise Rejected(f"The broker's user {user} may speak only for {user.removeprefix(OWN_USER)}, not for {site}.")
