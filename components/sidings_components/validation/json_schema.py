"""Checks JSON against a JSON Schema, which may refer to files in its unit and to nothing else."""

import json
import re
from collections.abc import Hashable, Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

from jsonschema import Draft202012Validator, FormatChecker, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry, Resource
from referencing.exceptions import NoSuchResource, Unresolvable
from referencing.jsonschema import specification_with

from sidings.api import Context, DescriptorError, Message, Problem, Rejected
from sidings_components.validation.findings import CAUSE_LENGTH, FINDINGS_SHOWN, Finding
from sidings_kit.units.xml import UnitXml

_VALUE_LENGTH = 60
# The library recurses several times for each level, and a full stack also breaks any finalizer that runs on it.
_DEPTH_LIMIT = 100
_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)", re.ASCII)
# Named, since the library's own choice depends on what else is installed.
_FORMATS = FormatChecker(["date", "email", "ipv4", "ipv6", "regex", "uuid"])


@_FORMATS.checks("date-time", raises=ValueError)
def _is_date_time(value: object) -> bool:
    return not isinstance(value, str) or bool(
        _RFC_3339.fullmatch(value.upper()) and datetime.fromisoformat(value.upper())
    )


class JsonSchema:
    def __init__(self, path: Path, context: Context) -> None:
        files = _SchemaFiles(path, context)
        self.notices = files.notices
        checker = validators.extend(files.draft, {"uniqueItems": _unique_items})  # type: ignore[no-untyped-call]
        self._validator = checker({"$ref": files.main}, registry=files.registry, format_checker=_FORMATS)

    def findings(self, message: Message) -> list[Finding]:
        try:
            errors = list(islice(self._validator.iter_errors(_exact(message.json)), FINDINGS_SHOWN + 1))
            findings = [_finding(best_match([each]) or each) for each in errors[:FINDINGS_SHOWN]]
        except Rejected as error:
            return [Finding("", str(error))]
        except RecursionError:
            return [Finding("", "The schema refers to itself too often for this to be checked.")]
        except ArithmeticError:
            return [Finding("", "It has a number that is too long to be checked.")]
        return [*findings, Finding("", "and more")] if len(errors) > len(findings) else findings

    def report(self, message: Message, findings: Sequence[Finding], *, as_fault: bool) -> Message:
        errors = [{"path": place, "message": cause} for place, cause in findings]
        return message.with_json({"valid": not findings, "errors": errors})


class _SchemaFiles:
    """Reads a schema and all that it refers to. Raises `DescriptorError`."""

    def __init__(self, path: Path, context: Context) -> None:
        self._unit = UnitXml(context.unit_root, context.unit_name)
        self._resources: dict[str, Resource[Any]] = {}
        self._seen: set[int] = set()
        self.notices: list[Problem] = []
        self.draft: Any = None
        self.main = self._published = path.resolve().as_uri()
        # A schema with an $id names its neighbours relative to that.
        self._published = urljoin(self.main, self._retrieve(self.main).id() or "")
        self._resources[self._published] = self._resources[self.main]
        found = Registry(retrieve=self._retrieve).resolver().lookup(self._published)  # type: ignore[call-arg]
        self._follow(found.contents, found.resolver)
        self.registry: Registry[Any] = Registry().with_resources(self._resources.items()).crawl()
        self.main = self._published

    def _retrieve(self, uri: str) -> Resource[Any]:
        if uri not in self._resources:
            beside = uri.removeprefix(urljoin(self._published, "."))
            if (path := self._unit.find(urljoin(self.main, beside))) is None:
                raise NoSuchResource(ref=uri)  # type: ignore[call-arg]
            self._resources[uri] = self._read(path)
        return self._resources[uri]

    def _read(self, path: Path) -> Resource[Any]:
        try:
            schema = _exact(Message(path.read_bytes()).json)
        except Rejected as error:
            raise DescriptorError(self._problem(str(error), path)) from None
        # Where it finds $schema, the library goes back to its own class for that draft.
        named = schema.pop("$schema", None) if isinstance(schema, dict) else None
        draft = self.draft or Draft202012Validator
        if named:
            draft = validators.validator_for({"$schema": str(named)}, default=None)  # type: ignore[arg-type]
        if draft is None or self.draft not in (None, draft):
            text = (
                f'$schema is "{named}". Name one draft in all files, such as {Draft202012Validator.META_SCHEMA["$id"]}.'
            )
            raise DescriptorError(self._problem(text, path))
        self.draft = draft
        try:
            draft.check_schema(schema)
        except SchemaError as error:
            place, cause = _finding(error.context[0] if error.context else error)
            raise DescriptorError(self._problem(f"not a JSON Schema: {place or '/'}: {cause}", path)) from None
        return self._resource(schema)

    def _follow(self, schema: Any, resolver: Any) -> None:
        if not isinstance(schema, dict) or id(schema) in self._seen:
            return
        self._seen.add(id(schema))
        if "format" in schema and schema["format"] not in _FORMATS.checkers:
            text = f'the format "{schema["format"]}" is not checked. Add a pattern if it matters.'
            self.notices.append(self._problem(text, notice=True))
        for reference in (schema[keyword] for keyword in ("$ref", "$dynamicRef") if keyword in schema):
            try:
                found = resolver.lookup(reference)
            except Unresolvable as error:
                if isinstance(unreadable := getattr(error.__cause__, "__cause__", None), DescriptorError):
                    raise unreadable from None
                text = f'"{reference}" is not in the unit. Put a copy in the unit, and name it by a relative path.'
                raise DescriptorError(self._problem(text)) from None
            self._follow(found.contents, found.resolver)
        for part in self._resource(schema).subresources():
            self._follow(part.contents, resolver.in_subresource(part))

    def _resource(self, schema: Any) -> Resource[Any]:
        return specification_with(self.draft.ID_OF(self.draft.META_SCHEMA)).create_resource(schema)

    def _problem(self, text: str, path: Path | None = None, *, notice: bool = False) -> Problem:
        return Problem(self._unit.shown(path.as_uri() if path else self.main), None, text, notice)


class _Fraction(Decimal):
    """The library writes its messages with `repr`."""

    def __repr__(self) -> str:
        return str(self)


def _exact(value: Any, depth: int = 0) -> Any:
    """A copy in which 2.0 is an integer, as the standard has it."""
    if depth > _DEPTH_LIMIT:
        raise Rejected(f"It is nested too deep to be checked: the limit is {_DEPTH_LIMIT} levels.")
    if isinstance(value, dict):
        return {name: _exact(member, depth + 1) for name, member in value.items()}
    if isinstance(value, list):
        return [_exact(each, depth + 1) for each in value]
    if isinstance(value, Decimal):
        return int(value) if value.adjusted() < 100 and value == value.to_integral_value() else _Fraction(value)
    return value


def _unique_items(_: object, wanted: bool, items: object, __: object) -> Iterator[ValidationError]:
    """The library compares each object with every other, which a caller could keep going for hours."""
    if wanted and isinstance(items, list) and len(set(map(_hashable, items))) < len(items):
        yield ValidationError("It has the same item twice")


def _hashable(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((name, _hashable(member)) for name, member in value.items())
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    # To Python, true equals 1.
    return (bool, value) if isinstance(value, bool) else value


def _finding(error: ValidationError | SchemaError) -> Finding:
    """The place is a JSON Pointer. A cause begins with the value, which may be the whole message."""
    place = "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in error.absolute_path)
    cause, value = error.message, repr(error.instance)
    if cause.startswith(value):
        shown = json.dumps(error.instance) if error.instance is None or isinstance(error.instance, bool) else value
        cause = shown[:_VALUE_LENGTH] + ("..." if len(shown) > _VALUE_LENGTH else "") + cause[len(value) :]
    return Finding(place[:CAUSE_LENGTH].encode(errors="backslashreplace").decode(), cause[:CAUSE_LENGTH])
