"""Keeps passwords out of logs, the journal and reasons."""

from __future__ import annotations

import re

_MASK = "***"
# Masking a shorter word would garble messages, and so give the word away.
_SHORTEST = 5
# Advice on how to give a password has … or FILE in its place.
_PASSWORDS = re.compile(r"(://[^/:@\s]*:)\S+(?=@)|((?i:password|pwd)=)(?!(?:…|FILE)(?!\S))[^&;\s]+")
_known: set[str] = set()


class Secret(str):
    """The type of a setting whose value must not be shown. A URL needs none: its password is found by shape."""

    __slots__ = ()

    def __new__(cls, value: str) -> Secret:
        if len(value) >= _SHORTEST:
            _known.add(str(value))
        return super().__new__(cls, value)

    def __repr__(self) -> str:
        return _MASK


def redact(text: str) -> str:
    for secret in sorted(_known, key=len, reverse=True):
        text = text.replace(secret, _MASK)
    return _PASSWORDS.sub(lambda found: (found[1] or found[2]) + _MASK, text)
