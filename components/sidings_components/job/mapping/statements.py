"""The little that must be known of a job's SQL before it runs. The database is what parses it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

_NEVER_COMMIT = ("INSERT", "UPDATE", "DELETE", "MERGE", "REPLACE", "WITH", "SELECT")
_STANDARD_TEXT = r"'[^']*+'"
_ESCAPING_TEXT = r"'(?:[^'\\]|\\.)*+'"
_TEXTS = {
    "postgresql": rf"[eE](?:{_ESCAPING_TEXT})++|{_STANDARD_TEXT}|(?P<tag>\$\w*\$).*?(?P=tag)",
    "mysql": rf'{_ESCAPING_TEXT}|"(?:[^"\\]|\\.)*+"',
}
# MySQL runs what is in /*! */, and PostgreSQL's comments nest, so neither is taken for a comment.
_BLOCK_COMMENT = r"/\*(?!M?!)(?:[^*/]|\*(?!/)|/(?!\*))*+\*/"
_LINE_COMMENTS = {"mysql": r"(?:--(?=\s)|#)[^\n]*", "postgresql": r"--[^\r\n]*"}
_NAME = r'(?:"[^"]+"|`[^`]+`|\w+)'
_WRITTEN = re.compile(
    r"\b(?:(?P<adds>(?:INSERT|REPLACE|MERGE)(?: OR \w+| IGNORE)?(?: INTO|(?! \()))|(?P<deletes>DELETE FROM)"
    r"|(?<!DO )(?<!KEY )(?<!FOR )(?<!THEN )UPDATE(?: OR \w+| IGNORE)?)"
    rf"(?: ONLY)? (?P<table>{_NAME}(?: \. {_NAME})?)",
    re.IGNORECASE,
)
_MEETING = re.compile(
    r"\b(?:ON CONFLICT|ON DUPLICATE KEY|OR REPLACE|REPLACE INTO|IGNORE|MERGE|NOT EXISTS|NOT IN|EXCEPT)\b", re.IGNORECASE
)


class Token(NamedTuple):
    kind: str
    text: str


class Sql:
    """A statement, or the condition of a rule."""

    def __init__(self, text: str, dialect: str) -> None:
        self._dialect = dialect
        found = _grammar(dialect).finditer(text)
        self._tokens = [Token(str(each.lastgroup), each[0]) for each in found]
        while self._tokens and (self._tokens[-1].kind == "space" or self._tokens[-1].text == ";"):
            self._tokens.pop()
        self._code = ["''" if kind == "text" else each for kind, each in self._tokens if kind != "space"]
        self.parameters = [each[1:] for kind, each in self._tokens if kind == "parameter"]
        self.names = [each.strip('"`') for kind, each in self._tokens if kind == "name"]
        """Of tables and columns, among other words."""
        written = list(_WRITTEN.finditer(" ".join(self._code)))
        self.changes = [each["table"].replace(" . ", ".") for each in written]
        """The tables that it plainly writes to."""
        self.adds_to = [each["table"].replace(" . ", ".") for each in written if each["adds"]]
        self.deletes_from = [each["table"].replace(" . ", ".") for each in written if each["deletes"]]
        self.meets_existing_rows = bool(_MEETING.search(" ".join(self._code)))
        """It says what becomes of a row that is there already."""

    @property
    def is_never_null(self) -> bool:
        """True of a lone EXISTS or NOT EXISTS."""
        code = [each.upper() for each in self._code]
        start = 2 if code[:1] == ["NOT"] else 1
        return code[start - 1 : start + 1] == ["EXISTS", "("] and 0 not in self._depths()[start:-1]

    def check_as_statement(self) -> None:
        """Raises `ValueError`, as does `check_as_condition`."""
        first = next((each.upper() for each in self._code if each != "("), "")
        if first not in _NEVER_COMMIT:
            raise ValueError(
                f'a statement that begins with "{first[:20]}" could commit by itself, and leave a file half loaded. '
                f"Use {', '.join(_NEVER_COMMIT[:-1])} or {_NEVER_COMMIT[-1]}."
            )
        if ";" in self._code:
            raise ValueError("this holds several statements, and one of them could commit. Give each by itself.")
        self.check_as_condition()

    def check_as_condition(self) -> None:
        depths = self._depths() or [0]
        if any(kind == "unclosed" for kind, _ in self._tokens):
            raise ValueError("a quote or a comment is not closed, or a comment is nested or holds code.")
        if min(depths) < 0 or depths[-1]:
            raise ValueError("its brackets do not match.")
        if ";" in self._code or not self._code:
            raise ValueError("write one condition, as it would stand after WHERE.")

    def bind(self, values: Mapping[str, str]) -> tuple[str, list[str]]:
        """For the bare driver. Each use of a parameter is bound by itself, so that it takes the type of its place."""
        mark, percent = ("?", "%") if self._dialect == "sqlite" else ("%s", "%%")
        text = "".join(mark if kind == "parameter" else each.replace("%", percent) for kind, each in self._tokens)
        return text, [values[each] for each in self.parameters]

    def _depths(self) -> list[int]:
        return list(accumulate((each == "(") - (each == ")") for each in self._code))


parsed = lru_cache(maxsize=256)(Sql)


@lru_cache
def _grammar(dialect: str) -> re.Pattern[str]:
    line_comment = _LINE_COMMENTS.get(dialect, r"--[^\n]*")
    kinds = {
        "space": rf"\s+|{line_comment}|{_BLOCK_COMMENT}",
        "text": _TEXTS.get(dialect, _STANDARD_TEXT),
        "parameter": r"(?<![\w:]):[^\W\d]\w*",
        "name": _NAME,
        "unclosed": r"""['"`].*|/\*.*""",
        "sign": ".",
    }
    return re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in kinds.items()), re.DOTALL)
