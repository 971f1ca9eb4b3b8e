"""The little that must be known of a statement before it runs. The database is what parses it."""

import re

QUERIES = frozenset({"SELECT", "WITH", "VALUES", "TABLE", "SHOW"})
CHANGES = frozenset({"INSERT", "UPDATE", "DELETE", "MERGE", "REPLACE", "WITH", "CALL"})
TRANSACTION_CONTROL = frozenset({"BEGIN", "START", "COMMIT", "END", "ROLLBACK", "ABORT", "PREPARE"})

# Comments that the databases read differently are not passed over: MySQL runs /*! */, and PostgreSQL's nest.
_FIRST_WORD = re.compile(r"(?:[\s(]++|--[^\r\n]*+(?=\r?\n)|/\*(?![!]|M!)(?:[^*/]++|\*(?!/)|/(?!\*))*+\*/)*+(\w*)")
_NOT_WORDS = re.compile(r"""'[^']*+'?|"[^"]*+"?|`[^`]*+`?|--.*|/\*(?:[^*]++|\*(?!/))*+(?:\*/)?|:\w+""")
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


def _words(sql: str) -> str:
    return _NOT_WORDS.sub(" ", sql).upper()


def destinations(sql: str) -> tuple[str, list[tuple[str, str | int]]]:
    """The table of an INSERT or UPDATE, and each parameter that is a whole value of it, with its column or position."""
    if "\\'" in sql or re.search(r"\$\w*\$", sql):
        return "", []  # It is uncertain what is quoted.
    sql = _NOT_NAMES.sub(lambda found: "''" if found[0][0] == "'" else " ", sql).strip()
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
