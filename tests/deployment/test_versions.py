import pytest

from scripted import provides, source
from sidings.api import Message
from sidings.deployment.refusals import Refused
from sidings.testing import Harness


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


def says_its_word(note):
    """A word that is "wrong" cannot be opened."""

    def built(own):
        own.handle = lambda _, step: step.reply(Message(own.settings.text.encode()))
        own.open = lambda: 1 / (own.settings.text != "wrong")

    return provides("A", built=built, xml=f"<scripted:text>${{Word}}</scripted:text><!-- {note} -->")


@pytest.fixture
def pair(with_scripted, postgresql, tmp_path):
    settings = {"store": postgresql.url, "placeholders": {"Word": "from the file"}}
    with Harness(tmp_path / "a", **settings) as a, Harness(tmp_path / "b", **settings) as b:
        yield a, b


@pytest.mark.parametrize("first", ["a", "b"])
@pytest.mark.parametrize("undone_by", ["refusal", "rollback here", "rollback there"])
def test_a_value_that_was_undone_is_not_used_for_another_nodes_version(pair, first, undone_by):
    a, b = pair
    (a if first == "a" else b).deploy_services(says_its_word(1), Word="good")
    a.node.do_chores()
    if undone_by == "refusal":
        with pytest.raises(Refused):
            a.deploy_services(says_its_word(2), Word="wrong")
        assert "wrong" not in (a.node.home.path / "values.json").read_text()
    else:
        a.deploy_services(says_its_word(2), Word="poor")
        (a if undone_by == "rollback here" else b).ask("rollback", name="unit")
        a.node.do_chores()
    for note in (3, 4, 5):
        b.deploy_services(says_its_word(note))
        a.node.do_chores()
        assert a.call("A", "<a/>").content == (b"good" if first == "a" else b"from the file")


@pytest.mark.parametrize("can_run", [True, False])
def test_a_pause_outlasts_a_deployment_with_a_notice_and_ends_with_undeploy(scripted_node, monkeypatch, can_run):
    unit = says_its_word(1) + source("A")
    monkeypatch.setenv("Word", "good")
    scripted_node.deploy_services(unit)
    scripted_node.deploy_services(provides("B"), name="other")
    for endpoint in ("A", "unit", "B"):
        scripted_node.ask("pause", endpoint=endpoint)
    assert [notice.rpartition("Run: ")[2] for notice in scripted_node.deploy_services(unit)] == [
        "sidings resume A:main",
        "sidings resume unit",
    ]
    if not can_run:
        monkeypatch.delenv("Word")
        scripted_node.restart()
    scripted_node.ask("undeploy", name="unit")
    assert scripted_node.deploy_services(unit, Word="good") == []
    assert [each["name"] for each in scripted_node.ask("endpoints") if each["paused"]] == ["B:main"]
