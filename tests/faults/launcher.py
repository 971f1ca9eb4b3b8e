"""Does the product's imports once, then forks a real `sidings` process for each order, with the faults it asks for.

An order is a line of JSON on the standard input, and so is its answer on the standard output. See `launching.py`.
"""

import _sqlite3
import ctypes
import gc
import importlib
import json
import mmap
import os
import pkgutil
import resource
import signal
import sys
import threading
import time
import traceback
from collections import Counter
from pathlib import Path

import sidings
import sidings_components
import sidings_kit
from sidings.cli import main
from sidings.store import writing
from sidings_kit.databases import receipts

LIBRARIES = [
    "aiohttp.web",
    "alembic.command",
    "prometheus_client",
    "pika",
    "psycopg",
    "sqlalchemy.dialects.postgresql",
    "sqlalchemy.dialects.sqlite",
]
# pyarrow starts threads, which a fork would lose. The others do work when they are imported.
NOT_IMPORTED = ("arrow", "__main__", "env")
MALLINFO = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"
SAFEGUARDS = {"receipts": (receipts, "issue"), "the drop of repeats": (writing.Writer, "_mark_repeats")}


def import_everything():
    packages = (sidings, sidings_components, sidings_kit)
    own = [found.name for each in packages for found in pkgutil.walk_packages(each.__path__, f"{each.__name__}.")]
    for name in own + LIBRARIES:
        if name.rpartition(".")[2] not in NOT_IMPORTED:
            importlib.import_module(name)
    gc.freeze()


def die_at(doom):
    """`doom` gives the pass of each crash point that is fatal. The name "any" counts the passes of all."""
    passes, lock = Counter(), threading.Lock()

    def hook(event, arguments):
        if event == "sidings.crash_point":
            [name] = arguments
            with lock:
                passes.update([name, "any"])
                if passes[name] == 1:
                    os.write(2, f"[passed {name}]\n".encode())
                if passes[name] == doom.get(name) or passes["any"] == doom.get("any"):
                    os.write(2, f"[killed {name}]\n".encode())
                    os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)


def follow_clock(file):
    """The file holds the seconds by which the time of day is wrong, and may change at any moment."""
    with Path(file).open("r+b") as opened:
        error = memoryview(mmap.mmap(opened.fileno(), 8)).cast("q")
    seconds, nanoseconds = time.time, time.time_ns
    time.time = lambda: seconds() + error[0]
    time.time_ns = lambda: nanoseconds() + error[0] * 10**9


class Mallinfo(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in MALLINFO.split()]


def tell_heap(*_):
    """Logs what is in use. The memory of the process also has what the allocators keep for later."""

    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = Mallinfo
    heap, sqlite = mallinfo(), ctypes.CDLL(_sqlite3.__file__).sqlite3_memory_used
    sqlite.restype = ctypes.c_int64
    os.write(
        2, f"[heap {sys.getallocatedblocks()} {heap.uordblks + heap.hblkhd} {sqlite()} {heap.fordblks}]\n".encode()
    )


def set_constant(dotted_name, value):
    """Brings a limit within a test's reach."""
    module, _, name = dotted_name.rpartition(".")
    assert hasattr(sys.modules[module], name), f"{dotted_name} is gone"
    setattr(sys.modules[module], name, value)


def be_sidings(
    *, folder, environment, arguments, log, doom=None, without="", clock="", constants=None, caps=None, tells_heap=False
):
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT), stream)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    if doom is not None:
        die_at(doom)
    if tells_heap:
        signal.signal(signal.SIGUSR1, tell_heap)
    if without:
        owner, name = SAFEGUARDS[without]
        assert hasattr(owner, name), f"{name} is gone"
        setattr(owner, name, lambda *_, **__: None)
    if clock:
        follow_clock(clock)
    for name, value in (constants or {}).items():
        set_constant(name, value)
    for name, most in (caps or {}).items():
        resource.setrlimit(getattr(resource, name), (most, most))
    main(arguments, prog_name="sidings")


def fork(order):
    if pid := os.fork():
        return pid
    status = 1
    try:
        be_sidings(**order)
    except SystemExit as ending:
        status = int(ending.code or 0)
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        os._exit(status)


def serve():
    """An order is to start a process, or is the id of one and a signal. The answer to that is its exit status."""
    statuses = {}
    try:
        for line in sys.stdin:
            order = json.loads(line)
            if isinstance(order, dict):
                statuses[answer := fork(order)] = None
            else:
                pid, number = order
                if statuses[pid] is None:
                    os.kill(pid, number)
                    ended, status = os.waitpid(pid, 0 if number == signal.SIGKILL else os.WNOHANG)
                    statuses[pid] = os.waitstatus_to_exitcode(status) if ended else None
                answer = statuses[pid]
            print(json.dumps(answer), flush=True)
    finally:
        for pid in [pid for pid, status in statuses.items() if status is None]:
            os.kill(pid, signal.SIGKILL)


if __name__ == "__main__":
    import_everything()
    serve()
