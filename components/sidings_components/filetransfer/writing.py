"""Writes a file so that a reader sees all of it or nothing, and a rerun adds no second one."""

import errno
import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple, Protocol

from sidings.api import crash_point, derived_id, rename_new, sync_folder
from sidings_components.filetransfer.disk import write_synced
from sidings_components.filetransfer.reading import open_file
from sidings_kit.folders.names import tagged

IfExists = Literal["keep-both", "replace", "fail"]


class Outgoing(NamedTuple):
    name: str
    open: Callable[[], BinaryIO]
    subfolders: tuple[str, ...] = ()


class Writer(Protocol):
    location: str

    def write(self, file: Outgoing, *, tag: str, is_rerun: bool, progress: Callable[[], None]) -> str:
        """Returns the name that the file got. `tag` is the same on every try."""


class LocalWriter:
    def __init__(self, folder: Path, if_exists: IfExists) -> None:
        self.location = str(folder)
        self._folder = folder
        self._if_exists = if_exists

    def write(self, file: Outgoing, *, tag: str, is_rerun: bool, progress: Callable[[], None]) -> str:
        folder = _make_subfolders(self._folder, file.subfolders)
        name = _write(folder, file, tag, is_rerun, self._if_exists)
        sync_folder(folder)
        return name


def _make_subfolders(folder: Path, names: Sequence[str]) -> Path:
    """The folder itself is never made, and a link is never followed."""
    for name in names:
        folder /= name
        try:
            folder.mkdir()
        except FileExistsError:
            if folder.is_symlink() or not folder.is_dir():
                raise FileExistsError(errno.EEXIST, f"{name} is a file or a link, not a folder") from None
        else:
            sync_folder(folder.parent)
    return folder


def partial_name(tag: str) -> str:
    return f".sidings-{derived_id(tag)}.part"


def _write(folder: Path, file: Outgoing, tag: str, is_rerun: bool, if_exists: IfExists) -> str:
    target, beside = folder / file.name, folder / tagged(file.name, tag)
    if is_rerun:
        if beside.exists():
            return beside.name
        if target.exists() if tag in file.name else _holds(target, file):
            return target.name
    partial = folder / partial_name(tag)
    try:
        with file.open() as source:
            write_synced(partial, source)
        if if_exists == "replace":
            with crash_point("the rename that replaces a file"):
                return partial.replace(target).name
        for name in (target, beside) if if_exists == "keep-both" else (target,):
            with suppress(FileExistsError), crash_point("the rename of a written file"):
                rename_new(partial, name)
                return name.name
        raise FileExistsError(errno.EEXIST, "a file of that name exists")
    except BaseException:
        with suppress(OSError):
            partial.unlink()
        raise


def _holds(path: Path, file: Outgoing) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with open_file(path) as there, file.open() as ours:
        return digest(there) == digest(ours)


def digest(stream: BinaryIO) -> bytes:
    hashed = hashlib.sha256()
    while block := stream.read(2**20):
        hashed.update(block)
    return hashed.digest()
