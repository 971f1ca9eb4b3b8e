"""Remote folders, on an OpenSSH of its own: a large download beside `sftp`, and a scan of files that have not changed.

Exits with 1 if the download takes over twice as long as `sftp` or over 200 MB, or if a scan asks about each file.
"""

import argparse
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from brokers import Proxy
from faults.other_workloads import written
from faults.workloads import consumes, write_unit
from file_servers import USER, started
from processes import Site
from servers import wait_until
from sidings.testing import Harness

TIME_TARGET, MEMORY_TARGET_MB = 2, 200


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def download(server, folder, megabytes):
    place, file = server.place(server, None), server.files / "large.bin"
    with file.open("wb") as stream:
        block = os.urandom(10**6)
        stream.writelines(block for _ in range(megabytes))
        os.fsync(stream.fileno())

    options = [
        "-F",
        "none",
        "-i",
        place.settings["private_key"],
        f"-oUserKnownHostsFile={place.settings['known_hosts']}",
    ]
    began, used = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(
        ["sftp", "-q", *options, "-P", str(server.port), f"{USER}@127.0.0.1:{file}", folder / "copy"],
        check=True,
        capture_output=True,
    )
    theirs, now = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    their_cpu = now.ru_utime + now.ru_stime - used.ru_utime - used.ru_stime
    (folder / "copy").unlink()

    settings = written("file", **place.settings, quiet_time="0ms", polling_period=20)
    unit = write_unit(folder / "unit", consumes("Nobody", settings))
    with Site(folder / "site") as site:
        pid = site.start(unit).process.pid
        place.drop("small.bin")
        wait_until(lambda: not place.names)
        began, used = time.perf_counter(), cpu_seconds(pid)
        file.rename(place.path / file.name)
        wait_until(lambda: not any(place.path.iterdir()), 900)
        ours, our_cpu = time.perf_counter() - began, cpu_seconds(pid) - used
        peak = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6
        [kept] = site.home.glob("archive/*/*/large.bin")
        assert kept.stat().st_size == megabytes * 10**6
    print(f"{megabytes:,} MB by sftp: {theirs:.1f} s, and {their_cpu:.1f} s of processor time")
    print(f"Accepted, archived and removed by Sidings: {ours:.1f} s, and {our_cpu:.1f} s, in {peak:.0f} MB")
    return {
        f"{TIME_TARGET} times sftp": ours <= TIME_TARGET * theirs,
        f"{MEMORY_TARGET_MB} MB": peak <= MEMORY_TARGET_MB,
    }


def scan(server, folder, files):
    with Proxy(f"tcp://127.0.0.1:{server.port}") as line, Harness(folder / "home") as node:
        place, taken, packets = server.place(server, line), node.record("Next"), []
        for number in range(files):
            place.drop(f"{number}.csv")
        node.deploy(write_unit(folder / "left", consumes("Next", written("file", **place.settings, leave_in_place=1))))
        node.clock.advance(2)
        assert len(taken) == files
        line.rewrite = lambda data: packets.append(None) or data
        began = time.perf_counter()
        node.drain()
        seconds = time.perf_counter() - began
    print(f"A scan of {files:,} unchanged files: {seconds:.2f} s, and {len(packets):,} packets in both directions")
    return {"no request for each file": len(packets) < files / 2}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--files", type=int, default=10_000)
    options = parser.parse_args()
    with started("sftp") as server, tempfile.TemporaryDirectory() as folder:
        met = download(server, Path(folder), options.megabytes) | scan(server, Path(folder), options.files)
    for target in (target for target, is_met in met.items() if not is_met):
        print(f"Missed: {target}")
    return 0 if all(met.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
