"""The apostrophe that keeps a spreadsheet from running a cell of a CSV file as a formula."""

from __future__ import annotations

import re

# What already looks guarded is guarded again, so that taking one apostrophe off always gives the text back.
_NEEDS_GUARD = re.compile(r"'*(?:[=@\t\r]|[-+](?![0-9.,]*\Z))")


def needs_guard(text: str) -> bool:
    return bool(_NEEDS_GUARD.match(text))


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and needs_guard(text) else text
