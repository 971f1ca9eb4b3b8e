"""The named users of a store, and their tokens."""

import hashlib
import re
import secrets
import unicodedata
from typing import Any

import sqlalchemy as sa

from sidings.admin.operations import Admin, operation
from sidings.admin.roles import Role, User
from sidings.admin.times import iso
from sidings.api import suggestion
from sidings.deployment.refusals import Refused, WrongUsage
from sidings.node.home import OWNER
from sidings.node.node import Node
from sidings.store import tables
from sidings.store.codec import storable
from sidings.store.search import fold

_TOKEN_PREFIX = "sidings_"
_NAME = re.compile(r"\w[\w.@+-]{0,63}")
_users = tables.users.c


def digest_of(secret: str) -> str:
    """A secret is random and long, so a fast hash will do. The time of a look-up by it tells nothing of the secret."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def user_with_token(node: Node, token: str) -> User | None:
    return user_with_digest(node, digest_of(token)) if token.startswith(_TOKEN_PREFIX) else None


def user_with_digest(node: Node, digest: str) -> User | None:
    """Asks the store each time, so that a removal holds at once on every node."""
    with node.store.database.connect() as connection:
        row = connection.execute(sa.select(_users.name, _users.role).where(_users.token_digest == digest)).first()
    return User(row.name, Role(row.role), digest) if row else None


@operation
def users(admin: Admin) -> Any:
    """Each user's `name`, `role` and `added_at`."""
    with admin.node.store.database.connect() as connection:
        rows = connection.execute(sa.select(tables.users).order_by(_users.name))
        return [{"name": row.name, "role": row.role, "added_at": iso(row.added_at)} for row in rows]


@operation
def user_add(admin: Admin, name: str, role: Role) -> Any:
    """Returns the new user's `token`. The store keeps only its hash."""
    name, token = unicodedata.normalize("NFC", name), _TOKEN_PREFIX + secrets.token_urlsafe(32)
    if not _NAME.fullmatch(name):
        raise WrongUsage(f'"{name}" will not do as a name. Use up to 64 letters, digits and . _ @ + -, with no space.')

    def add(connection: sa.Connection) -> None:
        # Names that differ only in case or accents would be taken for each other in the audit trail.
        for other in (OWNER, *connection.scalars(sa.select(_users.name)).all()):
            if fold(other) == fold(name):
                raise Refused(f"The name {other} is taken. To change a user's role or token, remove the user first.")
        row = {"name": name, "role": role.value, "token_digest": digest_of(token), "added_at": admin.node.clock.time()}
        connection.execute(sa.insert(tables.users), row)
        admin.record(admin.audit_entry(name, role.value))

    admin.node.bus.write(add)
    return {"name": name, "role": role, "token": token}


@operation
def user_remove(admin: Admin, name: str) -> None:
    """Ends the user's token and sessions. The audit trail keeps what they did."""
    name = storable(unicodedata.normalize("NFC", name))

    def remove(connection: sa.Connection) -> None:
        role = connection.scalar(sa.delete(tables.users).where(_users.name == name).returning(_users.role))
        if role is None:
            hint = suggestion(name, connection.scalars(sa.select(_users.name)).all())
            raise WrongUsage(f'There is no user "{name}".{hint}')
        admin.record(admin.audit_entry(name, role))

    admin.node.bus.write(remove)
