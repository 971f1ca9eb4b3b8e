"""Makes folders, and the names in them, outlast a power cut."""

from pathlib import Path

from sidings.api import sync_folder


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync_folder(folder.parent)
