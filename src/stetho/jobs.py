"""Running independent jobs on this machine's cores, and showing how far they are."""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import timedelta
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_LOG_EVERY_S = 30
_showing = threading.Lock()


def cores(jobs: int | None) -> int:
    """The cores to use: `jobs`, or all that this process may have."""
    from joblib import cpu_count

    return min(jobs or cpu_count(), int(cpu_count()))


def run_jobs(
    function: Callable[[Item], Result], items: Sequence[Item], *, jobs: int | None = None
) -> Iterator[Result]:
    """Yield `function(item)` for each item, in order, from `jobs` threads (default: all cores).

    Decoders, NumPy, Numba, ONNX Runtime and XGBoost all release the interpreter's lock.
    """
    if len(items) < 2 or jobs == 1:
        yield from map(function, items)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    workers = cores(jobs)
    pool = ThreadPoolExecutor(workers)
    started: deque[Future[Result]] = deque()
    try:
        for item in items:
            started.append(pool.submit(function, item))
            # Only a little ahead of the caller, or results would fill the memory.
            if len(started) > 4 * workers:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def progress(items: Iterable[Item], title: str, *, total: int, done: int = 0) -> Iterator[Item]:
    """Pass `items` through, showing the time left on standard error. Inner work stays quiet."""
    if total < 2 or not _showing.acquire(blocking=False):
        yield from items
        return
    try:
        yield from (_bar if sys.stderr.isatty() else _log)(items, title, total, done)
    finally:
        _showing.release()


def _bar(items: Iterable[Item], title: str, total: int, done: int) -> Iterator[Item]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    # Lines printed meanwhile appear above the bar, unless they go to a file or a pipe.
    with Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        speed_estimate_period=3600,
    ) as bar:
        task = bar.add_task(title, total=total, completed=done)
        for item in items:
            yield item
            bar.advance(task)


def _log(items: Iterable[Item], title: str, total: int, done: int) -> Iterator[Item]:
    began = logged = time.monotonic()
    for count, item in enumerate(items, start=1):
        yield item
        if (now := time.monotonic()) - logged > _LOG_EVERY_S and done + count < total:
            left = timedelta(seconds=round((now - began) / count * (total - done - count)))
            print(f"{title}: {done + count} of {total}, about {left} left", file=sys.stderr)
            logged = now
