import gc
import random
import threading

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import given
from hypothesis import strategies as st

from scripted import forward, output, provides
from servers import wait_until
from sidings.api import Address, Attachment, Exchange, Message, Pattern, Rejected
from sidings.bus.scheduler.work import Limits
from sidings.store import tables
from sidings.store.codec import decode_key, encode, encode_key
from sidings.store.database import StoreError
from sidings.testing import Harness

LARGE = random.Random(1).randbytes(2_500_000)
KEYS = st.lists(st.integers(-(2**63), 2**63) | st.text("a\0é\U0001f600", max_size=3), max_size=3).map(tuple)


def order(key):
    return [(isinstance(part, str), part) for part in key]


def blob_count(harness):
    gc.collect()
    harness.drain()
    store = harness.node.store
    if store.database.shared:
        return store.database.read("SELECT count(*) FROM sidings_blobs")[0][0]
    return len(list(store.blobs.folder.iterdir()))


def test_the_migrations_give_the_schema_of_the_tables(any_node):
    with any_node.node.store.database.connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": tables.VERSION_TABLE})
        assert context.get_current_revision() == tables.REVISION
        assert compare_metadata(context, tables.metadata) == []


def test_a_newer_store_is_refused(any_node):
    any_node.node.bus.write(
        lambda connection: connection.execute(sa.text("UPDATE sidings_version SET version_num = '9999'"))
    )
    with pytest.raises(StoreError, match="format 9999"):
        any_node.restart()


def test_an_exchange_of_the_first_format_is_read_whole(node):
    exchange = Exchange(
        "id",
        Address("{urn:a}S", "e", "{urn:a}I"),
        Message(b"<a/>", "text/xml", {"p": 1}, {"File/Name": "a"}, (Attachment("a", 1, "hash", inline=b"x"),)),
        *("op", Pattern.IN_OUT, "flow", "cause", "lyon", "key", True, 2, True),
    )
    stored = bytes.fromhex(
        "de000ca26964a26964a674617267657494a87b75726e3a617d53a165a87b75726e3a617d49a0a76d65737361676585a7636f6e74"
        "656e74c4043c612f3eaa6d656469615f74797065a8746578742f786d6caa70726f7065727469657381a17001ab656e7669726f6e"
        "6d656e7481a946696c652f4e616d65a161ab6174746163686d656e74739184a46e616d65a161a473697a6501a6736861323536a4"
        "68617368a6696e6c696e65c40178a96f7065726174696f6ea26f70a77061747465726ea5496e4f7574a4666c6f77a4666c6f77a5"
        "6361757365a56361757365a66f726967696ea46c796f6ea96f726465725f6b6579a36b6579a6737472696374c3a4686f707302a9"
        "636f6e6669726d6564c3"
    )
    assert node.node.store.codec.exchange(stored) == exchange


@given(st.lists(KEYS, max_size=8))
def test_keys_keep_their_value_and_their_order(keys):
    assert [decode_key(key) for key in sorted(map(encode_key, keys))] == sorted(keys, key=order)


def test_state_agrees_with_a_dictionary_whatever_is_committed_yet(any_node):
    model, checked = {}, []

    def handle(exchange, step):
        chance = random.Random(exchange.message.content)
        for _ in range(6):
            key = (chance.choice(["a", "a\0", "ab"]), chance.randrange(-20, 20))
            if chance.random() < 0.6:
                model[key] = chance.random()
                step.state.put(key, model[key])
            else:
                step.state.delete(key)
                model.pop(key, None)
        step.set_timer("not part of any scan", step.now.replace(year=2099))
        expected = sorted(model.items())
        checked.append(
            list(step.state.scan((), float)) == expected
            and list(step.state.scan(("a",), float, after=("a", 3)))
            == [e for e in expected if ("a", 3) < e[0] < ("a", 99)]
            and step.state.get(key, float) == model.get(key)
        )

    any_node.deploy_services(provides("A", handle, stateful=True))
    for round_ in range(3):
        any_node.ask("pause", endpoint="A")
        for number in range(40):
            any_node.send("A", f"{round_} {number}")
        any_node.ask("pause", endpoint="A", paused=False)
        any_node.drain()
    assert checked == [True] * 120


def test_a_value_deleted_twice_stays_deleted_while_its_steps_commit_one_by_one(scripted_node, monkeypatch):
    seen, store, go = [], scripted_node.node.store, threading.Semaphore(0)

    def handle(exchange, step):
        if exchange.operation == "read":
            # Now the first two steps are committed, and the second delete is not.
            wait_until(lambda: store.state_value("{urn:example}A:main", encode_key(("k",))))
            seen.append(step.state.get(("k",), int))
            go.release()
        elif exchange.operation == "put":
            step.state.put(("k",), 1)
        else:
            step.state.delete(("k",))

    def write(changes, *rest, real=store.write):
        if any(change.done for change in changes):
            wait_until(lambda: len(scripted_node.node.bus._scheduler._pending) + len(written) >= 2)
            written.append(changes)
            assert len(written) != 3 or go.acquire(timeout=30)
        return real(changes, *rest)

    written = []
    scripted_node.deploy_services(provides("A", handle, stateful=True))
    scripted_node.ask("pause", endpoint="A")
    for operation in ("delete", "put", "delete", "read"):
        scripted_node.send("A", "<a/>", operation=operation)
    monkeypatch.setattr(scripted_node.node.bus._scheduler, "_limits", Limits(commit_steps=1))
    monkeypatch.setattr(store, "write", write)
    scripted_node.ask("pause", endpoint="A", paused=False)
    scripted_node.drain()
    assert seen == [None]


def test_an_attachment_lives_until_its_last_reference_goes(any_node):
    def keep_then_release(exchange, step):
        if exchange.message.attachments:
            step.state.put(("kept",), exchange.message)
        else:
            step.send("out", step.state.get(("kept",), Message))
            step.state.delete(("kept",))

    def read(exchange, step):
        with exchange.message.attachments[0].open() as stream:
            stream.seek(2**20 - 2)
            read_back.append(stream.read(4) + (stream.seek(0) or stream.read()))

    read_back = []
    any_node.deploy_services(provides("A", keep_then_release, stateful=True) + output("B"), name="a")
    any_node.deploy_services(provides("B", read), name="b")
    any_node.send("A", Message(attachments=(any_node.attach("large", LARGE),)))
    assert blob_count(any_node) == 1
    any_node.restart()
    assert blob_count(any_node) == 1
    any_node.send("A", "<release/>")
    wait_until(lambda: blob_count(any_node) == 0)
    assert read_back == [LARGE[2**20 - 2 : 2**20 + 2] + LARGE]


def test_a_held_exchange_keeps_its_attachment_until_it_is_discarded(any_node):
    any_node.deploy_services(provides("A", forward))
    any_node.send("A", Message(attachments=(any_node.attach("large", LARGE),)))
    assert blob_count(any_node) == 1
    any_node.ask("discard", all=True)
    wait_until(lambda: blob_count(any_node) == 0)


def test_an_attachment_that_a_crash_left_behind_goes_at_the_next_start(node):
    (node.node.store.blobs.folder / "orphan").write_bytes(b"x")
    node.restart()
    assert blob_count(node) == 0


def test_odd_text_and_oversized_values_do_not_harm_the_store(any_node):
    def handle(exchange, step):
        if exchange.operation == "key":
            step.state.put(("k" * 3000,), 1)
        raise Rejected("NUL \0 and \udcff")

    any_node.deploy_services(provides("A", handle, stateful=True))
    any_node.send("A", "<a/>", order_key="\0" + "k" * 10_000)
    any_node.send("A", "<a/>", operation="key")
    assert [held["reason"][:20] for held in any_node.held()] == ["NUL \\0 and \\udcff", "A key of 3,002 bytes"]
    with pytest.raises(Rejected, match="64 MiB"):
        encode(Message(bytes(65 * 2**20)))


def test_a_damaged_row_is_held_and_the_others_flow(any_node):
    for content in ("first", "second"):
        any_node.send("{urn:example}A", content)
    damage = "UPDATE sidings_exchanges SET body = :junk WHERE position = (SELECT min(position) FROM sidings_exchanges)"
    any_node.node.bus.write(lambda connection: connection.execute(sa.text(damage), {"junk": b"\xc1"}))
    received = any_node.record("A")
    [held] = any_node.held()
    assert "Damaged" in held["reason"]
    any_node.ask("retry", ids=[held["id"]], content=b"mended")
    any_node.drain()
    assert [each.message.content for each in received] == [b"second", b"mended"]


def test_a_damaged_row_does_not_keep_an_embedded_queue_from_being_read(node):
    for content in ("first", "second"):
        node.put("Q", content)
    damage = "UPDATE sidings_exchanges SET body = x'c1' WHERE position = 1"
    node.node.bus.write(lambda connection: connection.execute(sa.text(damage)))
    assert [each.content for each in node.take("Q")] == [b"\xc1", b"second"]


def test_two_homes_cannot_share_a_sqlite_store(tmp_path, sqlite):
    with Harness(tmp_path / "a", store=sqlite.url), pytest.raises(Exception, match="only a PostgreSQL store"):
        Harness(tmp_path / "b", store=sqlite.url)
