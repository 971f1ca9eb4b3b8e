from xml.sax.saxutils import escape

import pytest

from sidings.api import JSON, DescriptorError, Message, Rejected

NEXT = '<consumes interface-name="my:Next" service-name="my:Next"/>'


def deploy(node, program="", more="", file=None):
    setting = "<jq:file>shape.jq</jq:file>" if file else f"<jq:program>{escape(program)}</jq:program>"
    node.deploy_services(
        f'<provides interface-name="my:J" service-name="my:J" endpoint-name="main">{setting}</provides>{more}',
        files={"shape.jq": file} if file else {},
    )


def run(node, content, **more):
    return node.call("J", Message(content.encode(), JSON, **more)).content.decode()


def test_it_reshapes_and_keeps_the_rest_of_the_message(node):
    deploy(node, '{order: .id, shop: $Properties.shop, file: $LocalEnvironment["File/Name"]} # a comment')
    message = Message('\ufeff{"id": "é"}'.encode(), JSON, {"shop": "12"}, {"File/Name": "a"}, (node.attach("a", b"1"),))
    assert node.call("J", message) == message.with_json({"order": "é", "shop": "12", "file": "a"})


def test_numbers_that_pass_through_keep_their_digits(node):
    deploy(node, '[.[] | if type == "string" then tonumber end]')
    numbers = "12345678901234567890123,19.90,-1234567890123456.789,0.00000001,0.30000000000000004,1E+1000"
    assert run(node, f'[{numbers},"9007199254740993"]') == f"[{numbers},9007199254740993]"


def test_a_computed_number_is_rounded_to_what_a_float_holds_or_refused(node):
    deploy(node, '[.[0] * .[1], "0.70000000000000004"]')
    for factors, product in ("19.90, 3", "59.7"), ("-0.1, 3", "-0.3"), ("4000000000000001, 2", "8000000000000002"):
        assert run(node, f"[{factors}]") == f'[{product},"0.70000000000000004"]'
    for number in "9007199254740993", "100000000000000000001", "1234567890123456.789", "1.000000000000000321", "1e999":
        with pytest.raises(Rejected, match="only 15 digits"):
            run(node, f"[{number}, 1]")


def test_each_result_of_a_one_way_message_goes_on_in_order(node):
    deploy(node, ".[] | select(. > 1)", NEXT)
    received = node.record("Next")
    for content in "[1]", "[3, 1, 2]":
        node.send("J", content, order_key="one")
    assert (node.held(), [each.message.json for each in received]) == ([], [3, 2])
    for content in "[1]", "[3, 2]":
        with pytest.raises(Rejected, match="the caller waits for one"):
            run(node, content)


@pytest.mark.parametrize(
    ("program", "content", "reason"),
    [
        (".", "<a/>", "Not usable as JSON"),
        (".", '{"a": 1, "a": 2}', '"a" twice'),
        (".", r'"\ud800"', "surrogate"),
        ('1, error("no such shop")', "1", "failed: no such shop"),
        ('1, ("no such shop" | halt_error)', "1", "failed: no such shop"),
        ("[sqrt]", "-1", "NaN"),
        ("repeat(1)", "1", "gave too much"),
        ("env.PATH", "", "cannot read the environment"),
        ('"shape" | modulemeta', "", "cannot read files"),
    ],
)
def test_a_failure_holds_the_message_and_sends_no_part_of_it(node, program, content, reason):
    deploy(node, program, NEXT)
    received = node.record("Next")
    node.send("J", content)
    [held] = node.held()
    assert reason in held["reason"]
    assert not received


def test_the_environment_is_empty_and_deep_json_stays_whole(node):
    deploy(node, file="\ufeffdef both: [$ENV, .];\r\nboth\r\n")
    deep = "[" * 400 + "]" * 400
    assert run(node, deep) == f"[{{}},{deep}]"


@pytest.mark.parametrize(
    ("file", "problem"),
    [
        (".a\n| lenght", "shape.jq, line 2: not a jq program: lenght/0 is not defined"),
        ("{a: .a,\nb:\n", "line 2: not a jq program: it ends too early"),
        ('include "other"; .', "line 1: not a jq program: a program cannot use modules"),
        ('import "other" as $data; $data', "cannot use modules"),
        ("'é'".encode("cp1252"), "not UTF-8"),
    ],
)
def test_a_wrong_program_is_refused_with_its_line(node, file, problem):
    with pytest.raises(DescriptorError, match=problem):
        deploy(node, file=file)
