"""What the benchmarks share."""

import os
import statistics
import subprocess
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
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds.append(time.perf_counter() - began)
        if status:
            raise subprocess.CalledProcessError(status, command)
        peak = max(peak, usage.ru_maxrss / 1000)
    return statistics.median(seconds), peak
