"""A file of flows where any assembly may stand."""

import json
import urllib.error
import urllib.request
import zipfile

import pytest

import archives
from flow_files import write_flows
from processes import EXAMPLES
from servers import wait_until
from sidings.api import DescriptorError
from sidings.testing.cases import run_cases


def test_hot_deploy_follows_a_flow_and_its_files(node):
    folder = node.node.home.path / "deploy"

    def settle():
        for _ in ("sees it", "finds it unchanged"):
            node.node.do_chores()
        return node.ask("status")

    flow = write_flows(folder, "a: {steps: {jq: {file: add.jq}}}")
    assert "line 2: flow a, step jq:" in settle()["problems"][0]
    for program, result in ((". + 1", 2), (". + 10", 11)):
        (folder / "add.jq").write_text(program)
        assert settle()["problems"] == []
        assert node.call("a", "1").json == result
    flow.unlink()
    assert settle()["assemblies"] == []


def test_a_renamed_file_is_told_which_assembly_has_its_flow(node, tmp_path):
    flow = "sales: {steps: [jq: {program: .}, queue: {name: OUT}]}"
    node.deploy(write_flows(tmp_path, flow, name="old"))
    with pytest.raises(DescriptorError) as refusal:
        node.deploy(write_flows(tmp_path, flow, name="new"))
    [problem] = str(refusal.value).splitlines()
    assert 'new.yaml, line 2: the assembly "old" has a flow named "sales" too.' in problem
    node.ask("undeploy", name="old")
    node.deploy(tmp_path / "new.yaml")


def test_a_component_from_an_archive_is_a_step(node, tmp_path):
    node.install(archives.write(tmp_path / "greeter.zip", archives.greeter("greeter", "one")))
    node.deploy(write_flows(tmp_path, "a:\n  steps:\n    - greeter:\n    - queue: {name: OUT}"))
    node.send("a", "<a/>")
    assert [each.content for each in node.take("OUT")] == [b"one"]


def test_the_webhook_over_http(live_node, sqlite):
    assert len((EXAMPLES / "webhook/webhook.yaml").read_text().splitlines()) <= 35
    live_node.deploy(EXAMPLES / "webhook", DatabaseUrl=sqlite.url)
    [url] = [url for each in live_node.ask("status")["endpoints"] for url in each["urls"]]

    def post(order):
        request = urllib.request.Request(url, json.dumps(order).encode(), {"Content-Type": "application/json"})
        with urllib.request.urlopen(request) as response:
            return response.status

    lines = [{"sku": "001", "quantity": 2}, {"sku": "002", "quantity": 1, "kind": "download"}]
    order = {"id": "A", "customer": {"name": "Ada"}, "lines": lines}
    assert [post(order), post(order)] == [204, 204]
    with pytest.raises(urllib.error.HTTPError, match="400") as refused:
        post({"id": "B"})
    with refused.value as response:
        assert json.load(response)["valid"] is False
    wait_until(lambda: not any(each["waiting"] for each in live_node.ask("status")["endpoints"]))
    assert [each.json["sku"] for each in live_node.take("DOWNLOADS")] == ["002"]
    assert sqlite.run("SELECT * FROM order_lines") == [("A", "Ada", "001", 2)]


def test_a_packaged_flow_is_a_standard_archive_that_passes_the_same_cases(site):
    assert "--set DatabaseUrl=" in site.run("new", "webhook", "hook").stdout
    site.run("package", "hook", "-o", "hook.zip")
    with zipfile.ZipFile(site.folder / "hook.zip", "a") as archive:
        assert {"META-INF/jbi.xml", "orders.sql.zip"} < set(archive.namelist())
        assert not [name for name in archive.namelist() if name.endswith(".yaml")]
        archive.write(site.folder / "hook/cases.txt", "cases.txt")
    assert {each.failure for each in run_cases(site.folder / "hook.zip")} == {""}
    assert site.json("inspect", "hook/webhook.yaml")["units"][1]["name"] == "orders:validation"


def test_the_schema_knows_a_component_from_an_archive(node, tmp_path):
    node.install(archives.write(tmp_path / "greeter.zip", archives.greeter("greeter", "one")))
    schema = json.loads(node.ask("schema", component="flows")["text"])
    assert {"greeter", "split"} < schema["definitions"]["steps"]["else"]["properties"].keys()
