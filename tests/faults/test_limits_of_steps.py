"""Goes past the limits of jq, exports, polling, pages and mail, with the real command under caps on memory and time."""

import json

import pytest

from components.http.peers import Backend, answer
from components.mail.conftest import account, dovecot, smtp  # noqa: F401
from faults.test_limits import CAPS, MIB, only_reason, refusal
from mail_servers import mail
from servers import wait_until

KEEP = {"queue": {"name": "OUT"}}


def flow(victim, *steps, **source):
    body = {"steps": [*steps, KEEP]} | ({"from": source} if source else {})
    (victim.folder / "large.yaml").write_text(json.dumps({"flows": {"large": body}}))
    return "large.yaml"


def held_reason(victim, step, content="{}", **faults):
    (victim.folder / "message").write_text(content)
    assert victim.run("deploy", flow(victim, step)) == 0, victim.log
    assert victim.run("send", "large", "message", caps=CAPS) == 0, victim.log
    refusal(victim, "run", "--once", **faults)
    return only_reason(victim)


def wait_for_status(victim, text, **source):
    """For a source, which has no message to hold."""
    victim.start("run", flow(victim, **source), caps=CAPS)
    wait_until(lambda: victim.is_ready or not victim.is_alive)
    wait_until(lambda: not victim.is_alive or text in json.dumps(victim.ask("status")), pause=0.1)
    assert victim.is_alive and "Traceback" not in victim.log, victim.log[-3000:]


def numbers(columns, count):
    return f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {count}) SELECT {columns} FROM n"


def export(columns, count):
    return {"sql": {"url": "sqlite:///a.db", "statement": numbers(columns, count), "result": "csv", "split-by": "i"}}


STEPS = {
    "jq's result": ({"jq": {"program": f'"x" * {33 * MIB}'}}, "32 MiB"),
    "jq's count of results": ({"jq": {"program": "range(1e12)"}}, "100,000"),
    "the files of an export": (export("i", 10**9), "10,000"),
    "the small files of an export": (export("i, hex(zeroblob(30000)) AS z", 9000), "128 MiB"),
}


@pytest.mark.parametrize(("step", "says"), STEPS.values(), ids=STEPS)
def test_a_message_is_held(step, says, victim):
    (victim.folder / "a.db").touch()
    assert says in held_reason(victim, step)


def test_the_results_of_jq_together(victim):
    # To reach the real 256 MiB is too slow for the suite.
    shortened = {"sidings_components.jq.program.TOTAL_LIMIT": 4 * MIB}
    assert "4 MiB together" in held_reason(
        victim, {"jq": {"program": f'range(1e12) | "x" * {MIB}'}}, constants=shortened
    )


def test_rows_that_share_a_cursor(victim, sqlite):
    sqlite.run(f"CREATE TABLE t AS {numbers('i, 7 AS batch', 300_000)}")
    wait_for_status(
        victim, "100,000", sql={"url": sqlite.url, "query": "SELECT * FROM t", "cursor": "batch", "batch": 1000}
    )


@pytest.mark.parametrize(("size", "says"), [(1, "1,000"), (30 * MIB, "256 MiB")], ids=["count", "size"])
def test_pages_without_end(size, says, victim):
    with Backend() as server:
        padding = " " * size
        pages = range(1002 if size == 1 else 10)
        server.script = [answer(200, f'{{"next": "?page={n}"}}{padding}', "application/json") for n in pages]
        step = {"http": {"url": server.url, "method": "GET", "paging": {"by": "link", "next": "$Body/next"}}}
        assert says in held_reason(victim, step)


def mail_in_levels(count):
    start = "".join(f'Content-Type: multipart/mixed; boundary="b{n}-"\r\n\r\n--b{n}-\r\n' for n in range(count))
    end = "".join(f"\r\n--b{n}---" for n in reversed(range(count)))
    return f"From: lyon@shops.example\r\n{start}\r\nx{end}\r\n".encode()


def mail_in_parts(count):
    start = 'From: lyon@shops.example\r\nContent-Type: multipart/mixed; boundary="b"\r\n\r\n'
    return (start + "--b\r\n\r\nx\r\n" * count + "--b--\r\n").encode()


MAILS = {
    "parts": (lambda: mail_in_parts(1_000_000), "1,000"),
    "levels": (lambda: mail_in_levels(5000), "20"),
    "size": (lambda: mail(text="") + (b"x" * 1022 + b"\r\n") * 65 * 1024, "max-size"),
}


@pytest.mark.parametrize(("make", "says"), MAILS.values(), ids=MAILS)
def test_a_mail_stays_in_its_folder(make, says, victim, account):  # noqa: F811
    account.deliver(make())
    settings = {name: str(value) for name, value in account.settings(sender="*@shops.example").items() if value}
    wait_for_status(victim, says, mail=settings)
