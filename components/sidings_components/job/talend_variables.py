"""Finds the context variables that a Talend export has, without running it."""

from __future__ import annotations

import struct
import zipfile
from collections.abc import Iterator, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

_UTF8, _LONG, _DOUBLE = 1, 5, 6
# The bytes that follow each other tag of a constant: the Java Virtual Machine Specification, 4.4.
_CONSTANT_SIZES = {
    3: 4,
    4: 4,
    5: 8,
    6: 8,
    7: 2,
    8: 2,
    9: 4,
    10: 4,
    11: 4,
    12: 4,
    15: 3,
    16: 2,
    17: 4,
    18: 4,
    19: 2,
    20: 2,
}
_PUBLIC = 0x0001


def variables_of(class_name: str, class_path: Sequence[Path]) -> set[str] | None:
    """Talend gives each a field in the job's ContextProperties, and a line in each context file. None with neither."""
    import javaproperties

    package, _, job = class_name.replace(".", "/").rpartition("/")
    found: list[set[str]] = []
    for entry in class_path:
        folder = (zipfile.Path(entry) if entry.is_file() else entry) / package
        if (compiled := folder / f"{job}$ContextProperties.class").exists():
            found.append(set(_public_fields(compiled.read_bytes())))
        if (contexts := folder / "contexts").exists():
            files = [each for each in contexts.iterdir() if each.name.endswith(".properties")]
            found += [set(javaproperties.loads(each.read_bytes())) for each in files]
    return set().union(*found) if found else None


def _public_fields(compiled: bytes) -> Iterator[str]:
    stream = BytesIO(compiled)

    def read(layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, stream.read(struct.calcsize(layout)))

    texts, number, (constants,) = {}, 1, read(">8xH")
    while number < constants:
        (tag,) = read(">B")
        if tag == _UTF8:
            texts[number] = stream.read(*read(">H")).decode(errors="replace")
        else:
            stream.read(_CONSTANT_SIZES[tag])
        number += 2 if tag in (_LONG, _DOUBLE) else 1
    (interfaces,) = read(">6xH")
    stream.read(2 * interfaces)
    for _ in range(*read(">H")):
        flags, name, attributes = read(">HH2xH")
        for _ in range(attributes):
            stream.read(*read(">2xI"))
        if flags & _PUBLIC:
            yield texts[name]
