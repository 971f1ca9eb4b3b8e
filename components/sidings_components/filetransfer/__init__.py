"""Takes files from folders, and writes, fetches and lists them."""

from collections.abc import Sequence
from typing import Any

from sidings.api import Consumer, Provider, hook


@hook
def sidings_consumer() -> type[Consumer[Any]]:
    from sidings_components.filetransfer.source import FolderSource

    return FolderSource


@hook
def sidings_provider() -> type[Provider[Any]]:
    from sidings_components.filetransfer.provider import FolderProvider

    return FolderProvider


@hook
def sidings_folders() -> Sequence[object]:
    from sidings_kit.folders.bundled import KINDS

    return KINDS
