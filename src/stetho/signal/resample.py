"""Changing the sample rate of sound that comes in blocks."""

from collections.abc import Iterable, Iterator

import numpy as np
import soxr

from stetho.arrays import Floats


def resampled(blocks: Iterable[Floats], rate: int, target: int) -> Iterator[Floats]:
    """Resample consecutive float32 blocks of one channel, as if they were one array."""
    if rate == target:
        yield from blocks
        return
    resampler = soxr.ResampleStream(rate, target, 1)
    for block in blocks:
        yield resampler.resample_chunk(np.ascontiguousarray(block))
    yield resampler.resample_chunk(np.empty(0, np.float32), last=True)
