"""A process that does another one's jobs."""

import os
import sys
from collections.abc import Sequence

from stetho import progress


def settle_in(cache: str, folder: str, paths: Sequence[str] = ()) -> None:
    """Make a worker process see the same files as the one that gives it jobs."""
    os.environ["STETHO_CACHE"] = cache
    os.chdir(folder)
    sys.path += [path for path in paths if path not in sys.path]
    progress.silence()
