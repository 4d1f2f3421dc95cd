"""Timing whole processes, with their peak memory."""

import json
import os
import statistics
import subprocess
import sys
from typing import NamedTuple

# Linux charges a child with its parent's peak memory, so each command is started by a small process of its own.
_LAUNCHER = """
import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss, os.waitstatus_to_exitcode(status))
"""
_CALL = """
import gc, json, sys, timeit, tensorwright as tw
name, args, options = json.loads(sys.argv[1])
print(min(timeit.repeat(lambda: getattr(tw, name)(*args, **options), gc.enable, number=1, repeat=3)))
"""


class Timing(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def once(command):
    done = subprocess.run([sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)], capture_output=True, text=True)
    seconds, peak, status = done.stdout.split()
    if int(status) not in (0, 1) or "Traceback" in done.stderr:
        raise RuntimeError(f"{command} failed: {done.stderr}")
    return Timing(float(seconds), int(peak) / (1e6 if sys.platform == "darwin" else 1e3))


def side_by_side(commands, rounds, before=lambda: None):
    """The median of each command. They take turns, after one round to warm up, so that drift hits all alike."""
    timings = {name: [] for name in commands}
    for _ in range(rounds + 1):
        for name, command in commands.items():
            if len(timings[name]) < 2 or timings[name][-1].seconds < 5:  # a slow peer needs no repeats
                before()
                timings[name].append(once(command))
    return {name: Timing(*map(statistics.median, zip(*runs[1:], strict=True))) for name, runs in timings.items()}


def python_call(name, *args, **options):
    """The seconds that `tw.<name>` takes in a process that has already made its imports."""
    request = json.dumps([name, args, options], default=str)
    return float(subprocess.run([sys.executable, "-c", _CALL, request], capture_output=True, check=True).stdout)


def evict(paths):
    """Drop files from the page cache."""
    for path in paths:
        with open(path, "rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
