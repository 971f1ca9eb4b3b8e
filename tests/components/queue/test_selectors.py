from sidings.api import Message


def send(wiring, *kinds):
    for number, kind in enumerate(kinds):
        wiring.node.send("Out", Message(b"%d" % number, properties={"kind": kind, "size": number}), order_key="one")


def test_units_share_a_queue_by_their_selectors_and_each_keeps_its_order(anywhere):
    anywhere.provider()
    reds = anywhere.consumer("Reds", selector="kind = 'red'")
    blues = anywhere.consumer("Blues", selector="kind = 'blue' AND size >= 0")
    send(anywhere, *["red", "blue"] * 30)
    anywhere.until(lambda: len(reds) + len(blues) == 60)

    assert anywhere.contents(reds) == [b"%d" % number for number in range(0, 60, 2)]
    assert anywhere.contents(blues) == [b"%d" % number for number in range(1, 60, 2)]
    assert anywhere.node.held() == []


def test_unwanted_messages_are_held_block_nothing_and_go_to_a_later_unit(anywhere):
    anywhere.provider()
    reds = anywhere.consumer("Reds", selector="kind = 'red'", batch_size=10)
    # More than the 200 after which ActiveMQ's own selectors stop looking.
    send(anywhere, *["green"] * 250, "red")

    assert anywhere.contents(anywhere.until(lambda: reds)) == [b"250"]
    held = anywhere.node.held()
    assert len(held) == 250
    assert f"No consumer of the queue {anywhere.name}" in held[0]["reason"]

    greens = anywhere.consumer("Greens", selector="kind = 'green'")
    anywhere.node.ask("retry", ids=[each["id"] for each in held])
    anywhere.until(lambda: len(greens) == 250)
    assert anywhere.node.held() == []


def test_a_unit_with_no_selector_gets_the_rest_even_if_it_came_first(anywhere):
    anywhere.provider()
    rest = anywhere.consumer("Rest")
    reds = anywhere.consumer("Reds", selector="kind = 'red'")
    send(anywhere, "red", "blue")
    anywhere.until(lambda: len(reds) + len(rest) == 2)
    assert (anywhere.contents(reds), anywhere.contents(rest)) == ([b"0"], [b"1"])


def test_what_a_stopped_unit_wants_waits_for_it_while_the_others_go_on(anywhere):
    anywhere.provider()
    reds = anywhere.consumer("Reds", selector="kind = 'red'")
    rest = anywhere.consumer("Rest")
    anywhere.node.drain()
    anywhere.node.ask("move", name="Reds", action="stop")
    send(anywhere, "red", "blue")
    anywhere.until(lambda: rest)
    assert (reds, anywhere.contents(rest), anywhere.node.held()) == ([], [b"1"], [])

    anywhere.node.ask("move", name="Reds", action="start")
    assert anywhere.contents(anywhere.until(lambda: reds)) == [b"0"]


def test_a_backlog_is_shared_rightly_after_a_restart(outside):
    reds = outside.consumer("Reds", selector="kind = 'red'")
    blues = outside.consumer("Blues", selector="kind = 'blue'")
    outside.provider(broker=outside.direct_url)
    outside.proxy.down()
    send(outside, "blue", "red", "blue")
    outside.node.drain()
    outside.proxy.restore()
    outside.node.restart()

    outside.until(lambda: len(reds) + len(blues) == 3)
    assert (outside.contents(reds), outside.contents(blues)) == ([b"1"], [b"0", b"2"])
    assert outside.proxy.connections == 1
