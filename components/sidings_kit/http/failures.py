"""Failures that have an HTTP status of their own."""

from sidings.api import Rejected


class Refusal(Exception):
    """An HTTP status, and what the caller may be told."""

    def __init__(self, status: int, text: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(text)
        self.status = status
        self.headers = headers or {}


class TooLarge(Rejected):
    def __init__(self, what: str, limit: int) -> None:
        super().__init__(f"{what} has more than {limit:,} bytes, which is the limit.")


class BadGateway(Rejected):
    """A service that we called gave neither a reply nor a fault. Whoever called us is not to blame."""
