"""Turns archives, source folders and lone descriptors into one form, a zip, and unpacks that safely."""

from __future__ import annotations

import io
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from sidings.descriptors import flows
from sidings.descriptors.flow_files import names_in_flows, names_in_python
from sidings.descriptors.jbi import DESCRIPTOR_LIMIT, Assembly, Descriptor, UnitEntry, read_descriptor
from sidings.descriptors.problems import DescriptorError, Problem

ARCHIVE_LIMIT = 256 * 2**20
UNPACKED_LIMIT = 2**30
ENTRY_LIMIT = 20_000
STANDARD_DESCRIPTOR = "META-INF/jbi.xml"
_DESCRIPTORS = (STANDARD_DESCRIPTOR, "jbi.xml")
_FLOWS = "META-INF/flows.yaml"
_FORMS = "Give a .yaml file of flows, a JBI archive, its source folder, or one unit's jbi.xml."
_LITTER = ("__pycache__", "__MACOSX")
# What may name a file in XML: an attribute's value or an element's text.
_MENTIONS = re.compile(rb"""(?<=["'>])\s*([^"'<>\n\0]{1,200}\.\w{1,10})\s*(?=["'<])""")
# Settings name keys and databases by paths on the node. An archive goes into the store, and may be handed around.
_PRIVATE = re.compile(rb"\ASQLite format 3\0|-----BEGIN [A-Z ]*PRIVATE KEY-----(\s|\\n)+[\w+/-]{9}")


@dataclass(frozen=True)
class Archive:
    content: bytes
    label: str
    """How messages call it: the path as the user wrote it."""
    default_name: str
    """For a unit that is deployed alone and names itself nowhere."""


@dataclass(frozen=True)
class Tree:
    """An unpacked archive or unit."""

    root: Path
    label: str
    descriptor: Descriptor


def _refusal(label: str, text: str) -> DescriptorError:
    return DescriptorError(Problem(label, None, text))


def pack(path: Path) -> Archive:
    label = str(path)
    try:
        if file := flows_file(path):
            return _pack_flows(file)
        if path.is_dir():
            _descriptor_in(path, label)
            return Archive(zipped(_files_in(path), label), label, path.resolve().name)
        if path.suffix.lower() != ".xml":
            if path.stat().st_size > ARCHIVE_LIMIT:
                raise _refusal(label, f"an archive may hold at most {ARCHIVE_LIMIT // 2**20} MiB.")
            return Archive(path.read_bytes(), label, path.stem)
        folder = path.resolve().parent
        root = folder.parent if folder.name == "META-INF" else folder
        descriptor = read_file(path, label)
        if isinstance(descriptor, Assembly):
            return Archive(zipped(_files_in(root) | {STANDARD_DESCRIPTOR: path}, label), label, root.name)
        files = {each.relative_to(root).as_posix(): each for each in _mentioned(path, root, root, {path.resolve()})}
        name = root.name if path.name == "jbi.xml" else path.stem
        return Archive(zipped(files | {STANDARD_DESCRIPTOR: path}, label), label, name)
    except OSError as error:
        raise _refusal(str(error.filename or label), f"cannot be read: {error.strerror}.") from None


def flows_file(path: Path) -> Path | None:
    """The path itself if it is a file of flows, or the only such file in a folder that has no descriptor."""
    if not path.is_dir():
        return path if flows.is_flows(path.name) else None
    if any((path / name).is_file() for name in _DESCRIPTORS):
        return None
    found = sorted(each for each in path.iterdir() if flows.is_flows(each.name) and not each.name.startswith("."))
    if len(found) > 1:
        raise _refusal(str(path), f"holds several files of flows. Name them, as in {found[0]}.")
    return found[0] if found else None


def _pack_flows(path: Path) -> Archive:
    with path.open("rb") as file:
        content = file.read(DESCRIPTOR_LIMIT)
    root, described = path.absolute().parent.resolve(), flows.read_flows(content, str(path), path.stem)
    seen = {path.resolve()}
    named = list(_existing(names_in_flows(described), root, root, seen))
    for name in described.files:
        listed = inside(root, name.value)
        if listed is None or not listed.exists():
            raise DescriptorError(described.problem(f'there is no "{name.value}" beside the flow.', name.line))
        named += _files_in(listed).values() if listed.is_dir() else [listed]
    files = {each.relative_to(root).as_posix(): each for each in named}
    return Archive(zipped({**files, _FLOWS: content}, str(path)), str(path), path.stem)


def files_beside_flows(tree: Tree) -> dict[str, Path]:
    return {name: file for name, file in _files_in(tree.root).items() if name != _FLOWS}


def standard_archive(tree: Tree, units: Mapping[UnitEntry, Tree]) -> bytes:
    """The layout that any JBI container reads: descriptors in META-INF, and each unit as a nested zip."""
    files: dict[str, Path | bytes] = dict(_files_in(tree.root))
    descriptor = files.pop(STANDARD_DESCRIPTOR, None) or files.pop("jbi.xml")
    for entry, unit in units.items():
        if not (tree.root / entry.artifact).is_file():
            folder = entry.artifact.removesuffix(".zip") + "/"
            files = {name: file for name, file in files.items() if not name.startswith(folder)}
            files[entry.artifact] = standard_archive(unit, {})
    return zipped(files | {STANDARD_DESCRIPTOR: descriptor}, tree.label)


def read_file(path: Path, label: str) -> Descriptor:
    with path.open("rb") as file:
        return read_descriptor(file.read(DESCRIPTOR_LIMIT + 1), label)


def inside(root: Path, name: str) -> Path | None:
    """The path of that name under root, unless it leads out or no file can have that name."""
    try:
        path = (root / name.replace("\\", "/")).resolve()
        path.exists()
    except (OSError, ValueError):
        return None
    return path if path.is_relative_to(root.resolve()) else None


def _files_in(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in _walk(folder):
        files[path.relative_to(folder).as_posix()] = path
        if len(files) > ENTRY_LIMIT:
            raise _refusal(str(folder), f"holds more than {ENTRY_LIMIT:,} files.")
    return files


def _walk(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.name.startswith(".") or path.name in _LITTER or _is_venv(path):
            continue
        if path.is_symlink():
            raise _refusal(str(path), "is a link, and an archive holds none. Put a copy there.")
        if path.is_dir():
            yield from _walk(path)
        elif path.is_file():
            yield path


def _is_venv(path: Path) -> bool:
    return (path / "pyvenv.cfg").is_file()


def _mentioned(file: Path, folder: Path, root: Path, seen: set[Path]) -> Iterator[Path]:
    """The files that a lone descriptor names, and those that they name: its folder may hold much else."""
    content = file.read_bytes()
    names = {each.decode(errors="replace").strip() for each in _MENTIONS.findall(content)}
    yield from _existing(names, folder, root, seen)
    if file.suffix == ".py":
        imported = {each if each.startswith(".") else str(root / each) for each in names_in_python(content)}
        yield from _existing(imported, folder, root, seen)


def _existing(names: Iterable[str], folder: Path, root: Path, seen: set[Path]) -> Iterator[Path]:
    for name in names:
        path = inside(root, str(folder / name))
        if path and path not in seen and path.is_file():
            seen.add(path)
            with path.open("rb") as file:
                if _PRIVATE.search(file.read(DESCRIPTOR_LIMIT)):
                    continue
            yield path
            if path.stat().st_size <= DESCRIPTOR_LIMIT:
                yield from _mentioned(path, path.parent, root, seen)


def zipped(files: Mapping[str, Path | bytes], label: str) -> bytes:
    """Equal files give equal bytes, so deploying them again is seen to change nothing."""
    if sum(len(each) if isinstance(each, bytes) else each.stat().st_size for each in files.values()) > ARCHIVE_LIMIT:
        raise _refusal(label, f"an archive may hold at most {ARCHIVE_LIMIT // 2**20} MiB.")
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, file in sorted(files.items()):
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, file if isinstance(file, bytes) else file.read_bytes(), zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def _descriptor_in(root: Path, label: str) -> str:
    for name in _DESCRIPTORS:
        if (root / name).is_file():
            return name
    if (root / "xbean.xml").is_file():
        raise _refusal(label, "is a ServiceMix unit (xbean.xml), which Sidings does not run. Describe it in a jbi.xml.")
    raise _refusal(label, f"holds no META-INF/jbi.xml or jbi.xml. {_FORMS}")


class Unpacker:
    """Unpacks an archive, and the archives nested in it, into one folder and within one allowance."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._bytes_left = UNPACKED_LIMIT
        self._entries_left = ENTRY_LIMIT
        self._count = 0

    def open(self, archive: Archive) -> Tree:
        content = archive.content
        if flows.is_flows(archive.label) and not content.startswith(b"PK\3\4"):
            # The file itself, as a browser uploads it.
            content = zipped({_FLOWS: content}, archive.label)
        root = self.extract(io.BytesIO(content), archive.label)
        if (root / _FLOWS).is_file():
            described = flows.read_flows((root / _FLOWS).read_bytes(), archive.label, archive.default_name)
            return Tree(root, str(Path(archive.label).parent), described)
        if archive.label.lower().endswith(".xml"):
            folder = Path(archive.label).parent
            label = str(folder.parent if folder.name == "META-INF" else folder)
            return Tree(root, label, read_file(root / STANDARD_DESCRIPTOR, archive.label))
        return self._tree(root, archive.label)

    def open_unit(self, assembly: Tree, entry: UnitEntry) -> Tree:
        for name in (entry.artifact, entry.artifact.removesuffix(".zip")):
            path, label = inside(assembly.root, name), f"{assembly.label}/{name}"
            if path and path.exists():
                return self._tree(self.extract(path, label) if path.is_file() else path, label)
        text = f'unit "{entry.name}" is missing: there is no {entry.artifact}, nor a folder of that name less ".zip".'
        raise DescriptorError(assembly.descriptor.problem(text, entry.line))

    def extract(self, source: Path | io.BytesIO, label: str) -> Path:
        self._count += 1
        root = self._folder / str(self._count)
        root.mkdir(parents=True)
        try:
            with zipfile.ZipFile(source) as archive:
                for entry, path in self._plan(archive, root, label):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with archive.open(entry) as packed, path.open("xb") as unpacked:
                        shutil.copyfileobj(packed, unpacked)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError) as error:
            raise _refusal(label, f"cannot be unpacked as a zip archive: {error}. {_FORMS}") from None
        return root

    def _plan(self, archive: zipfile.ZipFile, root: Path, label: str) -> list[tuple[zipfile.ZipInfo, Path]]:
        entries = archive.infolist()
        # zipfile never reads an entry past the size that it declares.
        self._bytes_left -= sum(entry.file_size for entry in entries)
        self._entries_left -= len(entries)
        if self._bytes_left < 0 or self._entries_left < 0:
            raise _refusal(label, f"unpacks to more than {UNPACKED_LIMIT // 2**30} GiB or {ENTRY_LIMIT:,} files.")
        plan = []
        for entry in entries:
            name = entry.filename.replace("\\", "/")
            path = inside(root, name)
            if path is None:
                raise _refusal(label, f'the entry "{name[:200]}" leads out of the archive, or is too long a name.')
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise _refusal(label, f'the entry "{name}" is not packed with Deflate. Zip it again in the usual way.')
            if not name.endswith("/") and not set(PurePosixPath(name).parts) & set(_LITTER):
                plan.append((entry, path))
        return plan

    @staticmethod
    def _tree(root: Path, label: str) -> Tree:
        # "Compress this folder" puts everything one level down.
        match [each for each in root.iterdir() if not each.name.startswith(".")]:
            case [only] if only.is_dir() and only.name != "META-INF":
                root, label = only, f"{label}/{only.name}"
        name = _descriptor_in(root, label)
        return Tree(root, label, read_file(root / name, f"{label}/{name}"))
