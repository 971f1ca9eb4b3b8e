from pathlib import Path

from sidings.testing import Harness

HERE = Path(__file__).parent


def test_a_message_leaves_with_the_time_in_it(tmp_path):
    with Harness(tmp_path) as node:
        # After `pip install -e .`, every node has it already.
        if "my-component" not in [each["name"] for each in node.ask("components")]:
            node.install(HERE)
        node.deploy(HERE / "example")
        received = node.record("Next")

        node.clock.advance(90)
        node.send("MyComponent", "<order/>")
        node.drain()

        assert received[0].message.xml.findtext("stamped-at") == "2026-01-05T12:01:30+00:00"
