"""Reads a file of flows into flows and their steps. docs/flows.md describes the form."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from sidings.descriptors.jbi import Descriptor
from sidings.descriptors.ports import ConsumesSettings, ProvidesSettings
from sidings.descriptors.problems import DescriptorError, Problem, suggestion
from sidings.descriptors.settings import Settings, fields_of
from sidings.descriptors.yaml_tree import Fields, Items, Node, Text, listed, read_yaml

NAME = re.compile(r"[^\W\d][\w-]{0,79}")
TO = "to"
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def is_flows(file_name: str) -> bool:
    return file_name.lower().endswith((".yaml", ".yml"))


def _names(settings: type[Settings]) -> tuple[str, ...]:
    return tuple(each.names[0] for each in fields_of(settings) if each.names[0] not in ("output", "su-interceptors"))


PROVIDING, SENDING = _names(ProvidesSettings), _names(ConsumesSettings)
SOURCE_KEYS = ("name", "outputs", *SENDING)
STEP_KEYS = tuple(dict.fromkeys([*SOURCE_KEYS, *PROVIDING]))
TO_KEYS = ("endpoint", *(each for each in SENDING if each not in ("workers", "retrypolicy")))


@dataclass(frozen=True)
class FlowStep:
    """A source, a step, or a `to`."""

    kind: str
    """A component's name, a short step's, or `to`."""
    name: str
    line: int
    settings: Node
    options: Fields
    """What stands beside the kind, for the container."""
    outputs: dict[str, list[FlowStep]]


@dataclass(frozen=True)
class Branch:
    when: Node | None
    steps: list[FlowStep]


@dataclass(frozen=True)
class Flow:
    name: str
    line: int
    sources: list[FlowStep]
    steps: list[FlowStep]


@dataclass(frozen=True, kw_only=True)
class Flows(Descriptor):
    kind = "flows"
    flows: tuple[Flow, ...]
    namespaces: dict[str, str]
    files: tuple[Text, ...]
    root: Node


def read_flows(content: bytes, file: str, name: str) -> Flows:
    reader, root = FlowReader(file), read_yaml(content, file)
    top = reader.fields(root, "the file", ("description", "namespaces", "files", "flows"))
    if "flows" not in top.values:
        raise reader.refusal(root.line, 'there are no flows. Begin with "flows:", and the name of a flow below it.')
    flows = reader.fields(top.values["flows"], '"flows"')
    prefixes = reader.fields(top.values.get("namespaces", Fields(line=1)), '"namespaces"').values
    files = listed(top.values.get("files", Items(line=1)))
    if not flows.values:
        raise reader.refusal(flows.line, "there are no flows.")
    return Flows(
        file=file,
        name=name,
        description=reader.text(top.values["description"], "description").value if "description" in top.values else "",
        problems=(),
        extensions=(),
        flows=tuple(reader.flow(each, flows.lines[each], body) for each, body in flows.values.items()),
        namespaces={reader.name(each, uri.line): reader.text(uri, each).value for each, uri in prefixes.items()},
        files=tuple(reader.text(each, "files") for each in files),
        root=root,
    )


class FlowReader:
    """Each method raises `DescriptorError` for what has the wrong shape."""

    def __init__(self, file: str) -> None:
        self._file = file

    def refusal(self, line: int, text: str) -> DescriptorError:
        return DescriptorError(Problem(self._file, line, text))

    def fields(self, node: Node, what: str, known: Collection[str] = ()) -> Fields:
        if not isinstance(node, Fields):
            raise self.refusal(node.line, f'{what} must be a mapping: lines of the form "key: value".')
        for key in node.values:
            if known and key not in known:
                hint = suggestion(key, known) or f" It takes: {', '.join(known)}."
                raise self.refusal(node.lines[key], f'{what} takes no "{key}".{hint}')
        return node

    def text(self, node: Node, key: str) -> Text:
        if not isinstance(node, Text) or not node.value:
            raise self.refusal(node.line, f'"{key}" needs one text. Put it in quotes if it begins with {{, [ or #.')
        if _NOT_IN_XML.search(node.value):
            raise self.refusal(node.line, f'"{key}" holds a control character.')
        return node

    def name(self, text: str, line: int) -> str:
        if not NAME.fullmatch(text):
            raise self.refusal(
                line, f'"{text[:80]}" will not do as a name. Use a letter, then letters, digits, - or _.'
            )
        return text

    def flow(self, name: str, line: int, node: Node) -> Flow:
        body = self.fields(node, f"the flow {self.name(name, line)}", ("from", "steps")).values
        if "steps" not in body:
            raise self.refusal(line, f'the flow {name} has no "steps".')
        sources = [self._step(each, is_source=True) for each in listed(body["from"])] if "from" in body else []
        return Flow(name, line, sources, self.steps(body["steps"]))

    def steps(self, node: Node) -> list[FlowStep]:
        steps = [self._step(each) for each in listed(node)]
        if not steps:
            raise self.refusal(node.line, "there are no steps here.")
        for each in steps[:-1]:
            if each.kind == TO:
                raise self.refusal(each.line, '"to" hands the message over, so it must be last. To go on, use "copy".')
        return steps

    def branches(self, step: FlowStep) -> Iterator[Branch]:
        for node in listed(step.settings):
            if isinstance(node, Fields) and {"when", "steps"} & node.values.keys():
                body = self.fields(node, f'a branch of "{step.kind}"', ("when", "steps")).values
                if "steps" not in body:
                    raise self.refusal(node.line, 'this branch has no "steps".')
                yield Branch(body.get("when"), self.steps(body["steps"]))
            else:
                yield Branch(None, self.steps(node))

    def _step(self, node: Node, *, is_source: bool = False) -> FlowStep:
        what = "a source" if is_source else "a step"
        if not isinstance(node, Fields):
            raise self.refusal(
                node.line, f'{what} is the name of a component, a colon, and its settings, or "to: FLOW".'
            )
        keys = SOURCE_KEYS if is_source else TO_KEYS if TO in node.values else STEP_KEYS
        kinds = [key for key in node.values if key not in keys]
        if not kinds:
            raise self.refusal(node.line, f"{what} needs a component. `sidings components` lists them.")
        if len(kinds) > 1:
            stray, hint = next(((each, hint) for each in kinds if (hint := suggestion(each, keys))), (kinds[1], ""))
            kind = next(each for each in kinds if each != stray)
            advice = f' If it is a setting of "{kind}", indent it further. If it is another step, begin it with "- ".'
            raise self.refusal(node.lines[stray], f'"{stray}" has no place beside "{kind}".{hint or advice}')
        [kind], options = kinds, dict(node.values)
        settings, name = options.pop(kind), f"from-{kind}" if is_source else kind
        if given := options.pop("name", None):
            name = self.name(self.text(given, "name").value, given.line)
        named = self.fields(options.pop("outputs", Fields(line=node.line)), '"outputs"')
        outputs = {self.name(each, named.lines[each]): self.steps(steps) for each, steps in named.values.items()}
        rest = Fields(line=node.line, values=options, lines=node.lines)
        return FlowStep(kind, name, node.lines[kind], settings, rest, outputs)
