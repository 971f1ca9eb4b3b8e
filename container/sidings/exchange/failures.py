"""The ways in which a handler can fail. Any other exception is tried a few times, then held."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


class Rejected(Exception):
    """The message is wrong, so trying again cannot help: it is held at once, and the rest flow on.

    With `needs_confirmation`, bulk retries skip it, and a retry that names it sets `Exchange.confirmed`.
    `details` is the reason as JSON, for the console and for scripts. docs/admin-api.md lists its keys.
    """

    def __init__(
        self, reason: str, *, needs_confirmation: bool = False, details: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(reason)
        self.needs_confirmation = needs_confirmation
        self.details = details or {}


class OutcomeUnknown(Rejected):
    """A request went out and no answer came in time, so it may or may not have taken effect."""


class Outage(Exception):
    """The outside is down. The endpoint shows as down, and the work is tried for as long as it takes.

    With `retry_after`, the endpoint's stored work is not tried again for so many seconds.
    """

    def __init__(self, *reason: object, retry_after: float = 0.0) -> None:
        super().__init__(*reason)
        self.retry_after = retry_after


class NoProvider(Outage):
    """Nothing that is running provides the service that was called."""


class CallFailed(Exception):
    """The provider that was called raised something unforeseen: status ERROR in JBI."""
