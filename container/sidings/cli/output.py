"""Prints for people and for scripts. What came from a message cannot steer the terminal."""

import json
import re
import sys
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import click

from sidings.admin.times import duration

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def say(text: str) -> None:
    """To standard error: what is not the result."""
    click.echo(harmless(text), err=True)


def print_text(text: str = "") -> None:
    click.echo(harmless(text))


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def print_content(content: bytes) -> None:
    """Byte for byte, unless a terminal is looking."""
    stream = sys.stdout.buffer
    if stream.isatty():
        print_text(content.decode(errors="backslashreplace").removesuffix("\n"))
    else:
        stream.write(content)
        stream.flush()


def print_table(rows: Sequence[Mapping[str, Any]]) -> None:
    lines = [
        [name.replace("_", " ").upper() for name in rows[0]],
        *([_cell(value) for value in row.values()] for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        text = "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip()
        click.secho(text, bold=number == 0)


def _cell(value: object) -> str:
    if isinstance(value, list | tuple):
        value = ", ".join(map(str, value))
    text = "-" if value in (None, "") else "yes" if value is True else "no" if value is False else str(value)
    first, more, _ = harmless(text).replace("\t", " ").partition("\n")
    return first + (" …" if more else "")


def local_time(iso: str) -> str:
    return datetime.fromisoformat(iso).astimezone().strftime("%Y-%m-%d %H:%M:%S")


def age(iso: str) -> str:
    return duration((datetime.now(UTC) - datetime.fromisoformat(iso)).total_seconds())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
