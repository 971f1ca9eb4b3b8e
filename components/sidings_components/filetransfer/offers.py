"""Makes the offer of a file, wherever it lay, and hands offers in."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

from sidings.api import Context, Offer, Rejected, derived_id
from sidings_components.filetransfer.messages import Packer
from sidings_components.filetransfer.scan import File, FileT
from sidings_components.filetransfer.settings import SourceSettings
from sidings_kit.folders.names import Wildcards, shown
from sidings_kit.folders.parts import fill

BATCH_FILES = 256
BATCH_BYTES = 8 * 2**20


class Offers:
    def __init__(self, settings: SourceSettings, context: Context) -> None:
        self._settings = settings
        self._context = context
        self._wanted = Wildcards(settings.filename)
        self.packer = Packer(settings, context)

    def make(self, file: File, stream: BinaryIO, below: Sequence[str], key: str = "") -> Offer:
        """`below` names the subfolders that it was dropped in."""
        name, directory = shown(file.name), file.directory
        message, refusal = self.packer.pack(name, stream, file.size)
        about: dict[str, Any] = {"File/Name": name, "File/Directory": directory, "File/Size": file.size}
        origin = shown(below[0]) if below else self._context.node_name
        try:
            parts = self._wanted.parts_of(name)
            origin = fill(self._settings.origin, parts) or origin
        except Rejected as error:
            parts, refusal = {}, f"{name}: {str(error).rstrip('.')}. Then drop the file again."
        if parts:
            about["File/Parts"] = list(parts)
        if file.marker:
            about["File/Marker"] = shown(file.marker)
        if not (self._settings.origin or below):
            # Another node may watch this folder too, or this one may be given another name.
            folder = self._settings.folder
            about["File/Folder"] = _id_of(folder, folder.stat()) if isinstance(folder, Path) else derived_id(directory)
        return Offer(
            key,
            message.with_properties(parts).with_environment(about),
            order_key=f"file:{origin}/{name}",
            origin=origin,
            subject=name,
            refusal=refusal,
        )

    def accept(self, offers: Sequence[Offer], keep: Mapping[str, Any] | None = None) -> None:
        if offers:
            stamps = enumerate(offers, self._context.stamp(len(offers)))
            self._context.accept(
                *(replace(each, message=each.message.with_environment({"File/Taken": at})) for at, each in stamps),
                keep=keep,
            )


@lru_cache(maxsize=16)
def _id_of(folder: Path, stat: os.stat_result) -> str:
    """Resolving a path is slow, so it is done again only when the folder has changed."""
    return derived_id(shown(folder.resolve().name), stat.st_ino)


def batches(files: Sequence[FileT]) -> Iterator[list[FileT]]:
    """The files of a batch share their syncs and one commit."""
    batch: list[FileT] = []
    size = 0
    for file in files:
        if batch and (len(batch) == BATCH_FILES or size + file.size > BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(file)
        size += file.size
    if batch:
        yield batch
