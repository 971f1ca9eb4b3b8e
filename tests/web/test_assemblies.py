"""Deploying and controlling assemblies in a browser."""

import pytest
from selenium.webdriver import ActionChains

from processes import EXAMPLES
from scripted import provides
from sidings.descriptors.archives import pack
from web.operating import in_both_browsers

pytestmark = pytest.mark.xdist_group("browsers")


@in_both_browsers
def test_an_assembly_is_uploaded_stopped_and_started(console, node, tmp_path):
    (tmp_path / "shop.zip").write_bytes(pack(EXAMPLES / "shop").content)
    console.click("Upload an archive")
    console.find("#archives").send_keys(str(tmp_path / "shop.zip"))
    console.click("Check")
    console.sees("${DropInDirectory} has no value", ".report")
    assert "--set" not in console.text(".report")
    console.find("#values").send_keys(f" DropInDirectory = {tmp_path}\n\n")
    console.click("Deploy")
    console.sees("Deployed shop.")
    for button, state in [("Stop", "Stopped"), ("Start", "Started")]:
        console.click(button)
        console.sees(state, "tbody .badge")
        assert node.ask("status")["assemblies"][0]["state"] == state
        assert console.driver.switch_to.active_element.text == button
    console.click("Undeploy")
    console.click("Undeploy", "dialog")
    console.sees("Undeployed shop.")
    assert node.ask("status")["assemblies"] == []


def test_a_file_of_flows_is_uploaded_and_drawn_step_by_step(console, tmp_path):
    (tmp_path / "shop.yaml").write_text("flows: {a: {from: {queue: {name: IN}}, steps: [jq: {program: .}, to: b]}}")
    console.click("Upload an archive")
    console.find("#archives").send_keys(str(tmp_path / "shop.yaml"))
    console.click("Deploy")
    console.sees("Deployed shop.")
    console.open("overview")
    console.soon(lambda: console.texts(".box strong")[-3:] == ["a:from-queue", "a:jq", "b"])


@pytest.mark.parametrize(("button", "state"), [("Stop", "Stopped"), ("Shut down", "Shutdown")])
def test_the_second_click_of_a_double_click_starts_nothing(console, node, button, state):
    node.deploy_services(provides("A"))
    console.open("assemblies")
    ActionChains(console.driver).click(console.control(button)).perform()
    console.sees(state, "tbody .badge")
    ActionChains(console.driver).click().perform()
    assert console.driver.switch_to.active_element.text == button
    assert node.ask("status")["assemblies"][0]["state"] == state


def test_a_rollback_names_its_versions_and_is_refused_after_another_deployment(console, node):
    def deploy():
        node.deploy_services(provides("A"))
        return node.ask("status")["assemblies"][0]["version"][:8]

    first, second = deploy(), deploy()
    console.open("assemblies")
    console.sees(second, "td[data-label=Version] div")
    console.click("Roll back")
    console.sees(first, "dialog")
    third = deploy()
    console.click("Roll back", "dialog")
    console.sees("Another version of unit has been deployed")
    console.sees(third, "td[data-label=Version] div")
    console.click("Roll back")
    console.click("Roll back", "dialog")
    console.sees(second, "td[data-label=Version] div")


def test_an_archive_that_was_saved_again_is_named(console, tmp_path):
    (archive := tmp_path / "shop.zip").write_bytes(b"first")
    console.open("assemblies")
    console.find("#archives").send_keys(str(archive))
    archive.write_bytes(pack(EXAMPLES / "shop").content)
    console.click("Deploy")
    console.sees("shop.zip was changed or moved after you chose it", ".report")


def test_check_tells_of_a_folder_that_does_not_exist(console, tmp_path):
    (tmp_path / "shop.zip").write_bytes(pack(EXAMPLES / "shop").content)
    console.open("assemblies")
    console.find("#archives").send_keys(str(tmp_path / "shop.zip"))
    console.find("#values").send_keys(f"DropInDirectory={tmp_path / 'nowhere'}")
    console.click("Check")
    console.sees("nowhere", ".report.warn")
