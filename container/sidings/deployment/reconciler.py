"""Makes what runs on this node match what the store says should, whichever node changed the store."""

from sidings.deployment.assemblies import Assemblies
from sidings.deployment.installed import Installed
from sidings.deployment.records import Records


class Reconciler:
    """Its methods need the node's `administering` lock."""

    def __init__(self, records: Records, installed: Installed, assemblies: Assemblies) -> None:
        self._records, self._installed, self._assemblies = records, installed, assemblies
        self._revision = ""

    def reconcile(self) -> bool:
        """False if running steps stood in the way. Then `follow_store` tries again."""
        revision = self._records.revision()
        self.invalidate()
        self._installed.reconcile()
        if not self._assemblies.reconcile():
            return False
        self._installed.release()
        self._revision = revision
        return True

    def follow_store(self) -> None:
        if self._records.revision() != self._revision:
            self.reconcile()

    def invalidate(self) -> None:
        """Makes the next `follow_store` reconcile. Call it after a change that failed part of the way."""
        self._revision = ""
