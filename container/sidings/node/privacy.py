"""Closes a home to other users, however it was made."""

import logging
import stat
from pathlib import Path

_OWN_FOLDERS = ("archive", "deploy", "downloads", "work", "*.attachments")
_OWN_FILES = ("sidings.toml", "store.db*", "store-format-*.db")
log = logging.getLogger(__name__)


def close_to_others(home: Path) -> None:
    """A folder that has other uses, as with `--home .`, stays open: only the node's own part of it is closed."""
    own = [entry for pattern in (*_OWN_FOLDERS, *_OWN_FILES) for entry in home.glob(pattern)]
    folders = [each for each in home.iterdir() if each.is_dir() and each.name != "lost+found"]
    has_other_uses = home.stat().st_mode & stat.S_ISVTX or any(each not in own for each in folders)
    for path in own if has_other_uses else [home, *own]:
        try:
            _close(path)
        except FileNotFoundError:
            continue
        except OSError as error:
            if home.stat().st_mode & 0o077:
                log.warning("other users may read %s, and the node cannot change that: %s", path, error.strerror)


def _close(path: Path) -> None:
    status = path.stat()
    # What root owns and shares with a group is how root hands it to a service.
    others = 0o007 if status.st_uid == 0 and status.st_gid != 0 else 0o077
    if status.st_mode & others:
        path.chmod(stat.S_IMODE(status.st_mode) & ~others)
