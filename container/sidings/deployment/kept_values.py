"""`--set` values. They stay in a private file in the home, since they may be secret and differ between nodes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

from sidings.deployment.records import Record, SiteValues, Version

_FILE = "values.json"
_NONE_GIVEN: dict[str, Any] = {"values": {}, "directory": None}


class PrivateFiles(Protocol):
    """JSON files that only the node's user can read."""

    def read(self, name: str) -> dict[str, Any]: ...

    def write(self, name: str, value: dict[str, Any]) -> None: ...


class KeptValues:
    """An assembly's values are kept by the stamp of each version. Those of the version that runs come last."""

    def __init__(self, home: PrivateFiles) -> None:
        self._home = home

    def for_node(self) -> dict[str, str]:
        return dict(self._home.read(_FILE).get("node", {}))

    def set_for_node(self, values: Mapping[str, str]) -> None:
        kept = self._home.read(_FILE)
        for versions in kept.get("assemblies", {}).values():
            for each in versions.values():
                each["values"] = {name: value for name, value in each["values"].items() if name not in values}
        self._home.write(_FILE, kept | {"node": self.for_node() | dict(values)})

    def get(self, assembly: str, version: Version | None) -> SiteValues | None:
        """For a version that another node deployed, those of the last one that ran here."""
        found = _entry(self._versions(assembly), version) if version else _NONE_GIVEN
        return SiteValues(found["values"], Path(found["directory"])) if found["directory"] else None

    def offer(self, assembly: str, version: Version, site: SiteValues) -> None:
        """Before a deployment, which may yet fail. Until `settle`, no other version gets these."""
        entry = {"values": dict(site.values), "directory": str(site.directory), "offered": True}
        self._keep(assembly, self._versions(assembly) | {version.stamp: entry})

    def settle(self, assembly: str, record: Record | None) -> None:
        """Keeps only those of the versions that the store has."""
        old, versions = self._versions(assembly), {}
        for version in reversed(record.versions) if record else ():
            entry = _entry(old, version)
            versions[version.stamp] = {"values": entry["values"], "directory": entry["directory"]}
        if list(versions.items()) != list(old.items()):
            self._keep(assembly, versions)

    def _versions(self, assembly: str) -> dict[str, Any]:
        return dict(self._home.read(_FILE).get("assemblies", {}).get(assembly, {}))

    def _keep(self, assembly: str, versions: dict[str, Any]) -> None:
        kept = self._home.read(_FILE)
        assemblies = kept.get("assemblies", {}) | {assembly: versions}
        self._home.write(_FILE, kept | {"assemblies": {name: each for name, each in assemblies.items() if each}})


def _entry(versions: Mapping[str, dict[str, Any]], version: Version) -> dict[str, Any]:
    settled = [each for each in versions.values() if not each.get("offered")]
    return versions.get(version.stamp) or (settled[-1] if settled else _NONE_GIVEN)
