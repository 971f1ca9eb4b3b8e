"""What a job's unit may say."""

from __future__ import annotations

import re
from dataclasses import replace
from datetime import timedelta
from fnmatch import fnmatchcase

from sidings.api import Rejected, setting
from sidings_components.job.rules import Rules


class FileRules(Rules):
    """Rules for some files only. Each that matches applies, and later ones override earlier ones."""

    pattern: str = setting("Matches the file's name, in any case, with * and ?.", default="*")
    origin: str = setting(
        "Matches a site or shop and its subfolders, or one as `SITE/SUBFOLDER`. Case counts, and * and ? stop at a /.",
        default="*",
    )

    def matches_name(self, name: str) -> bool:
        return fnmatchcase(name.lower(), self.pattern.lower())


def _parts(pattern: str) -> list[str]:
    return pattern.removesuffix("/").split("/")


def _covers(pattern: str, origin: str) -> bool:
    """Part by part, so that no site's subfolder can pass for another site."""
    wanted, parts = _parts(pattern.replace("[", "[[]")), origin.split("/")
    return len(wanted) <= len(parts) and all(map(fnmatchcase, parts, wanted))


class JobSettings(Rules):
    """Loads each attached file into a table, or maps it into several. With `class-name`, it runs a Talend export."""

    database: str | None = setting("The URL of the database. Its `jdbc:` form works too.", default=None)
    files: tuple[FileRules, ...] = setting("Other rules for some files, by name or origin.", default=())
    archive_days: int = setting(
        "For how many days a file that has loaded is kept, to be found and replayed. 0 keeps it for ever.", default=30
    )
    singleton: bool = setting("Runs one at a time, while other messages wait.", default=False)
    class_name: str | None = setting("The Java class of a Talend export, whose jars are in the unit.", default=None)
    context: str | None = setting("The export's set of context values.", default=None)
    output_attachment: tuple[str, ...] = setting(
        "A context variable that names a file which the export writes, to attach to the reply.", default=()
    )
    java: str | None = setting("The Java program. By default, that of JAVA_HOME or the PATH.", default=None)
    run_limit: timedelta = setting("An export that runs for longer is ended and held.", default=timedelta(hours=1))
    allow_stderr: tuple[str, ...] = setting(
        "A regular expression. A line of an export's standard error in which it is found does not hold the run.",
        default=(),
    )
    validate_exchange_by_wsdl: bool | None = setting(
        "Refuses a request to an export that does not fit the unit's WSDL. "
        "Unset, as an installed Petals archive says, or else false.",
        default=None,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.archive_days < 0:
            raise self.error("archive_days", "archive-days cannot be negative. Write 0 to keep files for ever.")
        for name in ("allow_stderr", "validate_exchange_by_wsdl"):
            if getattr(self, name) and not self.class_name:
                raise self.error(name, f"{name.replace('_', '-')} is only for a Talend export, with a class-name.")
        for pattern in self.allow_stderr:
            try:
                re.compile(pattern)
            except re.error as error:
                raise self.error("allow_stderr", f'"{pattern}" is not a regular expression: {error}.') from None

    def named(self, endpoint: str) -> JobSettings:
        """With a name for each mapping. Files that have statements of their own are not compared with the others."""
        name = self.name or endpoint
        files = [
            replace(each, name=f"{name} {each.pattern}")
            if each.statement and each.pattern != "*" and not each.name
            else each
            for each in self.files
        ]
        return replace(self, name=name, files=tuple(files))

    def rules_for(self, name: str, origin: str) -> Rules:
        """Raises `Rejected` where it is unclear whether some rules are meant for this origin."""
        self._refuse_other_case(name, origin)
        rules: Rules = self
        for each in self.files:
            if each.matches_name(name) and _covers(each.origin, origin):
                rules = rules.overridden_by(each)
        return rules

    def _refuse_other_case(self, name: str, origin: str) -> None:
        """Lyon may be another site than lyon, or a slip. Either guess could misread its dates."""
        for each in self.files:
            is_near = _covers(each.origin.lower(), origin.lower()) and not _covers(each.origin, origin)
            if is_near and each.matches_name(name):
                spelt = "/".join(origin.split("/")[: len(_parts(each.origin))])
                if all(other.origin != spelt for other in self.files):
                    raise Rejected(
                        f'{name} is from {origin}, which fits the job\'s origin="{each.origin}" but for its case. '
                        f'Correct that, or add <files origin="{spelt}"/> if it is another. Then deploy, and retry.'
                    )
