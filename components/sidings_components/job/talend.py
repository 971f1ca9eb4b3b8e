"""A job that Talend exported, run as a Java process. Nothing can undo a run, so none is repeated unasked."""

from __future__ import annotations

import dataclasses
import os
import shutil
import subprocess
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from sidings.api import Attachment, Context, Exchange, Message, Rejected, Step
from sidings_components.job.messages import Request
from sidings_components.job.rules import Rules
from sidings_components.job.settings import JobSettings

_SHOWN_BYTES = 2000
# Any other could have the job write files or open ports of the sender's choosing.
_ALLOWED_OPTIONS = ("--context=", "--log4jLevel=", "--watch")


class TalendExport:
    def __init__(self, settings: JobSettings, context: Context) -> None:
        self._settings = settings
        self._context = context
        self._name = settings.name or settings.class_name
        for name in ("database", "files", *(each.name for each in dataclasses.fields(Rules))):
            if name != "declared" and getattr(settings, name) not in (None, ()):
                raise settings.error(name, f"{name.replace('_', '-')} has no effect on a Talend export. Remove it.")
        jars = sorted(context.unit_root.rglob("*.jar"))
        if not any(_holds(each, str(settings.class_name)) for each in jars):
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

    def run(self, exchange: Exchange, request: Request, step: Step) -> Message:
        with TemporaryDirectory(prefix="sidings-job-") as scratch:
            outputs = {name: Path(scratch, f"out-{index}") for index, name in enumerate(self._outputs)}
            arguments = self._arguments(request, Path(scratch), outputs)
            run = self._record_start(exchange)
            try:
                self._execute(arguments, Path(scratch))
            except Rejected:
                self._context.remember(f"{run}:held")
                raise
            files = {name: self._attach(name, path) for name, path in outputs.items() if path.is_file()}
        step.note(f"The job {self._name} ran to its end.")
        return request.reply([["0"]], files)

    def close(self) -> None:
        pass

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
            arguments += ["--context_param", f"{name}={value}"]
        return arguments

    def _record_start(self, exchange: Exchange) -> str:
        """Returns this run's key. One more run is allowed only when the last was held, and then retried by id."""
        number = 1
        while not self._context.remember(run := f"job:{exchange.id}:{number}"):
            if self._context.remember(f"{run}:held") or not exchange.confirmed:
                raise self._held("was started before, and was cut off")
            number += 1
        return run

    def _execute(self, arguments: list[str], scratch: Path) -> None:
        limit = self._settings.run_limit.total_seconds()
        with (scratch / "output.log").open("w+b") as output:
            try:
                status = subprocess.run(
                    [*self._command, *arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    cwd=scratch,
                    timeout=limit,
                    check=False,
                ).returncode
            except subprocess.TimeoutExpired:
                raise self._held(f"was ended after its run-limit of {limit:g} s", output) from None
            if status:
                raise self._held(f"failed with exit status {status}", output)

    def _attach(self, name: str, path: Path) -> Attachment:
        with path.open("rb") as stream:
            return self._context.attach(name, stream)

    def _held(self, what: str, output: BinaryIO | None = None) -> Rejected:
        reason = f"The job {self._name} {what}. Part of its work may be done: check, then retry it by its id."
        if output:
            output.seek(max(0, output.seek(0, os.SEEK_END) - _SHOWN_BYTES))
            reason += f"\n{output.read().decode(errors='replace')}".rstrip()
        return Rejected(reason, needs_confirmation=True)


def _holds(jar: Path, class_name: str) -> bool:
    return zipfile.is_zipfile(jar) and zipfile.Path(jar, class_name.replace(".", "/") + ".class").exists()
