"""The assemblies and values given to `sidings run`. A service repeats them at each start, so only changes count."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from sidings.api import Problem
from sidings.deployment.life_cycle import State
from sidings.deployment.records import Record, digest_of
from sidings.descriptors.archives import Archive
from sidings.node.home import OWNER
from sidings.node.node import Node

_FILE = "run.json"
log = logging.getLogger(__name__)


def deploy_changes(node: Node, archives: Sequence[Archive], values: Mapping[str, str], folder: Path) -> list[Problem]:
    """Deploys the sources that changed. The others keep their version and state, and take the values that changed."""
    earlier, records = node.home.read(_FILE), node.records.all("assembly")
    # A relative path means something else in another folder.
    marks = {name: digest_of(f"{folder}\0{value}".encode(errors="surrogateescape")) for name, value in values.items()}
    now, wanted, only_values = {}, [], {}
    new_names: set[str] = set()
    for archive in archives:
        name, digest = node.assemblies.name_of(archive), digest_of(archive.content)
        record, last = records.get(name, Record()), earlier.get(name, {})
        changed = {each: values[each] for each in values if last.get("values", {}).get(each) != marks[each]}
        is_repeated = name in now
        now[name] = {"digest": digest, "values": marks}
        new_names |= changed.keys()
        if is_repeated or not record.version or digest != last.get("digest", record.version.digest):
            wanted.append(archive)
            continue
        if changed:
            wanted.append(node.records.archive(record.version))
            only_values[name] = changed
        if digest != record.version.digest or record.wanted is not State.STARTED:
            log.info("%s keeps its version and state, since its source has not changed", name)
    notices: list[Problem] = []
    if wanted:
        known = values.keys() - new_names
        with node.records.changed_by(OWNER, "deploy"):
            notices = node.assemblies.deploy(wanted, values, folder, only_values=only_values, may_be_unused=known)[1]
    if earlier | now != earlier:
        node.home.write(_FILE, earlier | now)
    return notices
