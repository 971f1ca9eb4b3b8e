"""gzip and zip, around a file of any format."""

from __future__ import annotations

import gzip
import io
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath
from typing import Any, BinaryIO, cast

from sidings_kit.records.faults import Flaw, Unreadable, quoted
from sidings_kit.records.rules import ReadingRules
from sidings_kit.records.scanning import Content

MEMBER_LIMIT = 1000
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeDecodeError)

_GZIP, _ZIP, _EMPTY_ZIP = b"\x1f\x8b", b"PK\x03\x04", b"PK\x05\x06"
_WORKBOOK_PARTS = {"[Content_Types].xml", "META-INF/manifest.xml"}
_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini", "Icon\r"}
# zipfile bounds what it unpacks at a time for these methods alone.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_MOST_THAT_DEFLATE_SAVES = 1032


class Packing:
    """Of a file that is not packed."""

    names_members = False

    def __init__(self, file: Content, rules: ReadingRules) -> None:
        self.file, self._rules = file, rules

    def members(self) -> list[Content]:
        return [self.file]

    def packer(self, stream: BinaryIO, stack: ExitStack) -> Callable[[str], AbstractContextManager[Any]]:
        """Opens each member, by its name, of a new file that is packed like this one and ends with `stack`."""
        return lambda _name: nullcontext(stream)

    def _member(self, name: str, size: int, unpack: Callable[[BinaryIO, ExitStack], Any]) -> Content:
        def open_member() -> BinaryIO:
            with ExitStack() as stack, _refusing_damage():
                packed = stack.enter_context(self.file.open_seekable())
                stream = stack.enter_context(unpack(packed, stack))
                return cast(BinaryIO, _Unpacked(stream, stack.pop_all(), partial(self._limit, packed)))

        def progress(offset: int) -> None:
            self.file.progress(self.file.size * min(offset, size) // max(size, 1))

        member = replace(self.file, name=name, size=size, open=open_member, progress=progress)
        if type(packing_of(member, self._rules)) is not Packing:
            raise Unreadable(Flaw(None, "", f"{quoted(name)} is itself packed. Pack the file only once."))
        return member

    def _limit(self, packed: BinaryIO) -> int:
        return self.file.unpacked_limit


class Gzip(Packing):
    def _limit(self, packed: BinaryIO) -> int:
        """gzip states no size that can be trusted, so the limit is for what was read so far."""
        return self._rules.most_unpacked(packed.tell())

    def members(self) -> list[Content]:
        with self.file.open_seekable() as stream:
            stream.seek(max(self.file.size - 4, 0), os.SEEK_SET)
            size = int.from_bytes(stream.read(4), "little")
        member = self._member(
            self.file.name.removesuffix(".gz"),
            max(size, self.file.size),
            lambda stream, _: gzip.GzipFile(fileobj=stream, mode="rb"),
        )
        # In a file that was cut, those last bytes are no size. Reading tells which it is, before any row is looked at.
        if size > min(self.file.unpacked_limit, self.file.size * _MOST_THAT_DEFLATE_SAVES):
            with member.open() as stream:
                while stream.read(2**20):
                    pass
        return [member]

    def packer(self, stream: BinaryIO, stack: ExitStack) -> Callable[[str], AbstractContextManager[Any]]:
        return lambda _name: gzip.GzipFile("", "wb", fileobj=stream)


class Zip(Packing):
    names_members = True

    def members(self) -> list[Content]:
        with self.file.open_seekable() as stream, _refusing_damage(), zipfile.ZipFile(stream) as archive:
            entries = [each for each in archive.infolist() if not _is_left_out(each.filename)]
        if not 0 < len(entries) <= MEMBER_LIMIT:
            cause = f"the zip holds {len(entries):,} files, and must hold from 1 to {MEMBER_LIMIT:,}."
            raise Unreadable(Flaw(None, "", cause))
        check_entries(entries, self.file.unpacked_limit)
        return [self._member(each.filename, each.file_size, partial(_open_entry, each)) for each in entries]

    def packer(self, stream: BinaryIO, stack: ExitStack) -> Callable[[str], AbstractContextManager[Any]]:
        archive = stack.enter_context(zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED))
        return partial(archive.open, mode="w", force_zip64=True)


def packing_of(file: Content, rules: ReadingRules) -> Packing:
    with file.open() as stream:
        start = stream.read(4)
    if start.startswith(_GZIP):
        return Gzip(file, rules)
    if start not in (_ZIP, _EMPTY_ZIP):
        return Packing(file, rules)
    with file.open_seekable() as stream, _refusing_damage(), zipfile.ZipFile(stream) as archive:
        return Packing(file, rules) if _WORKBOOK_PARTS.intersection(archive.namelist()) else Zip(file, rules)


def check_entries(entries: list[zipfile.ZipInfo], limit: int) -> None:
    """zipfile unpacks no more than an entry declares."""
    if sum(each.file_size for each in entries) > limit:
        raise too_large(limit)
    for each in entries:
        if each.header_offset < 0:
            raise Unreadable(Flaw(None, "", "the zip is damaged. Have it sent again."))
        if each.flag_bits & 1:
            raise Unreadable(Flaw(None, "", "the zip is encrypted. Pack the file without a password."))
        if each.compress_type not in _METHODS:
            raise Unreadable(Flaw(None, "", "the zip has an unusual compression. Pack the file with Deflate."))


def too_large(limit: int) -> Unreadable:
    cause = f"the file unpacks to more than {limit:,} bytes. If it is meant to, raise unpacked-limit."
    return Unreadable(Flaw(None, "", cause, ["unpacked-limit"]))


def _open_entry(entry: zipfile.ZipInfo, stream: BinaryIO, stack: ExitStack) -> Any:
    return stack.enter_context(zipfile.ZipFile(stream)).open(entry)


def _is_left_out(name: str) -> bool:
    path = PurePosixPath(name)
    is_litter = "__MACOSX" in path.parts or path.name in _LITTER or path.name.startswith(("._", "~$"))
    return is_litter or name.endswith("/")


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except (*ZIP_ERRORS, gzip.BadGzipFile) as error:
        cause = f"the file cannot be unpacked, as when it is cut short or damaged ({error}). Have it sent again."
        raise Unreadable(Flaw(None, "", cause)) from None


class _Unpacked(io.BufferedIOBase):
    def __init__(self, stream: BinaryIO, owned: ExitStack, limit: Callable[[], int]) -> None:
        self._stream, self._owned, self._limit = stream, owned, limit
        self._given = 0

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            return b"".join(iter(partial(self.read, 2**20), b""))
        with _refusing_damage():
            data = self._stream.read(size)
        self._given += len(data)
        if self._given > self._limit():
            raise too_large(self._limit())
        return data

    def close(self) -> None:
        self._owned.close()
        super().close()
