"""One of a unit's XML files, read strictly: each mistake is noted with its line, and reading goes on."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from sidings.api import (
    BadXml,
    DescriptorError,
    Element,
    Problem,
    UnitFile,
    child_elements,
    local_name,
    namespace_of,
    parse_xml,
    suggestion,
)

_FLAGS = {"true": True, "1": True, "false": False, "0": False}


def hint(word: str, known: Collection[str]) -> str:
    by_case = {each.lower(): each for each in known}
    return suggestion(by_case.get(word.lower(), word), known)


def own_text(element: Element) -> str:
    return "".join([element.text or "", *(child.tail or "" for child in element)])


class ConfigFile:
    def __init__(self, file: UnitFile, problems: list[Problem]) -> None:
        self.name = file.name
        self.problems = problems
        try:
            self.root = parse_xml(file.path.read_bytes())
        except BadXml as error:
            raise DescriptorError(
                *problems, Problem(file.name, error.line, f"not usable as XML: {error.cause}")
            ) from None

    def expect_root(self, *names: str) -> None:
        if local_name(self.root) not in names:
            expected = " or ".join(f"<{name}>" for name in names)
            self.report(self.root, f"the root is <{local_name(self.root)}>, and must be {expected}.")
            raise DescriptorError(*self.problems)

    def report(self, element: Element, text: str, *, notice: bool = False) -> None:
        if (problem := Problem(self.name, element.sourceline, text, notice)) not in self.problems:
            self.problems.append(problem)

    def children(self, element: Element, allowed: Collection[str], attributes: Collection[str] = ()) -> list[Element]:
        """The children that are allowed. Reports the others, any text, and attributes that are not among these."""
        self._check_attributes(element, attributes)
        if text := own_text(element).strip():
            self.report(element, f'<{local_name(element)}> takes no text, and has "{text[:60]}".')
        return self._allowed_children(element, allowed)

    def text(self, element: Element, attributes: Collection[str] = ()) -> str:
        self._check_attributes(element, attributes)
        self._allowed_children(element, ())
        return own_text(element).strip()

    def one(self, parent: Element, children: Sequence[Element], name: str, *, needed: bool = True) -> Element | None:
        found = [each for each in children if local_name(each) == name]
        if len(found) > 1:
            self.report(found[1], f"<{local_name(parent)}> takes one <{name}>, and this is a second.")
        elif needed and not found:
            self.report(parent, f"<{local_name(parent)}> needs a <{name}>.")
        return found[0] if found else None

    def required(self, element: Element, attribute: str) -> str:
        if not (value := element.get(attribute, "").strip()):
            self.report(element, f'<{local_name(element)}> needs {attribute}="…".')
        return value

    def unique(self, element: Element, attribute: str, seen: dict[str, int | None]) -> str:
        name = self.required(element, attribute)
        if name and name in seen:
            self.report(element, f'the name "{name}" is repeated from line {seen[name]}. Give each its own.')
        seen.setdefault(name, element.sourceline)
        return name

    def flag(self, element: Element, attribute: str, default: bool) -> bool:
        text = element.get(attribute, str(default)).strip()
        if text.lower() not in _FLAGS:
            self.report(element, f'{attribute} is "{text}", and must be true or false.')
        return _FLAGS.get(text.lower(), default)

    def number(self, element: Element, attribute: str, *, least: int, most: int) -> int:
        text = element.get(attribute, "1").strip()
        if text.isdecimal() and len(text) < 20 and least <= int(text) <= most:
            return int(text)
        self.report(element, f'{attribute} is "{text}", and must be a whole number from {least} to {most}.')
        return 1

    def _check_attributes(self, element: Element, allowed: Collection[str]) -> None:
        for name in map(str, element.attrib):
            if name not in allowed and not namespace_of(name):
                self.report(element, f'<{local_name(element)}> has no attribute "{name}".{hint(name, allowed)}')

    def _allowed_children(self, element: Element, allowed: Collection[str]) -> list[Element]:
        children = child_elements(element)
        for child in children:
            if (name := local_name(child)) not in allowed:
                self.report(child, f"<{name}> is not supported in <{local_name(element)}>.{hint(name, allowed)}")
        return [child for child in children if local_name(child) in allowed]
