"""Sound in memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from stetho.arrays import Floats
from stetho.errors import InputError

LOWEST_RATE_HZ = 2_000
HIGHEST_RATE_HZ = 384_000
MOST_CHANNELS = 256
BLOCK_VALUES = 2**21
"""Samples, over all channels, that are handled at once: 8 MB whatever the recording's length."""


class Audio(Protocol):
    """Sound that can be read block by block, any number of times."""

    @property
    def sample_rate(self) -> int: ...

    @property
    def channels(self) -> int: ...

    def blocks(self) -> Iterator[Floats]:
        """Consecutive pieces of shape (channels, samples)."""
        ...


@dataclass(frozen=True, eq=False)
class Recording:
    """Float32 `samples` of shape (channels, samples), with full scale at 1."""

    samples: Floats
    sample_rate: int

    @classmethod
    def from_array(cls, samples: ArrayLike, sample_rate: float) -> Self:
        """Check an array of shape (samples,), (channels, samples) or (samples, channels).

        The longer axis is time. Integers are scaled by their type's range.
        """
        try:
            array = np.asarray(samples)
        except ValueError as error:
            raise InputError("samples: this is not an array of numbers.") from error
        if array.dtype.kind not in "iuf" or array.ndim not in (1, 2):
            raise InputError(
                f"samples: expected real numbers in one or two dimensions, "
                f"not {array.dtype} of shape {array.shape}."
            )
        if array.size == 0:
            raise InputError("samples: the array is empty.")
        check_sample_rate(sample_rate, "samples")
        array = np.atleast_2d(array)
        check_channels(min(array.shape), "samples")
        scaled = to_float(array.T if array.shape[0] > array.shape[1] else array)
        check_finite(scaled, "samples")
        return cls(scaled, round(sample_rate))

    @classmethod
    def of(cls, audio: Audio) -> Self:
        """Read all of `audio` into memory."""
        return cls(np.hstack([*audio.blocks()]), audio.sample_rate)

    @property
    def channels(self) -> int:
        return len(self.samples)

    @property
    def duration_s(self) -> float:
        return float(self.samples.shape[1] / self.sample_rate)

    def blocks(self) -> Iterator[Floats]:
        step = BLOCK_VALUES // self.channels
        for start in range(0, self.samples.shape[1], step):
            yield self.samples[:, start : start + step]


def to_float(samples: np.ndarray) -> Floats:
    """Convert PCM of any type to contiguous float32 with full scale at 1."""
    if samples.dtype.kind == "f":
        return np.ascontiguousarray(samples, dtype=np.float32)
    scaled = samples.astype(np.float32, order="C")
    # 64-bit integers are no PCM format: they come from plain lists, usually of 16-bit values.
    bits = 16 if samples.itemsize == 8 else 8 * samples.itemsize
    scaled *= 2.0 ** (1 - bits)
    if samples.dtype.kind == "u":
        scaled -= 1
    return scaled


def check_sample_rate(sample_rate: float, name: str) -> None:
    if not LOWEST_RATE_HZ <= sample_rate <= HIGHEST_RATE_HZ:
        raise InputError(
            f"{name}: a sample rate of {sample_rate:g} Hz is outside the supported "
            f"{LOWEST_RATE_HZ:,} to {HIGHEST_RATE_HZ:,} Hz."
        )


def check_channels(channels: int, name: str) -> None:
    if channels > MOST_CHANNELS:
        raise InputError(f"{name}: it has {channels:,} channels, and the limit is {MOST_CHANNELS}.")


def check_finite(samples: Floats, name: str) -> None:
    if not np.isfinite(samples).all():
        raise InputError(f"{name}: the audio holds NaN or infinite values.")
