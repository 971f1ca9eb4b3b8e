"""Temporary folders in the home, where archives are unpacked."""

import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path


class Scratch:
    def __init__(self, path: Path) -> None:
        """Removes what an earlier run left there."""
        self._path = path
        self.remove()
        path.mkdir(mode=0o700)

    def folder(self, cleanup: ExitStack) -> Path:
        return Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=self._path, ignore_cleanup_errors=True)))

    def remove(self) -> None:
        shutil.rmtree(self._path, ignore_errors=True)
