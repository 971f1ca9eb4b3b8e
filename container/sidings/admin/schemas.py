"""What authors need of the components that a node has, those from archives too."""

import json
import tempfile
from pathlib import Path
from typing import Any

from sidings.admin.operations import Admin, exclusive_operation, open_to
from sidings.admin.roles import Role
from sidings.deployment.refusals import Refused, WrongUsage
from sidings.descriptors.archives import Archive, Unpacker
from sidings.descriptors.flow_units import archive_of


@exclusive_operation
@open_to(Role.VIEWER)
def schema(admin: Admin, component: str, markdown: bool = False) -> Any:
    """The XSD of a component's settings, or their reference page, as `text`. For `flows`, their JSON Schema."""
    from sidings.deployment.flow_schema import flow_schema
    from sidings.deployment.reference import references

    components = admin.node.components
    if component == "flows":
        return {"text": json.dumps(flow_schema(components.catalog.by_name.values()), indent=1) + "\n"}
    known = references(components.catalog.by_name.values())
    if component not in known:
        if failure := components.failures.get(component):
            raise Refused(failure)
        raise WrongUsage(f'There is no component "{component}" with settings. There are: {", ".join(known)}.')
    reference = known[component]()
    return {"text": reference.markdown() if markdown else reference.xsd()}


@exclusive_operation
def package(admin: Admin, archive: Archive) -> Any:
    """The standard JBI archive that a file of flows is short for, as `content` in Base64."""
    components = [each.descriptor for each in admin.node.components.catalog.by_name.values()]
    with tempfile.TemporaryDirectory() as scratch:
        return {"content": archive_of(Unpacker(Path(scratch)).open(archive), components)}
