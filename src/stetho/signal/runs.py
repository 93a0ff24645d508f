"""Stretches of consecutive true values."""

import numpy as np

from stetho.arrays import Mask


def find_runs(mask: Mask, *, bridge: int = 0, shortest: int = 1) -> list[slice]:
    """Find the runs in a 1-D mask, joining those at most `bridge` apart.

    >>> find_runs(np.array([1, 1, 0, 1, 0, 0, 1], bool), bridge=1, shortest=2)
    [slice(0, 4, None)]
    """
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    gaps = edges[1:-1].reshape(-1, 2)
    edges = np.setdiff1d(edges, gaps[gaps[:, 1] - gaps[:, 0] <= bridge], assume_unique=True)
    runs = edges.reshape(-1, 2).tolist()
    return [slice(start, stop) for start, stop in runs if stop - start >= shortest]
