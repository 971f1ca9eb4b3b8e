"""What the console shows to each role."""

import pytest
from selenium.webdriver import Keys

from web.operating import hold_file

pytestmark = pytest.mark.xdist_group("browsers")


def become(console, node, name, role):
    console.click("Sign out")
    console.find("#secret").send_keys(node.ask("user_add", name=name, role=role)["token"], Keys.ENTER)
    console.sees(f"{name} · {role}", "header")


def controls(console, page, landmark):
    console.open(page)
    console.find(landmark)
    return set(filter(None, console.texts("main button, main label")))


def test_a_viewer_sees_no_action_and_is_signed_out_by_a_removal(console, node):
    id, _ = hold_file(node, b"a\n4.9.9\n")
    become(console, node, "vic", "viewer")
    assert controls(console, f"held/{id}", "textarea[readonly]") == {"Download"}
    assert controls(console, "held", "td") == controls(console, "assemblies", "[data-label=Units]") == set()
    console.open()
    console.find(".diagram button").click()
    console.lists("dialog button", ["Close", "See 1 held"])
    console.click("Close", "dialog")
    node.ask("user_remove", name="vic")
    console.sees("The session has ended", ".sign-in")


def test_an_operator_discards_under_their_name_and_cannot_deploy(console, node):
    id, _ = hold_file(node, b"a\n4.9.9\n", name="<b>.csv")
    become(console, node, "ana", "operator")
    assert controls(console, "assemblies", "[data-label=Units]") == set()
    console.open(f"held/{id}")
    console.click("Discard")
    console.click("Discard", "dialog")
    console.sees("by ana", ".timeline")
    console.open("audit?search=discard")
    console.lists("[data-label=User], [data-label=About] a", ["ana", "<b>.csv from test"])
