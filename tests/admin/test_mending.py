"""Retries and discards act on what the operator saw, and the journal tells what came of them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scripted import forward, output, provides
from sidings.admin.differences import LINE_LIMIT, differences
from sidings.api import Outage, Rejected
from sidings.deployment.refusals import Refused, WrongUsage
from sidings.testing import Harness
from web.operating import hold, hold_file


def picky(exchange, step):
    if exchange.message.content.startswith(b"bad"):
        raise Rejected("It is bad.")
    if exchange.message.content == b"later":
        raise Outage("No answer.")
    step.note("3 rows")


def held_at(node, service):
    id = node.send(service, "bad")
    node.drain()
    return id


def outcome(node, id):
    node.drain()
    [found] = node.ask("outcomes", ids=[id])
    return found["state"], found["summary"]


@pytest.mark.parametrize("operation", ["retry", "discard"])
def test_only_what_is_as_it_was_seen_is_acted_on(any_node, operation):
    any_node.deploy_services(provides("A", picky))
    same, changed, gone = (held_at(any_node, "A") for _ in range(3))
    seen = {each["id"]: each["version"] for each in any_node.held()}
    any_node.ask("retry", ids=[changed], content=b"bad still")
    any_node.ask("discard", ids=[gone])
    any_node.drain()
    done, skipped = any_node.ask(operation, versions=seen).values()
    assert done == [same]
    assert skipped == [
        {"id": changed, "why": "it has changed since you saw it"},
        {"id": gone, "why": "it is no longer held"},
    ]
    with pytest.raises(Refused, match="changed since"):
        any_node.ask("compare", id=changed, version=seen[changed], content=b"good")


def test_an_empty_choice_acts_on_nothing(node):
    hold(node, "a.csv")
    assert node.ask("discard", versions={})["discarded"] == []
    with pytest.raises(WrongUsage, match="Give versions alone"):
        node.ask("discard", versions={}, all=True)
    assert len(node.held()) == 1


def test_an_empty_correction_is_refused(scripted_node):
    node = scripted_node
    with_file, _ = hold_file(node, b"a")
    [without] = hold(node, "b.csv")
    for id, empty in [(with_file, {"attachment": node.admin.lend(node.attach("a", b""))}), (without, {"content": b""})]:
        with pytest.raises(WrongUsage, match="The correction is empty"):
            node.ask("retry", ids=[id], **empty)
    assert [each["version"] for each in node.held()] == [1, 1]


@pytest.mark.parametrize(
    ("content", "ending"),
    [(b"good", ("done", "3 rows")), (b"bad again", ("held", "It is bad.")), (b"later", ("waiting", "No answer."))],
)
def test_the_outcome_of_a_retry_is_told(any_node, content, ending):
    any_node.deploy_services(provides("A", picky))
    id = held_at(any_node, "A")
    any_node.ask("retry", ids=[id], content=content)
    assert outcome(any_node, id) == ending
    assert outcome(any_node, "f00d" * 6) == ("unknown", "")


def test_the_outcome_takes_in_what_an_exchange_sent(scripted_node):
    node = scripted_node
    node.deploy_services(provides("Load", forward) + provides("B") + output("B"))
    [id] = hold(node, "a.csv")
    node.ask("retry", ids=[id])
    assert outcome(node, id)[0] == "held"
    node.ask("discard", all=True)
    assert outcome(node, id)[0] == "discarded"


def test_the_trace_keeps_the_changes(site, with_scripted):
    with Harness(site.home) as node:
        id, _ = hold_file(node, "nom,prix\nthé,4.9.9\n".encode("cp1252"), "\nthé,4.9.9", "cp1252")
        node.ask("undeploy", name="unit")
    (site.folder / "fixed.csv").write_text("nom,prix\nthé,4.99\n", encoding="utf-8-sig")
    site.run("retry", id, "--attach", "fixed.csv")
    assert "line 2 - thé,4.9.9\nline 2 + thé,4.99\n" in site.run("trace", "a.csv", "--changes").stdout


def test_a_change_among_rows_that_are_alike_or_long_is_shown_where_it_is():
    old = ["same"] * 5000 + ["x" * 5000 + ",1"]
    new = [*old[:2500], "other", *old[2501:-1], "x" * 5000 + ",2"]
    found, has_more = differences("\n".join(old).encode(), "\r\n".join(new).encode(), "utf-8")
    assert (found, has_more) == ([(2501, "same", "other"), (5001, f"…{'x' * 79},1", f"…{'x' * 79},2")], False)
    found, has_more = differences(b"a\n" * 100_000, b"b\n" * 100_000, "utf-8")
    assert (len(found), has_more) == (LINE_LIMIT, True)


@given(*[st.lists(st.sampled_from(["a", "b", "c", ""]), min_size=1, max_size=12)] * 2)
def test_the_differences_turn_the_old_text_into_the_new(old, new):
    found, _ = differences("\n".join(old).encode(), "\n".join(new).encode(), "utf-8")
    rebuilt = list(old)
    for line, before, after in reversed(found):
        assert before in (None, *old[line - 1 : line])
        rebuilt[line - 1 : line - (before is None)] = [] if after is None else [after]
    assert rebuilt == new


def test_a_file_that_was_only_taken_off_a_queue_is_not_loaded(scripted_node):
    node = scripted_node
    node.ask("queue_put", name="Q", messages=[{"attachments": [node.admin.lend(node.attach("a.csv", b"a"))]}])
    assert [each.attachments[0].name for each in node.take("Q")] == ["a.csv"]
    assert node.ask("files_page")["counts"] == {"sent": 1}
