"""Writes a remote file so that a reader sees all of it or nothing, and a rerun adds no second one."""

import errno
import hashlib
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from sidings.api import crash_point
from sidings_components.filetransfer.disk import cause
from sidings_components.filetransfer.writing import IfExists, Outgoing, digest, partial_name
from sidings_kit.folders import RemoteFolder
from sidings_kit.folders.names import tagged


class RemoteWriter:
    def __init__(self, remote: RemoteFolder, if_exists: IfExists) -> None:
        self.location = str(remote.url)
        self._remote = remote
        self._if_exists = if_exists
        self._one_at_a_time = threading.Lock()

    def write(self, file: Outgoing, *, tag: str, is_rerun: bool, progress: Callable[[], None]) -> str:
        with self._one_at_a_time:
            folder = self._make_subfolders(file.subfolders)
            target, beside = folder / file.name, folder / tagged(file.name, tag)
            there = self._remote.look(target)
            if is_rerun:
                if self._remote.look(beside):
                    return beside.name
                if there and there.kind == "file" and (tag in file.name or self._holds(target, there.size, file)):
                    return target.name
            names = {"replace": [target], "fail": [target], "keep-both": [target, beside]}[self._if_exists]
            if there and self._if_exists != "replace":
                names.remove(target)
            if names and self._remote.renames:
                return self._write_and_rename(file, folder / partial_name(tag), names, progress)
            for name in names:
                with suppress(FileExistsError), file.open() as source, crash_point("the upload of a file"):
                    self._remote.write(name, source, progress, replace=self._if_exists == "replace")
                    return name.name
            raise FileExistsError(errno.EEXIST, "a file of that name exists")

    def _write_and_rename(
        self, file: Outgoing, partial: PurePosixPath, names: Sequence[PurePosixPath], progress: Callable[[], None]
    ) -> str:
        try:
            with file.open() as source, crash_point("the upload of a file"):
                self._remote.write(partial, source, progress, replace=True)
                size = source.tell()
            if not (arrived := self._remote.look(partial)) or arrived.size != size:
                raise OSError(errno.EIO, "the server did not store all of a file")
            for name in names:
                with suppress(FileExistsError), crash_point("the rename of an uploaded file"):
                    self._rename(partial, name)
                    return name.name
            raise FileExistsError(errno.EEXIST, "a file of that name exists")
        except OSError:
            with suppress(OSError):
                self._remote.remove(partial)
            raise

    def _rename(self, partial: PurePosixPath, name: PurePosixPath) -> None:
        replace = self._if_exists == "replace"
        try:
            try:
                self._remote.rename(partial, name, replace=replace)
            except OSError:
                if not (replace and (old := self._remote.look(name)) and old.kind == "file"):
                    raise
                # Some servers never rename onto a file. The old one goes only once the new one has its name.
                self._remote.rename(name, aside := partial.with_suffix(".old"), replace=True)
                self._remote.rename(partial, name)
                self._remote.remove(aside)
        except FileExistsError:
            raise
        except OSError as error:
            # The folder took the upload, so the fault is this name's, and other messages need not wait.
            raise OSError(errno.EINVAL, cause(error)) from None

    def _make_subfolders(self, names: Sequence[str]) -> PurePosixPath:
        """The folder itself is never made, and a link is never followed."""
        folder = self._remote.url.path
        for name in names if self._remote.renames else ():
            kinds = {each.name: each.kind for each in self._remote.entries(folder)}
            # A server may be blind to case, or another writer may have been quicker.
            if name not in kinds:
                try:
                    self._remote.make_folder(folder / name)
                except OSError:
                    alike = [each for each in self._remote.entries(folder) if each.name.lower() == name.lower()]
                    if not alike:
                        raise
                    kinds[name] = alike[0].kind
            if kinds.get(name, "folder") != "folder":
                raise FileExistsError(errno.EEXIST, f"{name} is a file or a link, not a folder")
            folder /= name
        return self._remote.url.path.joinpath(*names)

    def _holds(self, path: PurePosixPath, size: int, file: Outgoing) -> bool:
        with file.open() as ours:
            expected, hashed = digest(ours), hashlib.sha256()
            if ours.tell() != size:
                return False
        self._remote.read(path, size, hashed.update)
        return hashed.digest() == expected
