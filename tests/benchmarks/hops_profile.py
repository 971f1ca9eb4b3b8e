"""Where the time of a stored hop goes, by thread. Name the store: sqlite, postgresql, or claims."""

import sys
import threading
import time
from collections import Counter

import hops

from sidings.cli.commands.running import tune_the_interpreter
from sidings.exchange.system import use_one_heap


def processor_seconds():
    used = Counter()
    for thread in threading.enumerate():
        if kind := {"committer": "the committer", "worker": "the workers"}.get(thread.name):
            used[kind] += time.clock_gettime(time.pthread_getcpuclockid(thread.ident))
    return used


def profile(store):
    def store_then_start_counting(*arguments):
        store_many(*arguments)
        before.update(processor_seconds())

    store_many, before = hops.store_many, Counter()
    with hops.sidings_hops("postgresql" if store == "claims" else store, company=store == "claims") as (rate, _):
        tune_the_interpreter()
        rate()
        hops.store_many = store_then_start_counting
        print(f"Microseconds a hop:\n{1e6 / rate() / 3:6.1f}  on the clock")
        for name, spent in (processor_seconds() - before).items():
            print(f"{spent * 1e6 / hops.MESSAGES / 3:6.1f}  of processor time in {name}")


if __name__ == "__main__":
    use_one_heap()
    profile(sys.argv[1])
