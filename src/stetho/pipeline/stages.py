"""The stages before the detector's network. Training and inference run this same code."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from stetho.arrays import Floats
from stetho.features.mel import mel_power
from stetho.settings import Settings
from stetho.signal.filters import highpass


class Resample(Settings):
    sample_rate: Annotated[int, Field(ge=1000, le=48_000)]


class Prepare(Resample):
    highpass_hz: PositiveFloat

    def __call__(self, samples: Floats) -> Floats:
        """Filter one channel that is already at `sample_rate`."""
        return highpass(samples, self.sample_rate, cutoff_hz=self.highpass_hz)


class Resolution(Settings):
    window: PositiveInt
    hop: PositiveInt
    bands: PositiveInt


class MelPair(Settings):
    """Two mel spectrograms: long windows resolve a wheeze's pitch, short ones a crackle's time."""

    kind: Literal["mel-pair"]
    low_hz: PositiveFloat
    high_hz: PositiveFloat
    long: Resolution
    short: Resolution

    def __call__(self, samples: Floats, sample_rate: int) -> dict[str, Floats]:
        """The network's inputs by name, each of shape (frames, bands)."""
        return {
            name: mel_power(
                samples, sample_rate, low_hz=self.low_hz, high_hz=self.high_hz, **dict(resolution)
            ).astype(np.float32, copy=False)
            for name, resolution in (("long", self.long), ("short", self.short))
        }
