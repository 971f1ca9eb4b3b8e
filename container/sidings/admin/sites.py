"""Operations that set a site up, and forget one that has closed."""

import secrets
import shlex
from pathlib import PurePath
from typing import Any
from urllib.parse import quote, urlencode

import msgspec

from sidings.admin.operations import Admin, operation
from sidings.api import Rejected, suggestion
from sidings.deployment.refusals import Refused, WrongUsage
from sidings.link import names
from sidings.link.broker import Broker
from sidings.link.parts import Parts
from sidings.link.sites import Sites
from sidings.link.wire import RESUME_SECONDS
from sidings.store.changes import Change


@operation
def site_add(admin: Admin, name: str, broker: str = "") -> Any:
    """Makes a site's sidings.toml, and the commands that give it a user of its own at the broker. Changes nothing."""
    node, user, password = admin.node, names.OWN_USER + name, secrets.token_hex(16)
    if not (url := broker or node.configuration.link):
        raise WrongUsage("This node has no link. Give the broker as the site reaches it: --broker amqps://HOST/VHOST")
    try:
        names.check_sender(name, user)
        known = Broker(url, node.home.path)
    except Rejected as error:
        raise WrongUsage(str(error)) from None
    # A site needs the same authority, from a file in its own home. This node's certificate and key are not for it.
    options = {key: value for key, value in known.options.items() if key not in ("certfile", "keyfile")}
    if "cacertfile" in options:
        options["cacertfile"] = PurePath(options["cacertfile"]).name
    link = f"{known.parts.scheme}://{quote(user, safe='')}:{password}@{known}/{quote(known.virtual_host, safe='')}"
    link += f"?{urlencode(options)}" if options else ""
    permissions = names.permissions(user)
    return {
        "site": name,
        "user": user,
        "password": password,
        "virtual_host": known.virtual_host,
        "permissions": permissions,
        "link": link,
        "toml": f"node = {_toml(name)}\nlink = {_toml(link)}\n",
        # With no password among its arguments, where `ps` would show it, rabbitmqctl reads one from its input.
        "commands": [
            shlex.join(["rabbitmqctl", "add_user", user]),
            shlex.join(["rabbitmqctl", "set_permissions", "-p", known.virtual_host, user, *permissions.values()]),
        ],
        "notes": _notes(known, options.get("cacertfile")),
    }


def _toml(text: str) -> str:
    return msgspec.json.encode(text).decode()


def _notes(broker: Broker, authority: str | None) -> list[str]:
    notes = [f"Copy {authority} into the site's home too."] if authority else []
    if broker.host in ("localhost", "::1") or broker.host.startswith("127."):
        notes.append(f"Another machine cannot reach the broker at {broker.host}: give its address with --broker.")
    elif not broker.is_secure:
        notes.append("With amqp://, the password and the files travel in the clear: use amqps:// between sites.")
    return notes


@operation
def site_remove(admin: Admin, name: str) -> Any:
    """Forgets a site's report, and the parts of what it never finished sending. Returns those as `unfinished`."""
    bus = admin.node.bus
    sites, parts = Sites(bus), Parts(bus)
    unfinished = list(parts.arriving(name))
    # Until then the site could go on from where it stopped, and the file would never be whole.
    if any(bus.clock.time() < each.time + RESUME_SECONDS for each in unfinished):
        raise Refused(f"{name} is in the middle of a file. Try again when none of it has come for a day.")
    if not (forgetting := sites.forgetting(name)) and not unfinished:
        hint = suggestion(name, [each.name for each in sites.all()]) or " `sidings status` lists those that have."
        raise WrongUsage(f'No site "{name}" has reported.{hint}')
    releases = [parts.release(name, each.key) for each in unfinished]
    bus.commit([forgetting or Change(), *releases, Change(audit=(admin.audit_entry(name),))])
    return {"unfinished": [each.subject for each in unfinished]}
