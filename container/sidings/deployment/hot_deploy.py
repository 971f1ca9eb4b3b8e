"""Follows the archives and files of flows in the home's deploy/ folder."""

from __future__ import annotations

import logging
import zipfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from sidings.api import DescriptorError, redact
from sidings.bus.bus import Bus
from sidings.deployment.assemblies import Assemblies
from sidings.deployment.installations import Installations
from sidings.deployment.reconciler import Reconciler
from sidings.deployment.records import Kind, Record, Records, digest_of
from sidings.deployment.refusals import Refused, WrongUsage
from sidings.deployment.scratch import Scratch
from sidings.descriptors.archives import Archive, Unpacker, pack
from sidings.descriptors.flows import is_flows
from sidings.descriptors.jbi import Component, Library
from sidings.store.audit import HOT_DEPLOY
from sidings.store.codec import storable

log = logging.getLogger(__name__)


class HotDeploy:
    """The store remembers what this home did with each file, so that a restart repeats nothing."""

    def __init__(
        self,
        folder: Path,
        home_id: str,
        *,
        bus: Bus,
        records: Records,
        scratch: Scratch,
        assemblies: Assemblies,
        components: Installations,
        reconciler: Reconciler,
    ) -> None:
        self._folder, self._prefix = folder, f"hot:{home_id}:"
        self._bus, self._records, self._scratch = bus, records, scratch
        self._assemblies, self._components, self._reconciler = assemblies, components, reconciler
        self._seen: dict[str, object] | None = None
        self._tried: dict[str, object] = {}
        self.problems: dict[str, str] = {}
        """By file name."""

    def scan(self) -> None:
        try:
            files = {storable(path.name): path for path in self._folder.iterdir() if _is_archive(path)}
            seen: dict[str, object] = {name: _signature(path) for name, path in files.items()}
        except OSError:
            return
        # A file is whole when it is a zip, whose index comes last, and nothing changed since the last scan.
        settled, self._seen = self._seen in (None, seen), seen
        if settled:
            while self._act(files, seen):
                pass

    def _act(self, files: dict[str, Path], seen: dict[str, object]) -> bool:
        """True if anything went in or out, since that may be what another archive waits for."""
        done, revision = self._bus.store.facts(self._prefix), self._records.revision()
        self.problems = {name: text for name, text in self.problems.items() if name in files or name in done}
        self._tried = {name: tried for name, tried in self._tried.items() if name in files or name in done}
        failed, succeeded = [], False
        for name in [*sorted(files), *sorted(done.keys() - files.keys())]:
            attempt = (seen.get(name), revision if name in self.problems else None)
            if self._tried.get(name) == attempt:
                continue
            try:
                self._follow(name, files.get(name), done.get(name))
                self.problems = {other: text for other, text in self.problems.items() if other != name}
                self._tried[name], succeeded = (seen.get(name), None), True
            except (DescriptorError, Refused, WrongUsage) as error:
                if self.problems.get(name) != redact(str(error)):
                    log.warning("deploy/%s waits: %s", name, error)
                self.problems = self.problems | {name: redact(str(error))}
                self._reconciler.invalidate()
                failed.append(name)
        if not succeeded:
            # Undoing a failed upgrade changes the revision too, and is no reason to try it again.
            revision = self._records.revision()
            failed = list(self.problems)
        self._tried |= {name: (seen.get(name), revision) for name in failed}
        return succeeded

    def _follow(self, name: str, file: Path | None, done: dict[str, Any] | None) -> None:
        now = None
        if file:
            if not (is_flows(file.name) or zipfile.is_zipfile(file)):
                raise Refused(f"{file} is not a whole zip archive.")
            archive = pack(file)
            if done and done["digest"] == digest_of(archive.content):
                return
            kind, own_name = self._put_in_place(archive)
            now = {"kind": kind, "name": own_name, "label": archive.label, "digest": digest_of(archive.content)}
        if done and not (now and (now["kind"], now["name"]) == (done["kind"], done["name"])):
            self._remove(done)
        self._bus.write(lambda _: self._bus.store.set_fact(self._prefix + name, now))

    def _put_in_place(self, archive: Archive) -> tuple[Kind, str]:
        with ExitStack() as cleanup:
            descriptor = Unpacker(self._scratch.folder(cleanup)).open(archive).descriptor
        if isinstance(descriptor, Component | Library):
            with self._records.changed_by(HOT_DEPLOY, "install"):
                kind, name, notices = self._components.install(archive)
        else:
            with self._records.changed_by(HOT_DEPLOY, "deploy"):
                [name], notices = self._assemblies.deploy([archive], {}, Path.cwd())
            kind = "assembly"
        for notice in notices:
            log.info("%s", notice)
        return kind, name

    def _remove(self, done: dict[str, Any]) -> None:
        version = self._records.all(done["kind"]).get(done["name"], Record()).version
        # What was deployed over it by other means stays.
        if version and version.label == done["label"]:
            remove = self._assemblies.undeploy if done["kind"] == "assembly" else self._components.uninstall
            with self._records.changed_by(HOT_DEPLOY, "undeploy" if done["kind"] == "assembly" else "uninstall"):
                remove(done["name"])
            log.info("%s is removed, since %s is gone", done["name"], done["label"])


def _is_archive(path: Path) -> bool:
    is_known = path.suffix.lower() in (".zip", ".jar") or is_flows(path.name)
    return is_known and not path.name.startswith(".") and path.is_file()


def _signature(path: Path) -> object:
    """A file of flows changes with the files that it may name."""
    files = sorted(each for each in path.parent.rglob("*") if not _is_archive(each)) if is_flows(path.name) else []
    return [_state_of(each) for each in (path, *files)]


def _state_of(path: Path) -> object:
    with suppress(FileNotFoundError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None
