import pytest

from scripted import provides
from sidings.api import Message
from sidings.deployment.refusals import Refused


def saying(text):
    return provides("A", lambda _, step: step.reply(Message(text.encode())))


def listed(node):
    [assembly] = node.ask("versions")
    return assembly


def test_the_listing_names_the_version_that_runs_and_the_one_that_a_rollback_brings(scripted_node):
    scripted_node.deploy_services(unit := saying("first"))
    first = listed(scripted_node)
    assert (first["name"], first["deployed_at"], first["rollback_to"]) == (
        "unit",
        "2026-01-05T12:00:00.000+00:00",
        None,
    )
    scripted_node.clock.advance(60)
    scripted_node.deploy_services(unit)
    assert listed(scripted_node)["deployed_at"] == first["deployed_at"]

    scripted_node.deploy_services(saying("second"))
    second = listed(scripted_node)
    assert second["version"] != first["version"]
    assert second["deployed_at"] == "2026-01-05T12:01:00.000+00:00"
    assert (second["rollback_to"]["version"], second["rollback_to"]["deployed_at"]) == (
        first["version"],
        first["deployed_at"],
    )


@pytest.mark.parametrize(
    ("operation", "arguments"),
    [
        ("move", {"name": "unit", "action": "stop"}),
        ("move", {"name": "unit", "action": "shutdown"}),
        ("move", {"name": "unit/unit", "action": "start"}),
        ("undeploy", {"name": "unit"}),
        ("rollback", {"name": "unit"}),
    ],
)
def test_an_operation_meant_for_another_version_is_refused(scripted_node, operation, arguments):
    scripted_node.deploy_services(saying("first"))
    seen = listed(scripted_node)["version"]
    scripted_node.deploy_services(saying("second"))
    with pytest.raises(Refused, match="Another version of unit has been deployed"):
        scripted_node.ask(operation, version=seen, **arguments)
    assert scripted_node.ask("status")["assemblies"][0]["state"] == "Started"
    assert scripted_node.call("A", "<a/>").content == b"second"
    scripted_node.ask(operation, version=listed(scripted_node)["version"], **arguments)


def test_a_second_rollback_does_not_bring_the_bad_version_back(scripted_node):
    scripted_node.deploy_services(saying("good"))
    scripted_node.deploy_services(saying("bad"))
    scripted_node.ask("rollback", name="unit")
    with pytest.raises(Refused, match="no earlier version"):
        scripted_node.ask("rollback", name="unit")
    assert scripted_node.call("A", "<a/>").content == b"good"
    assert listed(scripted_node)["rollback_to"] is None
