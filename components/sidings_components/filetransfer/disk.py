"""Writes that outlast a power cut."""

import os
import shutil
from pathlib import Path
from typing import BinaryIO


def cause(error: OSError) -> str:
    return error.strerror or str(error)


def write_synced(path: Path, source: BinaryIO) -> None:
    """Writes a temporary file, in place of any that an earlier try left."""
    path.unlink(missing_ok=True)
    with path.open("xb") as target:
        shutil.copyfileobj(source, target, 2**20)
        target.flush()
        os.fsync(target.fileno())
