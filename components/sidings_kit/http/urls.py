"""The URL that a unit calls: sent as it is written, and shown without what may be a secret."""

import re
from urllib.parse import quote, unquote, urlsplit

from yarl import URL

_MASK = "***"
_SHORTEST = 5
_WORD = re.compile(r"[a-z]{0,12}")
_STRAY_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")


def as_written(url: str) -> URL:
    """Left to itself, yarl decodes %2F in a query, which changes a value and breaks a signature."""
    parsed, parts = URL(url), urlsplit(url)
    path, query = (quote(_STRAY_PERCENT.sub("%25", each), safe="%/?:@!$&'()*+,;=") for each in parts[2:4])
    return URL.build(scheme=parsed.scheme, authority=parsed.raw_authority, path=path, query_string=query, encoded=True)


class ShownUrl:
    """A webhook's path is its password, and nothing tells it from another path. So only a first plain word is shown."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        first, _, rest = parts.path.removeprefix("/").partition("/")
        shown, hidden = (f"/{first}", rest) if _WORD.fullmatch(first) else ("", parts.path)
        path = f"{shown.rstrip('/')}/{_MASK}" if hidden else parts.path
        self._name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"
        values = [each.partition("=")[2] or each for each in parts.query.split("&")]
        pieces = [each for each in (*re.split("[/:]", hidden), *values) if not _WORD.fullmatch(each)]
        self._masks = {
            spelling: mask
            for text, mask in [*((each, _MASK) for each in (*pieces, parts.query)), (parts.path, path)]
            for spelling in (text, unquote(text), quote(unquote(text), safe=""))
            if len(spelling) >= _SHORTEST
        }

    def __str__(self) -> str:
        return self._name

    def hide(self, text: str) -> str:
        """For the words of a server or a library, which may quote the URL."""
        for secret in sorted(self._masks, key=len, reverse=True):
            text = text.replace(secret, self._masks[secret])
        return text
