"""Runs the cases that an assembly carries, each on a node of its own."""

from __future__ import annotations

import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sidings.api import DescriptorError, Rejected
from sidings.deployment.refusals import Refused, WrongUsage
from sidings.descriptors.archives import Unpacker, flows_file, pack
from sidings.testing.cases_expecting import Expectations
from sidings.testing.cases_file import FILE_NAME, Case, read_cases
from sidings.testing.cases_stage import Failure, Stage

_USUAL_ADVICE = re.compile(r"Give it one with --set(?:-file)? (.+?)=(?:…|FILE) or in the environment\.")


class Verdict(NamedTuple):
    case: str
    seconds: float
    failure: str = ""
    """Where the case failed, and how. Empty if it passed."""


def run_cases(assembly: Path, *, containing: str = "") -> Iterator[Verdict]:
    """Raises `DescriptorError` if the cases cannot be read or the assembly cannot be deployed."""
    with tempfile.TemporaryDirectory(prefix="sidings-test-") as scratch:
        if flows := flows_file(assembly):
            # Several files of flows may share a folder.
            own = flows.with_suffix(f".{FILE_NAME}")
            folder, file = flows.parent, own if own.exists() else flows.with_name(FILE_NAME)
            label = str(file)
        elif assembly.is_dir() or assembly.suffix.lower() == ".xml":
            folder = assembly if assembly.is_dir() else assembly.parent
            folder = folder.parent if folder.name == "META-INF" else folder
            file, label = folder / FILE_NAME, str(folder / FILE_NAME)
        else:
            tree = Unpacker(Path(scratch)).open(pack(assembly))
            folder, file, label = assembly.with_suffix(""), tree.root / FILE_NAME, f"{tree.label}/{FILE_NAME}"
        for case in read_cases(file, label):
            if containing.lower() in case.name.lower():
                began = time.perf_counter()
                failure = _run(case, assembly, folder, label)
                yield Verdict(case.name, time.perf_counter() - began, failure)


def _run(case: Case, assembly: Path, folder: Path, label: str) -> str:
    with tempfile.TemporaryDirectory(prefix="sidings-test-") as scratch, closing(Stage(case, Path(scratch))) as stage:
        try:
            stage.deploy(assembly, folder)
        except DescriptorError as error:
            raise DescriptorError(*(replace(each, text=_advice(each.text)) for each in error.problems)) from None
        expectations = Expectations(stage)
        try:
            for line in case.lines:
                place = f"line {line.number}: {line}"
                (expectations.check if line.verb.startswith("expect") else stage.act)(line)
            place = f"line {case.number}: at the end of the case"
            expectations.nothing_is_left()
        except (Failure, Refused, Rejected, WrongUsage) as error:
            return f"{label}, {place}\n{error}"
        return ""


def _advice(text: str) -> str:
    """A case sees neither the options nor the environment."""
    return _USUAL_ADVICE.sub(rf"Add to {FILE_NAME} the line: set \1=…", text)
