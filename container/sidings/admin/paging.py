"""What the lists share: a `search`, an `offset` and a `limit`."""

from collections.abc import Sequence
from typing import Annotated, Any

import sqlalchemy as sa
from msgspec import Meta

from sidings.deployment.refusals import WrongUsage
from sidings.store.search import Search

Offset = Annotated[int, Meta(ge=0, le=2**31)]
Limit = Annotated[int, Meta(ge=0, le=1000)]
_WORD_LIMIT = 50


def search_for(text: str) -> Search:
    if len((search := Search(text)).words) > _WORD_LIMIT or len(text) > 2000:
        raise WrongUsage(f"A search may have {_WORD_LIMIT} words, and 2,000 characters.")
    return search


def holds_words(search_text: sa.ColumnElement[str], search: Search) -> sa.ColumnElement[bool]:
    """`Search.matches`, for the store to work out."""
    return sa.and_(sa.true(), *(search_text.contains(word, autoescape=True) for word in search.words))


def page_of(rows: Sequence[Any], offset: int, limit: int) -> dict[str, Any]:
    return {"rows": rows[offset : offset + limit], "total": len(rows)}
