"""Running independent jobs on this machine's cores, and showing how far they are."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def run_jobs(
    function: Callable[[Item], Result], items: Sequence[Item], *, jobs: int | None = None
) -> Iterator[Result]:
    """Yield `function(item)` for each item, in order, from `jobs` workers (default: all cores)."""
    if len(items) < 2 or jobs == 1:
        return map(function, items)
    from joblib import Parallel, delayed

    workers = Parallel(jobs or -1, prefer="threads", return_as="generator")
    results: Iterator[Result] = workers(delayed(function)(item) for item in items)
    return results


def progress(items: Iterable[Item], title: str, *, total: int, done: int = 0) -> Iterator[Item]:
    """Pass `items` through, with a bar and the time left if standard error is a terminal."""
    if total < 2 or not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    # Lines printed meanwhile appear above the bar, unless they go to a file or a pipe.
    with Progress(
        *columns,
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        task = bar.add_task(title, total=total, completed=done)
        for item in items:
            yield item
            bar.advance(task)
