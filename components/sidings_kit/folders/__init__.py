"""Folders, and the files in them. docs/remote-folders.md says how a plugin brings a new kind."""

from sidings_kit.folders.connections import Connection, Entry, FolderKind, Login
from sidings_kit.folders.remote import RemoteFolder
from sidings_kit.folders.urls import FolderUrl

__all__ = ["Connection", "Entry", "FolderKind", "FolderUrl", "Login", "RemoteFolder"]
