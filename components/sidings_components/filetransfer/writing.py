"""Writes a file so that a reader sees all of it or nothing, and a rerun adds no second one."""

import errno
import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

from sidings.api import crash_point, derived_id
from sidings_components.filetransfer.disk import rename_new, write_synced
from sidings_components.filetransfer.names import tagged
from sidings_components.filetransfer.reading import open_file
from sidings_kit.folders.syncing import sync_folder


class Outgoing(NamedTuple):
    name: str
    open: Callable[[], BinaryIO]
    subfolders: tuple[str, ...] = ()


def make_subfolders(folder: Path, names: Sequence[str]) -> Path:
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


def write(
    folder: Path, file: Outgoing, *, tag: str, is_rerun: bool, if_exists: Literal["keep-both", "replace", "fail"]
) -> str:
    """Returns the name that the file got. `tag` is the same on every try. The caller syncs the folder."""
    target, beside = folder / file.name, folder / tagged(file.name, tag)
    if is_rerun:
        if beside.exists():
            return beside.name
        if target.exists() if tag in file.name else _holds(target, file):
            return target.name
    partial = folder / f".sidings-{derived_id(tag)}.part"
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
        return _digest(there) == _digest(ours)


def _digest(stream: BinaryIO) -> bytes:
    digest = hashlib.sha256()
    while block := stream.read(2**20):
        digest.update(block)
    return digest.digest()
