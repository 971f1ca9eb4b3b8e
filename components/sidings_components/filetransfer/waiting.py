"""Decides, from one scan to the next, which files have been left alone for long enough."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Generic

from sidings_components.filetransfer.disk import cause
from sidings_components.filetransfer.reading import StillWritten
from sidings_components.filetransfer.scan import File, FileT, Listing
from sidings_components.filetransfer.settings import SourceSettings
from sidings_kit.folders.names import shown

# A scan that was timed for the end of the quiet time must not miss it by a rounding error.
_SLACK = 1e-4


@dataclass(slots=True)
class _Sighting:
    look: Hashable
    first_seen: float
    changed: float
    trouble: str = ""


@dataclass
class Verdict(Generic[FileT]):
    ready: list[FileT] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    next_ready: float = math.inf
    """When the next quiet time ends."""
    pending: bool = False
    """A file needs no more than the rest of its quiet time."""


class WaitingRoom:
    """Times are all on our own clock: a file's dates only tell that it changed, since a copy may keep old ones."""

    def __init__(self, settings: SourceSettings) -> None:
        self._quiet_time = settings.quiet_time.total_seconds()
        if settings.leave_in_place and isinstance(settings.folder, str):
            # A server's times have whole seconds, and a change within the second of the last would never show.
            self._quiet_time = max(self._quiet_time, 1)
        self._report_after = settings.report_after.total_seconds()
        self._marker = settings.marker
        self._sightings: dict[Hashable, _Sighting] = {}

    def review(self, listing: Listing[FileT], now: float) -> Verdict[FileT]:
        verdict: Verdict[FileT] = Verdict()
        earlier, self._sightings = self._sightings, {}
        for file in listing.files + listing.lone_markers:
            look = file.version
            sighting = self._sightings[file.place] = earlier.get(file.place) or _Sighting(look, now, now)
            if sighting.look != look:
                sighting.look, sighting.changed = look, now
        for marker in listing.lone_markers:
            if self._is_overdue(marker, now):
                verdict.warnings.append(f"{marker.location} is a marker whose file has not come.")
        for file in listing.files:
            self._judge(file, now, verdict)
        return verdict

    def report(self, file: File, error: StillWritten | OSError) -> str:
        """Notes why a file that was ready could not be taken, and returns the warning."""
        trouble = f"cannot be taken: {cause(error)}" if isinstance(error, OSError) else str(error)
        self._sightings[file.place].trouble = warning = f"{file.location} {trouble}."
        return warning

    def forget(self, file: File) -> None:
        """The next file of this name starts afresh."""
        self._sightings.pop(file.place, None)

    def _judge(self, file: FileT, now: float, verdict: Verdict[FileT]) -> None:
        sighting = self._sightings[file.place]
        quiet_at = sighting.changed + self._quiet_time
        if self._marker and not file.marker and not file.claim:
            if self._is_overdue(file, now):
                verdict.warnings.append(f"{file.location} waits for its marker {shown(file.name)}{self._marker}.")
        elif file.is_announced or quiet_at <= now + _SLACK:
            verdict.ready.append(file)
        else:
            verdict.next_ready = min(verdict.next_ready, quiet_at)
            if sighting.changed - sighting.first_seen > 2 * self._quiet_time:
                verdict.warnings.append(sighting.trouble or f"{file.location} keeps changing.")
            else:
                verdict.pending = True

    def _is_overdue(self, file: File, now: float) -> bool:
        return now - self._sightings[file.place].first_seen >= self._report_after
