"""What the benchmarks share."""

import os
import shutil
import statistics
import subprocess
import tempfile
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from pathlib import Path

import psutil


def best_of(function, repeats):
    """The shortest of several runs, in seconds."""
    return min(timeit.repeat(function, number=1, repeat=repeats))


def print_table(header, rows):
    for row in chain([header, ["---"] * len(header)], rows):
        print("|", " | ".join(row), "|", flush=True)
    print()


def run(command, repeats=1):
    """The median seconds and the peak megabytes of a whole process, on Linux."""
    seconds, peak = [], 0
    for _ in range(repeats):
        # A batch skips what is done, so each run starts with no output and no cache.
        if "--out" in command:
            out = Path(command[command.index("--out") + 1])
            shutil.rmtree(out) if out.is_dir() else out.unlink(missing_ok=True)
        with tempfile.TemporaryDirectory() as cache:
            options = {"env": os.environ | {"STETHO_CACHE": cache}, "stdout": subprocess.DEVNULL}
            began = time.perf_counter()
            process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **options)
            with ThreadPoolExecutor(1) as pool:
                watched = pool.submit(_peak, psutil.Process(process.pid))
                status = process.wait()
                seconds.append(time.perf_counter() - began)
        if status:
            raise subprocess.CalledProcessError(status, command)
        peak = max(peak, watched.result())
    return statistics.median(seconds), peak


def _peak(process):
    """Of the memory that is the process's own. The system can drop a mapped file's pages."""
    peak = 0
    with suppress(psutil.Error):
        while True:
            memory = process.memory_info()
            peak = max(peak, (memory.rss - memory.shared) / 1e6)
            time.sleep(0.01)
    return peak
