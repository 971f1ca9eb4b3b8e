"""The settings of the components that a node has, those from archives too."""

from typing import Any

from sidings.admin.operations import Admin, exclusive_operation, open_to
from sidings.admin.roles import Role
from sidings.deployment.refusals import Refused, WrongUsage


@exclusive_operation
@open_to(Role.VIEWER)
def schema(admin: Admin, component: str, markdown: bool = False) -> Any:
    """The XSD of a component's settings, or their reference page, as `text`."""
    from sidings.deployment.reference import references

    components = admin.node.components
    known = references(components.catalog.by_name.values())
    if component not in known:
        if failure := components.failures.get(component):
            raise Refused(failure)
        raise WrongUsage(f'There is no component "{component}" with settings. There are: {", ".join(known)}.')
    reference = known[component]()
    return {"text": reference.markdown() if markdown else reference.xsd()}
