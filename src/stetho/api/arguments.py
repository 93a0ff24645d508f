"""What the public functions accept."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from stetho.errors import UsageError

PathLike = str | os.PathLike[str]


def listed(paths: PathLike | Iterable[PathLike]) -> list[str]:
    return [
        os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)
    ]


@contextmanager
def train_extra() -> Iterator[None]:
    """Turn a missing library of the `train` extra into one line that says how to get it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(
            f'This needs {error.name}. In stetho\'s source folder, run: pip install ".[train]"'
        ) from error
