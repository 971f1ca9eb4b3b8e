"""The audit trail."""

import shutil

import pytest
import sqlalchemy as sa

from grouping import deploy_engine, waiting, written
from processes import EXAMPLES
from scripted import provides
from sidings.admin.roles import Role, User
from sidings.descriptors.archives import pack
from sidings.store import tables
from sidings.store.audit import AuditEntry
from web.operating import hold, hold_file


def as_user(node, name):
    return node.admin.acting_for(User(name, Role.ADMIN))


def trail(node, search="", fields=("user", "action", "about", "summary")):
    return [tuple(each[name] for name in fields) for each in node.ask("audit", search=search)]


def open_a_group(node):
    deploy_engine(node, written("resequence", number_path="/m/@n", group_path="/m/@g"), "out")
    node.send("Engine", '<m g="order-7" n="5"/>')
    node.drain()


def test_it_says_who_discarded_a_file_after_the_journal_is_pruned(any_node):
    node = any_node
    [id] = hold(node, "Nîmes.csv", origin="gard")
    as_user(node, "ana").ask("discard", ids=[id])
    [flow] = node.ask("trace", name="Nîmes.csv")
    assert [(step["outcome"], step["user"]) for step in flow["steps"]] == [
        ("accepted", None),
        ("held", None),
        ("discarded", "ana"),
    ]
    node.clock.jump(40 * 86400)
    node.node.do_chores()
    assert node.ask("trace", name="Nîmes.csv") == []
    assert trail(node, "NIMES discard") == [("ana", "discard", "Nîmes.csv from gard", "discarded")]
    assert node.ask("audit_page", search="bob") == {"rows": [], "total": 0}


def test_a_correction_keeps_its_lines_and_no_secret(scripted_node):
    node = scripted_node
    id, _ = hold_file(node, b"a\n4.9.9\nkept\n")
    upload = node.admin.lend(node.attach("a.csv", b"a\n4.99,ftp://shop:sesame@host\nkept\n"))
    as_user(node, "ana").ask("retry", ids=[id], attachment=upload)
    [entry] = node.ask("audit", search="ana")
    assert (entry["id"], entry["summary"]) == (id, "retried with a correction")
    assert entry["changes"].splitlines()[1:] == ["line 2 - 4.9.9", "line 2 + 4.99,ftp://shop:***@host"]


def test_deployments_and_pauses_are_recorded_without_their_values(node, tmp_path):
    ana, archives = as_user(node, "ana"), [pack(EXAMPLES / "central")]
    for name in ("first-secret", "second-secret"):
        ana.ask("deploy", archives=archives, values={"DatabaseUrl": f"sqlite:///{tmp_path}/{name}.db"})
    ana.ask("check", archives=archives)
    ana.ask("rollback", name="central")
    [endpoint] = [each["name"] for each in ana.ask("endpoints")]
    for paused in (True, False):
        ana.ask("pause", endpoint=endpoint, paused=paused)
    ana.ask("move", name="central", action="stop")
    ana.ask("undeploy", name="central")
    assert [(*each[:3], each[3].split(",")[0]) for each in trail(node)] == [
        ("ana", "deploy", "central", "Started"),
        ("ana", "deploy", "central", "Started"),
        ("ana", "rollback", "central", "Started"),
        ("ana", "pause", endpoint, "paused"),
        ("ana", "pause", endpoint, "resumed"),
        ("ana", "move", "central", "Stopped"),
        ("ana", "undeploy", "central", "removed"),
    ]
    assert "secret" not in str(node.ask("audit"))


def test_hot_deploy_is_recorded(node):
    archive = shutil.make_archive(node.node.home.path / "deploy/resequence", "zip", EXAMPLES / "resequence")
    for _ in range(3):
        node.node.do_chores()
    shutil.move(archive, node.node.home.path)
    for _ in range(3):
        node.node.do_chores()
    assert [each[:3] for each in trail(node)] == [("hot deploy", name, "resequence") for name in ("deploy", "undeploy")]


def test_what_is_sent_taken_or_discarded_unsent_is_recorded(scripted_node):
    node, ana = scripted_node, as_user(scripted_node, "ana")
    node.deploy_services(provides("Echo", lambda exchange, step: step.reply(exchange.message)))
    ana.ask("send", service="Echo", message={}, pattern="InOut")
    id = ana.ask("send", service="{urn:example}Gone", message={})["id"]
    ana.ask("discard_waiting", target="Gone")
    ana.ask("queue_put", name="Q", messages=[{}])
    for keep in (True, False):
        ana.ask("queue_get", name="Q", keep=keep)
    assert [each[1] for each in trail(node, "ana")] == ["send", "send", "discard_waiting", "queue_put", "queue_get"]
    assert [step["user"] for step in node.ask("trace", name=id)[0]["steps"]] == ["ana", "ana"]


def test_closing_a_group_is_recorded_and_listing_is_not(any_node):
    open_a_group(any_node)
    ana = as_user(any_node, "ana")
    ana.ask("groups_page")
    ana.ask("administer", operation="close_group", arguments={"group": "order-7"})
    [(action, about, flow)] = trail(any_node, "ana", ("action", "about", "flow"))
    assert (action, about) == ("administer", "close_group order-7 at Engine:main")
    steps = any_node.ask("trace", name=flow)[0]["steps"]
    assert [(step["outcome"], step["user"]) for step in steps if step["user"]] == [("replied", "ana")]


def test_no_change_commits_without_its_entry(scripted_node, monkeypatch):
    node = scripted_node
    open_a_group(node)
    [id], [assembly] = hold(node, "a.csv"), [each["name"] for each in node.ask("versions")]
    changes = {
        "retry": {"ids": [id]},
        "discard": {"ids": [id]},
        "user_add": {"name": "ana", "role": "admin"},
        "queue_put": {"name": "Q", "messages": [{}]},
        "pause": {"endpoint": "Engine"},
        "deploy": {"archives": [pack(EXAMPLES / "resequence")]},
        "undeploy": {"name": assembly},
    }

    def stored():
        with node.node.store.database.connect() as connection:
            each_table = (tables.exchanges, tables.state, tables.users, tables.audit)
            rows = [set(connection.execute(sa.select(table))) for table in each_table]
        return rows, node.node.records.revision()

    before, whole = stored(), AuditEntry.as_row
    # The store refuses an entry with no user.
    monkeypatch.setattr(AuditEntry, "as_row", lambda entry: (entry.time, None, *whole(entry)[2:]))
    for operation, arguments in {
        "administer": {"operation": "close_group", "arguments": {"group": "order-7"}},
        **changes,
    }.items():
        with pytest.raises(Exception, match="user_name"):
            node.ask(operation, **arguments)
        assert stored() == before, operation
    node.restart()
    assert list(waiting(node)) == ["order-7"]
