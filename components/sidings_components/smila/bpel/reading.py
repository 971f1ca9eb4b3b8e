"""Turns a BPEL 2.0 file into activities, and reports by name whatever it cannot run."""

from __future__ import annotations

from collections.abc import Callable, Collection
from copy import deepcopy
from typing import Any

from sidings.api import Context, DescriptorError, Element, Output, Pattern, child_elements, local_name
from sidings_components.smila.bpel import activities as run
from sidings_components.smila.bpel.activities import Activity, BpelProcess
from sidings_components.smila.bpel.copying import Copy, single
from sidings_components.smila.bpel.expressions import Expression, ProcessInstance
from sidings_components.smila.bpel.pipelets import Pipelet, find_function
from sidings_components.smila.config_file import ConfigFile, hint, own_text
from sidings_components.smila.records import version_2
from sidings_components.smila.records.values import BadRecord

NAMESPACE = "http://docs.oasis-open.org/wsbpel/2.0/process/executable"
_DECLARATIONS = ("import", "extensions", "partnerLinks", "variables")
_COMMON = ("name", "suppressJoinFailure")
_PARTNER = (*_COMMON, "partnerLink", "portType", "operation")
_NOTHING = run.InOrder(())

FindPartner = Callable[[ConfigFile, Element, str], Output | BpelProcess | None]


def _content(element: Element) -> list[Element]:
    return [each for each in child_elements(element) if local_name(each) != "documentation"]


class ProcessReader:
    def __init__(self, file: ConfigFile, context: Context, find_partner: FindPartner) -> None:
        self._file, self._context, self._find_partner = file, context, find_partner
        self._variables = {
            each.get("name", ""): each for each in file.root.iterfind("{*}variables/{*}variable") if each.get("name")
        }
        self._parts: dict[str, str] = {}
        self._readers: dict[str, Callable[[Element], Activity]] = {
            "receive": self._receive,
            "reply": self._reply,
            "sequence": self._sequence,
            "invoke": self._invoke,
            "if": self._if,
            "assign": self._assign,
            "throw": self._throw,
            "exit": lambda element: self._leaf(element, run.exit_process),
            "empty": lambda element: self._leaf(element, _NOTHING),
            "extensionActivity": self._extension,
        }

    def read(self) -> BpelProcess:
        file, root = self._file, self._file.root
        name = root.get("name", "")
        if root.tag != f"{{{NAMESPACE}}}process":
            file.report(root, f"a pipeline is a <process> of BPEL 2.0, in the namespace {NAMESPACE}.")
            return BpelProcess(name, _NOTHING)
        initial = [
            run.Located(self._place(source), Copy(self._from(source), variable, None))
            for variable, element in self._variables.items()
            for source in self._children(element, ["from"], ["name", "messageType", "type", "element"])
        ]
        body = [each for each in _content(root) if local_name(each) not in _DECLARATIONS]
        activity = self._only_activity(root, body)
        first = next((each for each in body if local_name(each) in self._readers), root)
        while local_name(first) == "sequence" and _content(first):
            first = _content(first)[0]
        for receive in [each for each in root.iter(f"{{{NAMESPACE}}}receive") if each is not first]:
            file.report(receive, "a pipeline has one <receive>, and begins with it.")
        for needed in ("receive", "reply"):
            if root.find(f".//{{{NAMESPACE}}}{needed}") is None:
                file.report(root, f"the pipeline has no <{needed}>.")
        return BpelProcess(name, run.InOrder([*initial, activity]))

    def _activity(self, element: Element) -> Activity:
        name = local_name(element)
        if name not in self._readers:
            self._file.report(element, f"<{name}> is not supported. A pipeline may use {', '.join(self._readers)}.")
            return _NOTHING
        activity = self._readers[name](element)
        return activity if name in ("sequence", "if", "assign") else run.Located(self._place(element), activity)

    def _only_activity(self, parent: Element, elements: list[Element]) -> Activity:
        if not elements or sum(local_name(each) in self._readers for each in elements) > 1:
            self._file.report(parent, f"<{local_name(parent)}> holds one activity. Put several in a <sequence>.")
        return run.InOrder([self._activity(each) for each in elements])

    def _leaf(self, element: Element, activity: Activity, *attributes: str) -> Activity:
        self._children(element, [], [*_COMMON, *attributes])
        return activity

    def _receive(self, element: Element) -> Activity:
        receive = run.Receive(self._variable(element, "variable"))
        return self._leaf(element, receive, *_PARTNER, "variable", "createInstance")

    def _reply(self, element: Element) -> Activity:
        variable, fault = self._variable(element, "variable", needed=False), element.get("faultName")
        reply: Activity = run.Throw(fault, variable) if fault else run.Reply(variable)
        return self._leaf(element, reply, *_PARTNER, "variable", "faultName")

    def _throw(self, element: Element) -> Activity:
        variable = self._variable(element, "faultVariable", needed=False)
        throw = run.Throw(self._file.required(element, "faultName"), variable)
        return self._leaf(element, throw, "faultName", "faultVariable")

    def _sequence(self, element: Element) -> Activity:
        return run.InOrder([self._activity(each) for each in _content(element)])

    def _if(self, element: Element) -> Activity:
        children = _content(element)
        last = self._file.one(element, children, "else", needed=False)
        activity = _NOTHING if last is None else self._only_activity(last, _content(last))
        for branch in reversed([element, *(each for each in children if local_name(each) == "elseif")]):
            apart = ("condition", "elseif", "else") if branch is element else ("condition",)
            then = self._only_activity(branch, [each for each in _content(branch) if local_name(each) not in apart])
            condition = self._file.one(branch, _content(branch), "condition")
            if condition is not None and (expression := self._expression(condition, own_text(condition))):
                activity = run.If(self._place(condition), expression, then, activity)
        return activity

    def _invoke(self, element: Element) -> Activity:
        self._children(element, [], [*_PARTNER, "inputVariable", "outputVariable"])
        given, output = (
            self._variable(element, "inputVariable"),
            self._variable(element, "outputVariable", needed=False),
        )
        partner = self._find_partner(self._file, element, self._file.required(element, "partnerLink"))
        if output and isinstance(partner, Output) and partner.pattern in (Pattern.IN_ONLY, Pattern.ROBUST_IN_ONLY):
            self._file.report(element, f'"{partner.name}" is {partner.pattern}, so outputVariable would get nothing.')
        pattern = Pattern.IN_OUT if output else Pattern.IN_ONLY
        return run.Invoke(partner, element.get("operation", ""), given, output, pattern) if partner else _NOTHING

    def _extension(self, element: Element) -> Activity:
        file = self._file
        found = self._children(element, ["invokePipelet", "invokeService"], _COMMON)
        if len(found) != 1:
            if len(found) == len(_content(element)):
                file.report(element, "<extensionActivity> holds one <invokePipelet> or <invokeService>.")
            return _NOTHING
        call = found[0]
        partner: Output | BpelProcess | Pipelet | None = None
        if local_name(call) == "invokePipelet":
            children = self._children(call, ["pipelet", "variables", "configuration", "PipeletConfiguration"], _COMMON)
            partner = self._pipelet(file.one(call, children, "pipelet"), children)
        else:
            children = self._children(call, ["service", "variables"], _COMMON)
            if (service := file.one(call, children, "service")) is not None:
                partner = self._find_partner(file, service, file.required(service, "name"))
        if (variables := file.one(call, children, "variables")) is None or partner is None:
            return _NOTHING
        self._children(variables, [], ["input", "output"])
        given, output = self._variable(variables, "input"), self._variable(variables, "output", needed=False)
        return run.Invoke(partner, "", given, output, Pattern.IN_OPTIONAL_OUT)

    def _pipelet(self, element: Element | None, siblings: list[Element]) -> Pipelet | None:
        if element is None or not (name := self._file.required(element, "class")):
            return None
        configuration: dict[str, Any] = {}
        try:
            for each in siblings:
                if local_name(each) == "configuration":
                    configuration |= version_2.read_map(self._children(each, list(version_2.VALUES)))
                elif local_name(each) == "PipeletConfiguration":
                    configuration |= dict(map(self._old_property, self._children(each, ["Property"])))
            return Pipelet(name, find_function(name, self._context), configuration)
        except BadRecord as error:
            self._file.report(error.element, error.cause)
        except ValueError as error:
            self._file.report(element, str(error))
        except DescriptorError as error:
            self._file.problems.extend(each for each in error.problems if each not in self._file.problems)
        return None

    def _old_property(self, element: Element) -> tuple[str, Any]:
        values = [self._file.text(each) for each in self._children(element, ["Value"], ["name", "type"])]
        return self._file.required(element, "name"), values[0] if len(values) == 1 else values

    def _assign(self, element: Element) -> Activity:
        return run.InOrder([self._copy(each) for each in self._children(element, ["copy"], _COMMON)])

    def _copy(self, element: Element) -> Activity:
        options = ["ignoreMissingFromData", "keepSrcElementName"]
        children = self._children(element, ["from", "to"], options)
        source, target = (self._file.one(element, children, name) for name in ("from", "to"))
        if source is None or target is None:
            return _NOTHING
        variable, place = self._selection(target)
        if place and not place.text.startswith("$"):
            self._file.report(target, "<to> must begin with a variable, as in $request.records/rec:Record.")
        flags = [element.get(option) == "yes" for option in options]
        return run.Located(self._place(element), Copy(self._from(source), variable, place, *flags))

    def _from(self, element: Element) -> Callable[[ProcessInstance], Any]:
        if (literal := element.find("{*}literal")) is not None:
            inner = child_elements(literal)
            if len(inner) > 1:
                self._file.report(literal, "<literal> holds text or one element.")
            return lambda _: deepcopy(inner[0]) if inner else own_text(literal)
        variable, expression = self._selection(element)
        if expression is None:
            return lambda instance: instance.value(variable)
        return lambda instance: single(expression, expression.evaluate(instance))

    def _selection(self, element: Element) -> tuple[str, Expression | None]:
        """The variable that a `from` or `to` names, and what it selects in it unless that is the whole."""
        if "variable" in element.attrib:
            queries = self._children(element, ["query"], ["variable", "part"])
            variable = self._variable(element, "variable")
            self._note_part(element, variable, element.get("part", ""))
            if not queries:
                return variable, None
            return variable, self._expression(queries[0], f"${variable}/{own_text(queries[0]).strip()}")
        expression = self._expression(element, self._file.text(element, ["expressionLanguage"]))
        reference, variable = next(iter(expression.references.items() if expression else ()), ("", ""))
        return variable, None if expression and expression.text == f"${reference}" else expression

    def _expression(self, element: Element, text: str) -> Expression | None:
        try:
            expression = Expression(text, element, self._variables)
        except ValueError as error:
            self._file.report(element, str(error))
            return None
        for reference, variable in expression.references.items():
            self._note_part(element, variable, reference.partition(".")[2])
        return expression

    def _note_part(self, element: Element, variable: str, part: str) -> None:
        if part and (first := self._parts.setdefault(variable, part)) != part:
            self._file.report(element, f'a variable has one part, and "{variable}" has "{first}" and "{part}".')

    def _variable(self, element: Element, attribute: str, *, needed: bool = True) -> str:
        name = self._file.required(element, attribute) if needed else element.get(attribute, "")
        if name and name not in self._variables:
            self._file.report(element, f'the variable "{name}" is not declared.{hint(name, self._variables)}')
        return name

    def _children(self, element: Element, allowed: list[str], attributes: Collection[str] = ()) -> list[Element]:
        found = self._file.children(element, [*allowed, "documentation"], attributes)
        return [each for each in found if local_name(each) != "documentation"]

    def _place(self, element: Element) -> str:
        return f"{self._file.name}, line {element.sourceline}"
