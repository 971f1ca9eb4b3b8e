"""Writes a proposal as a flow, with comments."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Iterator
from dataclasses import fields
from pathlib import PurePath

from sidings.api import redact
from sidings_components.job.sampling.proposal import Proposal
from sidings_kit.records.encodings import shown_name
from sidings_kit.records.rules import ReadingRules

INBOX = "inbox"
_SETTINGS = " " * 10


def database_setting(url: str) -> str:
    """The URL is the placeholder's default, unless it may hold a secret or cannot stand there."""
    is_plain = redact(url) == url and not re.search(r"[{}\\?;]|:[^/]*@", url)
    return f"${{DatabaseUrl:{url}}}" if is_plain else "${DatabaseUrl}"


def flow_text(name: str, sample_name: str, database: str, proposal: Proposal) -> str:
    suffixes = PurePath(sample_name).suffixes
    ending = "".join(suffixes[-2:] if sample_name.lower().endswith(".gz") else suffixes[-1:])
    lines = [
        *_comment(f"Loads files like {sample_name} into a table, each exactly once."),
        "flows:",
        f"  {name}:",
        "    from:",
        "      filetransfer:",
        f"        folder: {INBOX}",
        f"        filename: {_scalar('*' + (ending if re.fullmatch(r'([.][A-Za-z][A-Za-z0-9]*)+', ending) else ''))}",
        "    steps:",
        "      - job:",
        *(_SETTINGS + each for each in _job(database, proposal)),
    ]
    return "\n".join(lines) + "\n"


def _job(database: str, proposal: Proposal) -> Iterator[str]:
    rules = proposal.rules
    yield "# `--set DatabaseUrl=URL` fills this. For a URL with a password, use `--set-file DatabaseUrl=FILE`."
    yield f"database: {_scalar(database_setting(database))}"
    yield f"table: {_scalar(rules.table)}"
    said = {each.name: getattr(rules, each.name) for each in fields(ReadingRules) if each.name != "declared"}
    said |= {"encoding": rules.encoding and shown_name(rules.encoding).lower(), "rename": None}
    if said := {name.replace("_", "-"): value for name, value in said.items() if value not in (None, ())}:
        yield "# Every file is read as the sample is written."
    for name, value in said.items():
        yield f"{name}: [{', '.join(map(_scalar, value))}]" if isinstance(value, tuple) else f"{name}: {_scalar(value)}"
    if proposal.doubts:
        yield "# The sample could not settle:"
    for doubt in proposal.doubts:
        yield from _comment(f"- {doubt}")
    for name, choices in proposal.open_settings.items():
        yield from (f"# {name}: {each}" for each in choices)
    if rules.rename:
        yield "rename:"
    yield from (f"  - {{from: {_scalar(each.from_)}, to: {_scalar(each.to)}}}" for each in rules.rename)
    if rules.column:
        yield "# The first load creates the table with these. A code that may have leading zeros must be VARCHAR."
        yield "column:"
    yield from (f"  - {{name: {_scalar(each.name)}, type: {_scalar(each.type)}}}" for each in rules.column)


def _comment(text: str) -> list[str]:
    printable = "".join(each if each.isprintable() else " " for each in text)
    return textwrap.wrap(printable, 110, initial_indent="# ", subsequent_indent="#   ")


def _scalar(value: object) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return text if re.fullmatch(r"\w[\w.()-]*", text) else json.dumps(text, ensure_ascii=False)
