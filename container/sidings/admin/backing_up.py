"""Copies a running node."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

from sidings.admin.operations import Admin, operation
from sidings.api import sync_folder
from sidings.deployment.refusals import Refused, WrongUsage
from sidings.store import backup as stores
from sidings.store.blobs import FileBlobs
from sidings.store.sqlite import Sqlite

_HOME_FILES = ("node.json", "values.json", "run.json", "sidings.toml")


@operation
def backup(admin: Admin, folder: str) -> Any:
    """Writes a new folder, on the node's machine, that can be used as its home."""
    node, target = admin.node, Path(folder).absolute()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise WrongUsage(f"{target} is not empty. Name a new folder.")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        # Under another name until it is whole, so that half a backup is never taken for one.
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}-") as scratch, node.administering:
            draft = Path(scratch, "home")
            draft.mkdir(mode=0o700)
            shutil.copytree(node.home.path / "deploy", draft / "deploy")
            for name in _HOME_FILES:
                if (node.home.path / name).exists():
                    shutil.copy(node.home.path / name, draft)
            database, blobs = node.store.database, node.store.blobs
            if isinstance(database, Sqlite) and isinstance(blobs, FileBlobs):
                stores.copy_with_attachments(database, blobs, draft / database.path.name)
            else:
                stores.dump_postgresql(database, draft / "store.dump")
            # Each file is private too, for when it is copied out of the folder.
            for each in draft.rglob("*"):
                each.chmod(0o700 if each.is_dir() else 0o600)
            os.sync()
            draft.replace(target)
            sync_folder(target.parent)
    except OSError as error:
        raise Refused(
            f"The node's process, which writes the backup, cannot write {target}: {error.strerror or error}."
        ) from None
    node.bus.write(lambda _: admin.record(admin.audit_entry(str(target))))
    return {"folder": str(target), "bytes": sum(each.stat().st_size for each in target.rglob("*") if each.is_file())}
