"""The pages that search kept files and load them again."""

import pytest
from selenium.webdriver import Keys

from kept_files import Shops, csv
from sidings.api import Message
from web.test_roles import become

pytestmark = pytest.mark.xdist_group("browsers")


@pytest.fixture
def shops(node, sqlite, tmp_path):
    shops = Shops(node, sqlite, tmp_path).deploy()
    node.send("shops", Message(attachments=(node.attach("<b>.csv", csv("A,1", "<i>B,2")),)), origin="lyon")
    node.drain()
    return shops


def test_a_viewer_finds_a_line_and_is_not_offered_a_replay(console, node, shops):
    become(console, node, "vic", "viewer")
    console.open("find")
    console.find("[name=text]").send_keys("<I>b", Keys.ENTER)
    console.lists("[data-label=File], [data-label=Line], [data-label=Text]", ["<b>.csv", "3", "<i>B,2"])
    assert "Replay" not in console.texts("nav a")


def test_an_operator_is_led_from_a_restore_to_its_replay(console, node, shops):
    become(console, node, "ana", "operator")
    console.open("replay?origin=lyon")
    console.sees("would be there twice", "[data-label=Why]")
    shops.lose_all()
    console.open()
    console.find("a[href*=missing]").click()
    console.click("Replay 1 file")
    console.click("Replay", "dialog")
    console.sees("Replaying 1 file", "#notice")
    node.drain()
    assert shops.rows() == ["<i>B,2", "A,1"]
