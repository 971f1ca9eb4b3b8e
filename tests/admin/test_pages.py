"""The lists of the console."""

import pytest

from grouping import deploy_engine, written
from processes import EXAMPLES
from scripted import provides
from sidings.admin import pages
from sidings.api import Rejected
from sidings.deployment.refusals import WrongUsage
from sidings.testing import Harness
from web.operating import hold


def test_a_page_of_held_exchanges_is_newest_first(any_node):
    def refuse(exchange, step):
        raise Rejected(f"Bad {exchange.message.content.decode()}\nunseen")

    node = any_node
    node.deploy_services(provides("A", refuse) + provides("B", refuse))
    ids = []
    for service, text in [("A", "Lyon"), ("B", "Nice"), ("A", "Nice 100%")]:
        ids.append(node.send(service, text))
        node.clock.advance(1)
    page = node.ask("failed_page", offset=1, limit=1)
    assert [(each["id"], each["reason"]) for each in page["held"]] == [(ids[1], "Bad Nice")]
    assert (page["ids"], page["endpoints"]) == (ids[::-1], {"A:main": 2, "B:main": 1})
    assert node.ask("failed_page", search="nice BAD", endpoint="A:main")["ids"] == [ids[2]]
    assert node.ask("failed_page", search="unseen")["ids"] == []


@pytest.mark.parametrize("operation", ["failed_page", "files_page", "trace_page"])
def test_a_search_takes_words_in_any_order_without_case_or_accents(any_node, operation):
    names = ["Nîmes-02.csv", "Ni\u0302mes-03.csv", "ŁÓDŹ_100%.csv", "Straße.csv", "ЛИПЕЦК.csv", "é" * 3000]
    [first, *_] = hold(any_node, *names, origin="gard")
    counts = {"02 NIMES": 1, "nîmes gard": 2, "lodz": 1, "%": 1, "_": 1, "strasse": 1, "липецк": 1, "\0": 0, "\\": 0}
    assert {text: any_node.ask(operation, search=text)["total"] for text in counts} == counts
    assert any_node.ask(operation, search=first[:8])["total"] == (operation == "trace_page")
    with pytest.raises(WrongUsage, match="50 words"):
        any_node.ask(operation, search="a " * 51)


def test_groups_are_paged_and_searched_to_the_last(node, monkeypatch):
    monkeypatch.setattr(pages, "_GROUPS_PER_STEP", 4)
    deploy_engine(node, written("resequence", number_path="/m/@n", group_path="/m/@g"), "out")
    for number in range(10):
        node.send("Engine", f'<m g="order-{number}" n="5"/>')
        node.drain()
    page = node.ask("groups_page", offset=7, limit=2)
    assert ([each["group"] for each in page["rows"]], page["total"]) == (["order-7", "order-8"], 10)
    assert [each["group"] for each in node.ask("groups_page", search="9 ORDER")["rows"]] == ["order-9"]


def test_the_groups_command_names_what_it_cannot_show(site):
    site.run("deploy", EXAMPLES / "resequence")
    site.run("shutdown", "resequence")
    assert "The groups of resequence are not shown" in site.run("groups").stderr


def test_a_corrected_or_discarded_file_loses_its_old_reason(node):
    node.record("Load")
    retried, discarded = hold(node, "a.csv", "b.csv")
    node.ask("retry", ids=[retried])
    node.ask("discard", ids=[discarded])
    node.drain()
    rows = [(each["state"], each["summary"]) for each in node.ask("files_page")["rows"] if each["name"]]
    assert rows == [("discarded", "An operator discarded it."), ("loaded", "")]


def test_a_site_is_absent_only_on_days_that_the_node_knows(tmp_path):
    with Harness(tmp_path, expected_sites="lyon") as node:
        node.clock.jump(86400)
        found = [node.ask("files_page", day=f"2026-01-0{day}") for day in (4, 5, 6, 7)]
        assert [(each["period"], each["total"]) for each in found] == [
            ("unrecorded", 0),
            ("past", 1),
            ("current", 1),
            ("future", 0),
        ]
        node.clock.jump(40 * 86400)
        assert node.ask("files_page", day="2026-01-05")["period"] == "unrecorded"


def test_the_trace_command_says_what_it_leaves_out(site):
    with Harness(site.home) as node:
        hold(node, *["Lille.csv"] * 21)
        [flow] = node.ask("trace", name="Lille.csv", limit=1)
        assert flow in node.ask("trace", name=flow["flow"][:16])
    assert "These are the latest 20." in site.run("trace", "Lille.csv").stderr
    assert "The latest files like it: Lille.csv." in site.run("trace", "lille", status=1).stderr
