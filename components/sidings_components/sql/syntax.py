"""The little that must be known of a statement before it runs. The database is what parses it."""

import re

QUERIES = frozenset({"SELECT", "WITH", "VALUES", "TABLE", "SHOW"})
CHANGES = frozenset({"INSERT", "UPDATE", "DELETE", "MERGE", "REPLACE", "WITH", "CALL"})
TRANSACTION_CONTROL = frozenset({"BEGIN", "START", "COMMIT", "END", "ROLLBACK", "ABORT", "PREPARE"})

# Comments that the databases read differently are not passed over: MySQL runs /*! */, and PostgreSQL's nest.
_FIRST_WORD = re.compile(r"(?:[\s(]++|--[^\r\n]*+(?=\r?\n)|/\*(?![!]|M!)(?:[^*/]++|\*(?!/)|/(?!\*))*+\*/)*+(\w*)")
_QUOTED_OR_COMMENT = re.compile(r"""'[^']*+'?|"[^"]*+"?|`[^`]*+`?|--.*|/\*(?:[^*]++|\*(?!/))*+(?:\*/)?""")
_NOT_WORDS = re.compile(rf"{_QUOTED_OR_COMMENT.pattern}|:\w+")
_CHANGE = re.compile(
    r"\b(?:INSERT|REPLACE|MERGE)\s+INTO\b|\bINSERT\s+OR\b|\bDELETE\s+FROM\b|\)\s*UPDATE\b|\(\s*UPDATE\b"
)
_NOT_NAMES = re.compile(r"'[^']*+'?|--.*|/\*(?:[^*]++|\*(?!/))*+(?:\*/)?")
_NAME = r'"[^"]+"|`[^`]+`|\w+'
_TARGET = re.compile(
    rf"(?i)(?:(?:INSERT|REPLACE)(?:\s+\w+){{0,2}}?\s+INTO|UPDATE(?:\s+(?:OR\s+\w+|IGNORE|ONLY))?)"
    rf"\s+(?P<table>(?:{_NAME})(?:\.(?:{_NAME}))?)"
)
_VALUES = re.compile(r"(?i)(?:\s+AS\s+\w+)?\s*(?:\((?P<names>[^()]*)\))?\s*(?:OVERRIDING\s+\w+\s+VALUE\s+)?VALUES\b")
_ROW = re.compile(r"\s*,?\s*\(([^()]*)\)")
_ASSIGNMENT = re.compile(
    rf"(?i)(?:\bSET\b|\bUPDATE\b|,)\s*({_NAME})\s*=\s*:(\w+)\s*(?=[,;]|$|(?:WHERE|FROM|ON|ORDER|LIMIT)\b)"
)
_BEFORE_CAST = re.compile(r"((?<![:\w\\']):\w+)(?=::)")
_LOCK = r"FOR\s+(?:UPDATE|NO\s+KEY|SHARE|KEY)|LOCK\s+IN"
_VOLATILE = re.compile(
    r"(?i)\b(?:(?:now|\w+_timestamp|sysdate|random|rand|uuid|gen_random_uuid)\(\)|(?:current_|local)time(?:stamp)?\b)|'now'"
)


def first_word(sql: str) -> str:
    found = _FIRST_WORD.match(sql)
    return found[1][:40].upper() if found else ""


def is_query(sql: str) -> bool:
    word = first_word(sql)
    return word in QUERIES and not (word == "WITH" and _CHANGE.search(_words(sql)))


def gives_rows(sql: str) -> bool:
    return is_query(sql) or first_word(sql) == "CALL" or bool(re.search(r"\bRETURNING\b", _words(sql)))


def holds_several(sql: str) -> bool:
    """Says no where a backslash or a dollar sign makes it uncertain what is quoted."""
    return "\\" not in sql and "$" not in sql and ";" in _words(sql).rstrip().rstrip(";")


def with_casts_apart(sql: str) -> str:
    """SQLAlchemy sees no parameter in :id::uuid, unless it stands apart from the cast."""
    return _BEFORE_CAST.sub(r"\1 ", sql)


def without_texts(sql: str) -> str:
    """Without its comments and what is in single quotes."""
    return _NOT_NAMES.sub(lambda found: "''" if found[0][0] == "'" else " ", sql)


def without_ending(sql: str) -> str:
    """Without its semicolon, so that more can follow on a new line."""
    words = _outermost(sql).rstrip()
    return sql[: len(words) - 1] if words.endswith(";") else re.sub(r";\s*$", "", sql)


def has_clause(sql: str, pattern: str) -> bool:
    return _clause(sql, pattern) < len(sql)


def split_lock(query: str) -> tuple[str, str]:
    """The query, and its closing FOR UPDATE or the like."""
    start = _clause(query := without_ending(query), _LOCK)
    return query[:start], query[start:]


def parameters_after_where(sql: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"(?<!:):(\w+)", sql[_clause(sql, "WHERE") :])))


def first_table(query: str) -> str:
    """Without its schema. Empty if the query reads from another query."""
    found = re.match(rf"(?i)FROM\s+(?:(?:{_NAME})\.)*({_NAME})", query[_clause(query, "FROM") :])
    return _unquoted(found[1]) if found else ""


def volatile_column(query: str) -> str | None:
    """What the query selects that changes by itself, as far as that is plain to see."""
    found = _VOLATILE.search(query[: _clause(query, "FROM")])
    return found[0] if found and first_word(query) == "SELECT" else None


def _clause(sql: str, pattern: str) -> int:
    """Where the statement's own clause begins, or else its length."""
    found = re.search(rf"(?i)(?<![\w.:])(?:{pattern})\b", _outermost(sql))
    return found.start() if found else len(sql)


def _outermost(sql: str) -> str:
    """With spaces in place of comments, and of what is in quotes or brackets."""
    kept, depth = [], 0
    for part in re.split(r"([()])", _QUOTED_OR_COMMENT.sub(lambda found: " " * len(found[0]), sql)):
        depth += part == "("
        kept.append(" " * len(part) if depth else part)
        depth -= part == ")"
    return "".join(kept)


def _words(sql: str) -> str:
    return _NOT_WORDS.sub(" ", sql).upper()


def destinations(sql: str) -> tuple[str, list[tuple[str, str | int]]]:
    """The table of an INSERT or UPDATE, and each parameter that is a whole value of it, with its column or position."""
    if "\\'" in sql or re.search(r"\$\w*\$", sql):
        return "", []  # It is uncertain what is quoted.
    sql = without_texts(sql).strip()
    target = _TARGET.match(sql)
    if not target:
        return "", []
    rest = _flattened(sql[target.end() :])
    found: list[tuple[str, str | int]] = []
    if listed := _VALUES.match(rest):
        names = [_unquoted(each) for each in re.findall(_NAME, listed["names"] or "")]
        rest = rest[listed.end() :]
        while row := _ROW.match(rest):
            for position, value in enumerate(re.sub('"[^"]*"', "_", row[1]).split(",")):
                if (parameter := re.fullmatch(r"\s*:(\w+)\s*", value)) and (not names or position < len(names)):
                    found.append((parameter[1], names[position] if names else position))
            rest = rest[row.end() :]
    # Outside brackets, only an assignment can follow these words or a comma.
    rest = re.sub(r"\([^()]*\)", "()", rest)
    rest = re.split(r"(?i)\bRETURNING\b", rest)[0]
    if assignments := re.search(r"(?is)\b(?:SET|UPDATE)\b.*", rest):
        found += [(parameter, _unquoted(name)) for name, parameter in _ASSIGNMENT.findall(assignments[0])]
    return target["table"], found


def _flattened(sql: str) -> str:
    """Without what lies in brackets within brackets."""
    kept, depth = [], 0
    for part in re.split(r"([()])", sql.replace("[", "(").replace("]", ")")):
        depth += part == "("
        kept.append(part if depth < 2 else "_")
        depth -= part == ")"
    return "".join(kept)


def _unquoted(name: str) -> str:
    return name.strip('"`').lower()
