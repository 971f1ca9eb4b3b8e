"""What a Talend export prints. Most of its components report a failure only there, and the job still exits with 0."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

_LINE_BYTES = 2**16
_NOTICES = (
    # The Java machine
    r"(NOTE: )?Picked up \w+:",
    r"(OpenJDK|Java HotSpot).* VM warning:",
    r"WARNING: .*(reflective access|illegal[- ]access|Please consider reporting this|getCallerClass)",
    r"WARNING: .*(terminally deprecated|has been called by|in a future release|restricted method|native-access)",
    # Loggers, on their own set-up
    r"log4j:WARN |SLF4J(\([IW]\))?: ",
    r".*StatusLogger (No |Log4j2 could not find|The use of package scanning)",
    # Lines logged below the level of a warning, after any time and thread
    r"[\d\s:.,TZ+/-]*(\[(?!WARN|ERROR|FATAL|SEVERE)[^\]]*\] )?\[?(TRACE|DEBUG|INFO)\b",
    # java.util.logging's line before each message
    r"\w+\.? \d\d, \d{4} \d?\d:\d\d:\d\d\W+[AP]M \S+ \S+$",
    # MySQL's driver, when the job calls it by its former name
    r"Loading class `com\.mysql\.jdbc\.Driver'",
    # Talend, when the export has no context files
    r"Could not find the context ",
)
_NOTICE = re.compile("|".join(_NOTICES))


class Output:
    def __init__(self, folder: Path) -> None:
        self.stdout, self.stderr = folder / "stdout.log", folder / "stderr.log"

    def complaint(self, allowed: Sequence[str]) -> str:
        """The first line of standard error that is neither a usual notice nor allowed."""
        with self.stderr.open("rb") as file:
            while raw := file.readline(_LINE_BYTES):
                line = raw.decode(errors="replace").rstrip()
                if line and not _NOTICE.match(line) and not any(re.search(each, line) for each in allowed):
                    return line
        return ""

    def excerpt(self, size: int) -> str:
        """At most about `size` bytes of each stream."""
        streams = {"Standard error": _ends(self.stderr, size), "Standard output": _ends(self.stdout, size)}
        return "".join(f"\n{name}:\n{text}" for name, text in streams.items() if text)


def _ends(path: Path, size: int) -> str:
    with path.open("rb") as file:
        if path.stat().st_size <= size:
            return file.read().decode(errors="replace").strip()
        # Whole words only: half of a password would not be masked.
        start = file.read(size // 2).split(b" ")[:-1]
        file.seek(-(size // 2), os.SEEK_END)
        return b" ".join([*start, b"[...]", *file.read().split(b" ")[1:]]).decode(errors="replace").strip()
