"""Rejected rows on their way back to whoever sent them."""

from __future__ import annotations

import re
from itertools import islice
from pathlib import Path, PurePosixPath

from sidings.api import Context, Message, Rejected, crash_point
from sidings_components.job.orders import Order, Outcome
from sidings_components.job.rejects import faults_beside
from sidings_components.job.rules import Rules
from sidings_kit.records.faults import counted

OUTPUT = "rejects"
REJECTED_BEFORE = "it was rejected when the file first loaded, and may have been sent again since."

_MARK = "-rejected"
_SUFFIXES = r"(?:\.[A-Za-z]\w{0,9}){0,2}$"
_LONGEST_STEM = 200
_REASONS_SHOWN = 20


def report_name(name: str) -> str:
    """With `replace-by`, rejected rows must not pass for the file that they came from."""
    stem, suffixes = re.split(f"(?={_SUFFIXES})", name, maxsplit=1)
    return stem.encode()[:_LONGEST_STEM].decode(errors="ignore") + _MARK + suffixes


def path_for(rules: Rules, receipt: str, name: str) -> Path | None:
    """Where a file's rejected rows go. The name stays where it can, so that the fixed file meets the same rules."""
    name = PurePosixPath(name).name
    kept_as = (report_name(name) if rules.replace_by else name).lstrip(".") or "rows.csv"
    return rules.rejects and rules.rejects / receipt / kept_as


def refuse_report(order: Order) -> None:
    if order.rules.replace_by and re.search(_MARK + _SUFFIXES, order.file.name, re.IGNORECASE):
        raise Rejected(
            f"{order.file.name} is a report of rejected rows, which must not replace a whole file. Nothing was "
            "loaded. Correct those rows in the whole file, and send that again."
        )


def report(order: Order, outcome: Outcome, rows: Path, context: Context) -> Message:
    """Made from the files that were written before the commit, so that it can be made after a crash too."""
    name = order.file.name
    text = f"{name}: {counted(outcome.loaded, 'row')} loaded, and {outcome.rejected:,} rejected.\n"
    try:
        with faults_beside(rows).open(encoding="utf-8") as reasons:
            text += "\n" + "".join(islice(reasons, _REASONS_SHOWN))
        with (
            crash_point("the attaching of rejected rows"),
            rows.open("rb") as as_they_came,
            faults_beside(rows).open("rb") as all_reasons,
        ):
            attachments = [
                context.attach(rows.name, as_they_came),
                context.attach(faults_beside(rows).name, all_reasons, "text/plain; charset=utf-8"),
            ]
    except FileNotFoundError:
        attachments = []
        text += "\nThe rejected rows are no longer in the job's folder of rejects, so they are not attached.\n"
    else:
        remedy = "them in the whole file, and send that again" if order.rules.replace_by else "them, and send only them"
        text += f"\nThe rejected rows are attached, with all the reasons. Correct {remedy}.\n"
    facts = {"origin": order.file.origin, "file_name": name}
    counts = {"rows_loaded": outcome.loaded, "rows_rejected": outcome.rejected}
    properties = {**order.parts, **facts, **counts}
    return Message(text.encode(), "text/plain; charset=utf-8", properties, attachments=tuple(attachments))
