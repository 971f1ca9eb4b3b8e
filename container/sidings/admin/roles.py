"""Who asks, and what they may do."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

from sidings.deployment.refusals import Refused
from sidings.node.home import OWNER


class Role(StrEnum):
    """Each may do all that those before it may."""

    METRICS = "metrics"
    VIEWER = "viewer"
    OPERATOR = "operator"
    ADMIN = "admin"


class Forbidden(Refused):
    """The user's role does not allow it."""


@dataclass(frozen=True)
class User:
    name: str
    role: Role
    token_digest: str = ""
    """Tells this user from a later one of the same name. The home's owner has none."""

    def require(self, role: Role, what: str) -> None:
        if list(Role).index(self.role) < list(Role).index(role):
            raise Forbidden(f"{self.name} has the role {self.role}, and {what} needs the role {role}.")


HOME_OWNER = User(OWNER, Role.ADMIN)
