"""Checks the text of a path, and spells it out for libxml2, which knows nothing of its roots."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from lxml import etree

LENGTH_LIMIT = 4_096
NESTING_LIMIT = 32

BODY, ENVIRONMENT, PROPERTIES = "Body", "LocalEnvironment", "Properties"

_ROOTS = {f"${side}{root}": root for root in (BODY, ENVIRONMENT, PROPERTIES) for side in ("", "Input", "Output")}
# A range over all of Unicode would take the start of every command 30 ms to compile.
_NAME = r"(?:[A-Za-z_]|[^\x00-\x7f])(?:[A-Za-z0-9_.\-]|[^\x00-\x7f])*"
_QUALIFIED = rf"{_NAME}(?::{_NAME})?"
_TOKEN = re.compile(
    rf"""(?P<value>"[^"]*"|'[^']*'|[0-9]+\.?[0-9]*|\.[0-9]+)
    |(?P<root>\${_QUALIFIED})
    |(?P<name>{_NAME}:\*|{_QUALIFIED}|\*|\.\.?)
    |(?P<symbol>//|::|[!<>]=|[/()\[\]@,|+=<>-])
    |(?P<stray>[^ \t\r\n])""",
    re.VERBOSE,
)
_PLAIN_STEP = re.compile(rf"@ ({_QUALIFIED})|({_QUALIFIED}|\*)(?: \[ ([1-9][0-9]{{0,8}}) \])?")
_BARE_TRUTH = re.compile(r"=\s*(true|false)(?![\w.:-]|\s*[(/\[])", re.IGNORECASE)
_NODE_TESTS = ("node", "text", "comment", "processing-instruction")
_ARGUMENT_COUNTS = {
    name: counts
    for names, counts in (
        ("last position true false node text comment", range(1)),
        ("local-name namespace-uri name string string-length normalize-space number processing-instruction", range(2)),
        ("count id boolean not lang sum floor ceiling round", range(1, 2)),
        ("starts-with contains substring-before substring-after", range(2, 3)),
        ("substring", range(2, 4)),
        ("translate", range(3, 4)),
        ("concat", range(2, LENGTH_LIMIT)),
    )
    for name in names.split()
}


class PlainStep(NamedTuple):
    name: str
    """`{namespace}local`, or `*`."""
    position: int = 0
    """From 1, or 0 if none is given."""
    is_attribute: bool = False


class ParsedPath(NamedTuple):
    roots: tuple[str, ...]
    on_tree: str
    """XPath in which each root is a variable that holds the parent of its members."""
    on_xml: str
    """The same, where `$Body` holds an XML document's root element."""
    namespaces: tuple[tuple[str, str], ...]
    steps: tuple[PlainStep, ...] | None
    """None unless the path only goes down from one root by names and positions."""


class _Token(NamedTuple):
    kind: str
    text: str
    column: int


def bad_path(text: str, cause: str, column: int = 0) -> ValueError:
    shown = text if len(text) <= 100 else f"{text[:100]}..."
    return ValueError(f"Path {shown!r}{f', column {column}' if column else ''}: {cause}")


def parse_path(text: str, in_scope: Mapping[str, str]) -> ParsedPath:
    if len(text) > LENGTH_LIMIT:
        raise bad_path(text, f"it has more than {LENGTH_LIMIT:,} characters. Shorten it.")
    tokens = list(_tokens(text))
    _check_brackets(text, tokens)
    if found := _BARE_TRUTH.search(re.sub(r""""[^"]*"|'[^']*'""", "", text)):
        # XPath would look for an element of that name, and always find the comparison false.
        raise bad_path(text, f"{found[1]} needs quotes. Write = '{found[1].lower()}', or test the path alone.")
    namespaces = _used_namespaces(text, tokens, in_scope)
    try:
        etree.XPath(text, regexp=False)
    except (etree.XPathError, ValueError) as error:
        raise bad_path(text, f"not XPath 1.0 ({error}). A path looks like $Body/order/id.") from None
    pieces = list(_anchored(tokens))
    roots = tuple(dict.fromkeys(piece[1:] for piece in pieces if piece in _ROOTS))
    steps = _plain_steps(pieces, namespaces)
    # A plain path runs from the top of the document, with no variable to bind.
    on_xml = " ".join(pieces[1:] if steps else ("($Body/..)" if piece == "$Body" else piece for piece in pieces))
    return ParsedPath(roots, " ".join(pieces), on_xml, tuple(sorted(namespaces.items())), steps)


def _tokens(text: str) -> Iterator[_Token]:
    """Tells names from operators, and functions from both, by the rules in section 3.7 of XPath 1.0."""
    after_operand = False
    for found in _TOKEN.finditer(text):
        token = _Token(found.lastgroup or "", found[0], found.start() + 1)
        if token.kind == "name" and after_operand and token.text in ("and", "or", "div", "mod", "*"):
            token = token._replace(kind="symbol")
        elif token.kind == "stray" or (after_operand and token.kind != "symbol"):
            advice = "Close the string." if token.text in "'\"" else "Check it against XPath 1.0."
            raise bad_path(text, f"unexpected {token.text[:40]!r}. {advice}", token.column)
        elif token.kind == "name" and text[found.end() :].lstrip().startswith("("):
            token = token._replace(kind="function")
        elif token.kind == "root" and token.text not in _ROOTS:
            cause = f"unknown root {token.text[:40]}. Begin with $Body/, $LocalEnvironment/ or $Properties/."
            raise bad_path(text, cause, token.column)
        after_operand = token.kind != "symbol" or token.text in (")", "]")
        yield token


def _check_brackets(text: str, tokens: list[_Token]) -> None:
    """Checks calls too, since libxml2 only finds a wrong one when some message leads it there."""
    opened: list[int] = []
    commas: list[int] = []
    for index, token in enumerate(tokens):
        if token.kind == "function" and token.text not in _ARGUMENT_COUNTS:
            raise bad_path(text, f"XPath 1.0 has no function {token.text[:40]}().", token.column)
        if token.text in ("(", "["):
            opened.append(index)
            commas.append(0)
            if len(opened) > NESTING_LIMIT:
                raise bad_path(text, f"brackets nest more than {NESTING_LIMIT} deep. Simplify it.", token.column)
        elif token.text == "," and commas:
            commas[-1] += 1
        elif token.text in (")", "]"):
            if not opened or tokens[opened[-1]].text + token.text not in ("()", "[]"):
                raise bad_path(text, f"this {token.text} closes nothing. Pair the brackets.", token.column)
            start = opened.pop()
            count = commas.pop() + (index > start + 1)
            called = tokens[start - 1]
            if start and called.kind == "function" and count not in _ARGUMENT_COUNTS[called.text]:
                raise bad_path(text, f"{called.text}() cannot take {count} argument(s).", called.column)
    if opened:
        raise bad_path(text, "this bracket is never closed. Close it.", tokens[opened[-1]].column)


def _used_namespaces(text: str, tokens: list[_Token], in_scope: Mapping[str, str]) -> dict[str, str]:
    known = {**in_scope, "xml": "http://www.w3.org/XML/1998/namespace"}
    used = {}
    for token in tokens:
        prefix, colon, _ = token.text.partition(":")
        if token.kind == "name" and colon:
            if not known.get(prefix):
                raise bad_path(text, f'unknown prefix "{prefix}". Declare it with xmlns:{prefix}="...".', token.column)
            used[prefix] = known[prefix]
    return used


def _begins_step(token: _Token) -> bool:
    return token.kind == "name" or token.text == "@" or (token.kind == "function" and token.text in _NODE_TESTS)


def _anchored(tokens: list[_Token]) -> Iterator[str]:
    """The tokens, with each root under its one name, and `$Body` before each path that begins at the document."""
    predicates = 0
    previous = _Token("symbol", "(", 0)
    for token, following in zip(tokens, [*tokens[1:], previous], strict=True):
        begins = previous.kind == "symbol" and previous.text not in (")", "]", "/", "//", "::", "@")
        predicates += (token.text == "[") - (token.text == "]")
        previous = token
        if token.kind == "root":
            yield f"${_ROOTS[token.text]}"
        elif begins and token.text == "/" and not _begins_step(following):
            yield "$Body"
        elif begins and token.text in ("/", "//"):
            yield from ("$Body", token.text)
        elif begins and not predicates and _begins_step(token):
            yield from ("$Body", "/", token.text)
        else:
            yield token.text


def _plain_steps(pieces: list[str], namespaces: Mapping[str, str]) -> tuple[PlainStep, ...] | None:
    root, *written = " ".join(pieces).split(" / ")
    if root not in _ROOTS:
        return None
    steps: list[PlainStep] = []
    for each in written:
        found = _PLAIN_STEP.fullmatch(each)
        if not found or (steps and steps[-1].is_attribute):
            return None
        prefix, _, local = (found[1] or found[2]).rpartition(":")
        name = f"{{{namespaces[prefix]}}}{local}" if prefix else local
        steps.append(PlainStep(name, int(found[3] or 0), bool(found[1])))
    return tuple(steps)
