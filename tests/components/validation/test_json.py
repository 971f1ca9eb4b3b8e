import json
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

from components.http.peers import Backend, urls_of
from sidings.api import DescriptorError

LINE = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "properties": {"quantity": {"type": "integer", "minimum": 1}, "price": {"type": "number", "multipleOf": 0.01}},
}
ORDER = {
    "required": ["id"],
    "properties": {
        "at": {"format": "date-time"},
        "lines": {"type": "array", "uniqueItems": True, "items": {"$ref": "parts/line.json"}},
        "next": {"$ref": "#"},
    },
}


def deploy(node, schema=ORDER, line=LINE, more=""):
    return node.deploy_services(
        '<provides interface-name="my:V" service-name="my:V" endpoint-name="main">'
        f"<validation:schema>order.json</validation:schema></provides>{more}",
        files={
            "order.json": schema if isinstance(schema, str) else json.dumps(schema),
            "parts/line.json": json.dumps(line),
        },
    )


def errors(node, content):
    verdict = node.call("V", content, operation="validate").json
    assert verdict["valid"] == (not verdict["errors"])
    return [(each["path"], each["message"]) for each in verdict["errors"]]


@pytest.mark.parametrize(
    "about", [{}, {"$id": "https://shop.example/schemas/order.json"}, {"$id": "order.json"}], ids=["bare", "id", "name"]
)
def test_findings_have_places_and_causes_and_numbers_are_exact(node, about):
    deploy(node, about | ORDER)
    assert errors(node, '{"id": 1, "at": "2026-01-05T12:00:00Z", "lines": [{"quantity": 2.0, "price": 19.99}]}') == []
    assert errors(node, '{"at": "2026-02-30T12:00:00Z", "lines": [{"quantity": null}, {"price": 0.105}]}') == [
        ("", "'id' is a required property"),
        ("/at", "'2026-02-30T12:00:00Z' is not a 'date-time'"),
        ("/lines/0/quantity", "null is not of type 'integer'"),
        ("/lines/1/price", "0.105 is not a multiple of 0.01"),
    ]


def test_awkward_content_gets_a_short_verdict(node):
    deploy(node, {"$schema": LINE["$schema"]} | ORDER)
    assert "Not usable as JSON" in errors(node, "<order/>")[0][1]
    assert "too long" in errors(node, '{"id": 1, "lines": [{"price": 1e999999}]}')[0][1]
    assert errors(node, '{"id": 1, "next":' * 99 + '{"id": 1}' + "}" * 99) == []
    assert "the limit is 100 levels" in errors(node, '{"id": 1, "next":' * 100 + '{"id": 1}' + "}" * 100)[0][1]
    assert errors(node, json.dumps({"id": 1, "lines": "x" * 9999}))[0][1] == f"'{'x' * 59}... is not of type 'array'"
    found = errors(node, json.dumps({"id": 1, "lines": [{"quantity": -n} for n in range(30_000)]}))
    assert (len(found), found[-1]) == (21, ("", "and more"))
    assert errors(node, '{"id": 1, "lines": [{"a": 1}, {"a": true}]}') == []
    assert errors(node, '{"id": 1, "lines": [{"a": 1, "b": 2}, {"b": 2, "a": 1.0}]}')[0][0] == "/lines"


def test_over_http_an_invalid_request_gets_400_and_a_valid_one_goes_on(node):
    deploy(node, more='<consumes interface-name="my:Next" service-name="my:Next"/>')
    received = node.record("Next")
    node.deploy_services(
        '<consumes interface-name="my:V" service-name="my:V"><s:mep>RobustInOnly</s:mep>'
        "<http:path>/orders</http:path></consumes>",
        name="in",
    )
    [url] = urls_of(node)
    with pytest.raises(HTTPError) as refused:
        urlopen(url, b'{"id": 1, "lines": [{"quantity": 0}]}')
    assert (refused.value.status, refused.value.headers["Content-Type"]) == (400, "application/json")
    assert json.load(refused.value)["errors"] == [
        {"path": "/lines/0/quantity", "message": "0 is less than the minimum of 1"}
    ]
    assert urlopen(url, b'{"id": 2}').status == 204
    assert (node.held(), [each.message.json for each in received]) == ([], [{"id": 2}])


def test_a_reference_never_leaves_the_unit(node, tmp_path):
    (outside := tmp_path / "line.json").write_text("{}")
    with Backend() as server:
        for reference in f"{server.url}/line.json", outside.as_uri(), "../line.json", "#/$defs/missing":
            with pytest.raises(DescriptorError, match="is not in the unit"):
                deploy(node, line={"$ref": reference} if "//" in reference else {"$ref": f"../{reference}"})
        assert not server.requests


def test_a_wrong_schema_is_refused_and_an_unchecked_format_reported(node):
    for arguments, problem in [
        ({"schema": '{"type":\n}'}, "order.json: Not usable as JSON: .* line 2"),
        ({"line": {"type": "text"}}, "parts/line.json: not a JSON Schema: /type: 'text' is not one of"),
        ({"line": {"pattern": "("}}, "/pattern"),
        ({"line": {"$schema": "http://json-schema.org/draft-07/schema#"}}, "Name one draft"),
        ({"schema": {"$schema": "draft-99"}}, "Name one draft"),
    ]:
        with pytest.raises(DescriptorError, match=problem):
            deploy(node, **arguments)
    older = {"$schema": "http://json-schema.org/draft-07/schema#", "items": [{"format": "iban", "type": "string"}]}
    [notice] = deploy(node, older)
    assert 'order.json: notice: the format "iban" is not checked' in notice
    assert errors(node, "[1, 2]") == [("/0", "1 is not of type 'string'")]
