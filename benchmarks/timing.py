"""What the benchmarks share."""

import os
import shutil
import statistics
import subprocess
import tempfile
import time
import timeit


def best_of(function, repeats):
    """The shortest of several runs, in seconds."""
    return min(timeit.repeat(function, number=1, repeat=repeats))


def print_table(header, rows):
    for row in header, ["---"] * len(header), *rows:
        print("|", " | ".join(row), "|")
    print()


def run(command, repeats=1):
    """The median seconds and the peak megabytes of a whole process, on Linux."""
    seconds, peak = [], 0
    for _ in range(repeats):
        # A batch skips what is done, so each run starts with no output and no cache.
        if "--out" in command:
            shutil.rmtree(command[command.index("--out") + 1], ignore_errors=True)
        with tempfile.TemporaryDirectory() as cache:
            options = {"env": os.environ | {"STETHO_CACHE": cache}, "stdout": subprocess.DEVNULL}
            began = time.perf_counter()
            process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **options)
            _, status, usage = os.wait4(process.pid, 0)
            seconds.append(time.perf_counter() - began)
        if status:
            raise subprocess.CalledProcessError(status, command)
        peak = max(peak, usage.ru_maxrss / 1000)
    return statistics.median(seconds), peak
