"""A job that Talend exported, run as a Java process. Nothing can undo a run, so none is repeated unasked."""

from __future__ import annotations

import dataclasses
import os
import shutil
import subprocess
import zipfile
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import shorten

from sidings.api import Attachment, Context, Exchange, Message, Rejected, Step, child_elements, local_name
from sidings_components.job.messages import Request
from sidings_components.job.rules import Rules
from sidings_components.job.settings import JobSettings
from sidings_components.job.talend_output import Output
from sidings_components.job.talend_variables import variables_of
from sidings_components.job.talend_wsdl import WsdlValidator

# Of each stream. Both fit into what the store keeps of a reason, and of a line in the journal.
_BYTES_IN_REASON = 20_000
_BYTES_IN_JOURNAL = 440
_LINE_SHOWN = 500
_PARTS = ("contexts", "in-attachments", "in-data-bean", "talend-option")
# Any other could have the job write files or open ports of the sender's choosing.
_ALLOWED_OPTIONS = ("--context=", "--log4jLevel=", "--watch")


class TalendExport:
    def __init__(self, settings: JobSettings, context: Context) -> None:
        self._settings = settings
        self._context = context
        self._name = settings.name or settings.class_name
        for name in ("database", "files", *(each.name for each in dataclasses.fields(Rules))):
            if name not in ("declared", "name") and getattr(settings, name) not in (None, ()):
                raise settings.error(name, f"{name.replace('_', '-')} has no effect on a Talend export. Remove it.")
        jars = sorted(filter(zipfile.is_zipfile, context.unit_root.rglob("*.jar")))
        if (compiled := _compiled(str(settings.class_name), jars)) is None:
            raise settings.error(
                "class_name", f"{context.unit_name} holds no jar with the class {settings.class_name}."
            )
        if any(each.startswith("string_") for each in settings.output_attachment):
            raise settings.error("output_attachment", "a process can give back only files. Have the job write one.")
        home = os.environ.get("JAVA_HOME")
        java = shutil.which(settings.java or (str(Path(home, "bin", "java")) if home else "java"))
        if not java:
            raise settings.error(
                "java", "a Talend export needs Java. Install it, or set JAVA_HOME or the setting java."
            )
        class_path = os.pathsep.join(str(each.absolute()) for each in (context.unit_root, *jars))
        self._command = [java, "-cp", class_path, str(settings.class_name)]
        self._outputs = [each.removeprefix("file_") for each in settings.output_attachment]
        # Such an export reads \n in a value as a line break, and \\ as one backslash.
        self._backslash = "\\\\" if b"replaceEscapeChars" in compiled else "\\"
        self._variables = variables_of(str(settings.class_name), [context.unit_root, *jars])
        self._validator = _validator(settings, context)
        try:
            self._check_variables(self._outputs)
        except Rejected as error:
            raise settings.error("output_attachment", str(error)) from None

    def check(self, operation: str, request: Request) -> None:
        """Refuses what the export would pass over in silence."""
        for part in [] if request.root is None else map(local_name, child_elements(request.root)):
            if part not in _PARTS:
                raise Rejected(f"A request has no part <{part}>. Its parts are: {', '.join(_PARTS)}.")
        variables = request.variables("contexts") + request.variables("in-attachments")
        self._check_variables([local_name(each) for each in variables])
        names_files = any(map(child_elements, request.parts("in-attachments")))
        if request.attachments and not names_files and self._variables != set():
            raise Rejected(
                f"The request gives {request.attachments[0].name} to no variable, so the job {self._name} would not "
                "get it. Name the variable in <in-attachments>: from a folder, with a base-message."
            )
        if self._validator:
            self._validator.check(operation, request.root)

    def run(self, exchange: Exchange, request: Request, step: Step) -> Message:
        self.check(exchange.operation, request)
        with TemporaryDirectory(prefix="sidings-job-") as scratch:
            outputs = {name: Path(scratch, f"out-{index}") for index, name in enumerate(self._outputs)}
            arguments = self._arguments(request, Path(scratch), outputs)
            run, output = self._record_start(exchange), Output(Path(scratch))
            try:
                self._execute(arguments, Path(scratch), output)
            except Rejected:
                self._context.remember(f"{run}:held")
                raise
            files = {name: self._attach(name, path) for name, path in outputs.items() if path.is_file()}
            step.note(f"The job {self._name} ran to its end.{output.excerpt(_BYTES_IN_JOURNAL)}")
        return request.reply([["0"]], files)

    def close(self) -> None:
        pass

    def _check_variables(self, names: list[str]) -> None:
        for name, count in Counter(names).items():
            if self._variables is not None and name not in self._variables:
                known = ", ".join(sorted(self._variables)) or "none"
                raise Rejected(f'The job {self._name} has no variable "{name}". It has: {known}.')
            if count > 1:
                raise Rejected(f"The job {self._name} is given {name} twice.")

    def _arguments(self, request: Request, scratch: Path, outputs: dict[str, Path]) -> list[str]:
        options = [(each.text or "").strip() for each in request.parts("talend-option")]
        for option in filter(None, options):
            if not option.startswith(_ALLOWED_OPTIONS):
                raise Rejected(f'The talend-option "{option}" is not allowed. Use: {", ".join(_ALLOWED_OPTIONS)}')
        arguments = [f"--context={self._settings.context or 'Default'}", *filter(None, options)]
        values: dict[str, str | Path] = {**request.contexts(), **outputs}
        for index, (name, attachment) in enumerate(request.files().items()):
            values[name] = path = scratch / f"in-{index}" / (Path(attachment.name).name.lstrip(".") or name)
            path.parent.mkdir()
            with attachment.open() as source, path.open("wb") as copy:
                shutil.copyfileobj(source, copy)
        for name, value in values.items():
            arguments += ["--context_param", f"{name}={value}".replace("\\", self._backslash)]
        return arguments

    def _record_start(self, exchange: Exchange) -> str:
        """Returns this run's key. One more run is allowed only when the last was held, and then retried by id."""
        number = 1
        while not self._context.remember(run := f"job:{exchange.id}:{number}"):
            if self._context.remember(f"{run}:held") or not exchange.confirmed:
                raise self._held("was started before, and was cut off")
            number += 1
        return run

    def _execute(self, arguments: list[str], scratch: Path, output: Output) -> None:
        limit = self._settings.run_limit.total_seconds()
        with output.stdout.open("wb") as stdout, output.stderr.open("wb") as stderr:
            try:
                status = subprocess.run(
                    [*self._command, *arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=stdout,
                    stderr=stderr,
                    cwd=scratch,
                    timeout=limit,
                    check=False,
                ).returncode
            except subprocess.TimeoutExpired:
                raise self._held(f"was ended after its run-limit of {limit:g} s", output) from None
        if status:
            raise self._held(f"failed with exit status {status}", output)
        if line := output.complaint(self._settings.allow_stderr):
            advice = " If that line is harmless, discard the message, and add an allow-stderr that matches it."
            raise self._held(f'wrote to standard error: "{shorten(line, _LINE_SHOWN)}"', output, advice)

    def _attach(self, name: str, path: Path) -> Attachment:
        with path.open("rb") as stream:
            return self._context.attach(name, stream)

    def _held(self, what: str, output: Output | None = None, advice: str = "") -> Rejected:
        reason = f"The job {self._name} {what}. Part of its work may be done: check, then retry it by its id.{advice}"
        return Rejected(reason + (output.excerpt(_BYTES_IN_REASON) if output else ""), needs_confirmation=True)


def _validator(settings: JobSettings, context: Context) -> WsdlValidator | None:
    wanted = settings.validate_exchange_by_wsdl
    if wanted is None:
        wanted = context.parameters.get("validate-exchange-by-wsdl", "").lower() in ("true", "1")
    if not wanted:
        return None
    if context.wsdl is None:
        text = "validate-exchange-by-wsdl is on, and the unit names no wsdl. Name one, or set this to false."
        raise settings.error("validate_exchange_by_wsdl", text)
    return WsdlValidator(context.wsdl, context)


def _compiled(class_name: str, jars: list[Path]) -> bytes | None:
    entries = (zipfile.Path(jar, class_name.replace(".", "/") + ".class") for jar in jars)
    return next((each.read_bytes() for each in entries if each.exists()), None)
