"""Lets a call with a key take effect once. A repeat gets the first outcome, which the store keeps under the key."""

import threading
from hashlib import blake2b

import msgspec

from sidings.api import Exchange, OutcomeUnknown, derived_id


def key_of_call(call: Exchange) -> str:
    """The same when a step that runs again makes the same request, and another when its message was corrected."""
    message = call.message
    files = [(each.name, each.sha256) for each in message.attachments]
    digest = blake2b(message.content, digest_size=16)
    digest.update(msgspec.msgpack.encode((message.properties, message.environment, files), enc_hook=repr))
    return derived_id(call.id, call.target.channel, call.operation, digest.hexdigest())


class KeysUnderWay:
    """The keys of calls that have begun, and whose outcome the store does not have yet."""

    def __init__(self) -> None:
        self._keys: set[str] = set()
        self._changed = threading.Condition()

    def enter(self, key: str, patience: float) -> None:
        with self._changed:
            if not self._changed.wait_for(lambda: key not in self._keys, patience):
                raise OutcomeUnknown("The same call was made before, and has not ended yet: outcome unknown.")
            self._keys.add(key)

    def leave(self, key: str) -> None:
        with self._changed:
            self._keys.remove(key)
            self._changed.notify_all()
