"""The calls that not every operating system has. Each is imported when it is used, so the package imports anywhere."""

from __future__ import annotations

import ctypes
import errno
import os
import re
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import asyncio

    from watchdog.observers.inotify_c import WatchCallback

_AT_FDCWD = -100
_RENAME_NOREPLACE = 1
_libc = ctypes.CDLL(None, use_errno=True) if sys.platform == "linux" else None
_renameat2 = getattr(_libc, "renameat2", None)
_M_ARENA_MAX = -8
_CAP_LEASE = 1 << 28
# These also refuse a lease whenever their server has not delegated the file, so there a refusal says nothing.
_SHARES = ("nfs", "nfs4", "cifs", "smb3")
_MOUNTS = Path("/proc/self/mountinfo")
_watch_ids = count()


def sync_folder(folder: Path) -> None:
    """Makes the names in a folder outlast a power cut."""
    if os.name != "posix":
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some shares cannot sync a folder, and leave that to their server.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)


def rename_new(source: Path, target: Path) -> None:
    """Renames, or raises `FileExistsError`."""
    if _renameat2:
        if _renameat2(_AT_FDCWD, bytes(source), _AT_FDCWD, bytes(target), _RENAME_NOREPLACE) == 0:
            return
        if (code := ctypes.get_errno()) not in (errno.EINVAL, errno.ENOSYS):
            raise OSError(code, os.strerror(code), str(target))
    # NFS has no such rename, and a link is what fails there on a name that is taken. Some shares have neither.
    try:
        os.link(source, target)
    except OSError:
        if os.path.lexists(target):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(target)) from None
        source.rename(target)
    else:
        source.unlink()


def open_untrusted(path: Path) -> int:
    """A descriptor for reading a name that others may swap. It follows no link, and does not wait on a pipe."""
    return os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)


def has_writer(descriptor: int) -> bool | None:
    """Whether anyone has the file open for writing. None if the system does not say, as for another user's file.

    Linux grants a read lease only on a file that has no writer. Closing the descriptor gives the lease back.
    """
    if sys.platform != "linux":
        return None
    import fcntl

    try:
        # A writer that opens the file meanwhile has us sent a signal. SIGURG is ignored; SIGIO would end the process.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return _file_system(os.fstat(descriptor).st_dev) not in _SHARES
    except OSError:
        return None
    return False


def may_lease_any_file() -> bool:
    """Whether `has_writer` can answer for other users' files too."""
    with suppress(OSError):
        if found := re.search(r"^CapEff:\s*(\w+)", Path("/proc/self/status").read_text(errors="replace"), re.MULTILINE):
            return bool(int(found[1], 16) & _CAP_LEASE)
    return False


def watch_folder(folder: Path, listener: WatchCallback, *, with_writes: bool) -> tuple[int, Callable[[], None]]:
    """Tells the listener of names that appear, and `with_writes` of each open, write and close too.

    Returns the number that the events carry, and what ends the watch. All watches share one inotify instance and two
    threads, where each of watchdog's observers takes four threads and one of a user's 128 instances.
    """
    if sys.platform != "linux":
        raise OSError(errno.ENOSYS, "this system has no inotify")
    from watchdog.observers.inotify_c import CallbackId, InotifyConstants, InotifyFD, Mask

    flags, inotify, id_ = InotifyConstants, InotifyFD.get_instance(), CallbackId(next(_watch_ids))
    writes = flags.IN_OPEN | flags.IN_MODIFY | flags.IN_CLOSE_WRITE | flags.IN_CLOSE_NOWRITE | flags.IN_DELETE
    mask = flags.IN_CREATE | flags.IN_MOVED_TO | (writes | flags.IN_MOVED_FROM if with_writes else 0)
    number = inotify.add_callback(bytes(folder), Mask(mask), listener, id_)
    return number, lambda: inotify.remove_callbacks([(number, id_)])


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    """Locks a file until the descriptor is closed. False if another holds it."""
    try:
        import fcntl
    except ImportError:
        raise NotImplementedError("this system has no flock") from None
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def use_one_heap() -> None:
    """Call it before threads start. glibc would give them heaps of their own, each of which keeps its peak size."""
    if mallopt := getattr(_libc, "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


def return_freed_memory() -> None:
    if trim := getattr(_libc, "malloc_trim", None):
        trim(ctypes.c_size_t(0))


def most_open_files() -> int:
    import resource

    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def new_event_loop() -> asyncio.AbstractEventLoop:
    import uvloop

    return uvloop.new_event_loop()


def _file_system(device: int) -> str:
    number = f"{os.major(device)}:{os.minor(device)}"
    for mount in _MOUNTS.read_text(errors="replace").splitlines() if _MOUNTS.exists() else ():
        if mount.split()[2] == number:
            return mount.partition(" - ")[2].split()[0]
    return ""
