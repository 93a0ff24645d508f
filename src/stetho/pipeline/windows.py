"""The stages of a classifier of fixed windows. Training and inference run this same code."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from stetho import features
from stetho.arrays import Floats, Ints
from stetho.errors import UsageError
from stetho.features import ordinal
from stetho.settings import Settings


class Windows(Settings):
    """A task: how recordings are cut, and where each window's label comes from."""

    kind: Literal["windows"] = "windows"
    seconds: Annotated[PositiveFloat, Field(le=600)] = 1.0
    overlap: Annotated[float, Field(ge=0, le=0.95)] = 0.5
    labels: str = "events"
    """`events`, or a column of the recordings. Data that has no events gives its `label`."""
    rule: Literal["greatest-overlap", "full-cover"] = "greatest-overlap"
    unannotated: str = ""
    """The class of a window that touches no event; by default it is left out."""
    classes: tuple[Annotated[str, Field(coerce_numbers_to_str=True)], ...] = ()
    """The classes to keep; by default, all."""
    downsample: dict[str, PositiveInt] = Field(default_factory=dict)
    """The most windows of each named event class."""
    downsample_seed: NonNegativeInt = 42
    most_per_patient: NonNegativeInt = 0
    """The most windows of one class from one patient; 0 for all."""

    def length(self, sample_rate: int) -> int:
        return max(1, round(self.seconds * sample_rate))

    def starts(self, duration_s: float, sample_rate: int) -> Ints:
        """The first sample of each whole window. A shorter recording gives one, zero-padded."""
        length = self.length(sample_rate)
        hop = max(1, round(length * (1 - self.overlap)))
        return np.arange(0, max(0, round(duration_s * sample_rate) - length) + 1, hop)


class Ordinal(Settings):
    """Weighted ordinal patterns (`gwop`), or only their entropies (`wpe`)."""

    kind: Literal["gwop", "wpe"]
    dims: tuple[Annotated[int, Field(ge=2, le=7)], ...] = ordinal.DIMS
    delays: tuple[PositiveInt, ...] = ordinal.DELAYS
    q: tuple[float, ...] = ordinal.Q

    def __call__(self, samples: Floats, starts: Ints, length: int, sample_rate: int) -> Floats:
        options = self.model_dump(exclude={"kind"})
        patterns = features.gwop_windows(samples, starts, length, **options)
        if self.kind == "gwop":
            return patterns
        return features.weighted_permutation_entropy(patterns, **options).reshape(len(starts), -1)

    def names(self, length: int) -> list[str]:
        names = features.gwop_names(dims=self.dims, delays=self.delays, q=self.q)
        if self.kind == "gwop":
            return names
        return list(dict.fromkeys(f"wpe_{name.rpartition('_')[0]}" for name in names))


class Spectral(Settings):
    """Log-mel bands or MFCCs: every frame's, or their mean and deviation over the frames."""

    kind: Literal["log-mel", "mfcc"]
    window: PositiveInt = 512
    hop: PositiveInt = 256
    bands: PositiveInt = 40
    coefficients: PositiveInt = 20
    summary: Literal["frames", "mean-sd"] = "mean-sd"

    def __call__(self, samples: Floats, starts: Ints, length: int, sample_rate: int) -> Floats:
        if not self.hop <= self.window <= length or (
            self.kind == "mfcc" and self.coefficients > self.bands
        ):
            raise UsageError(
                f"{self.kind} needs hop <= window <= a segment's {length} samples, "
                "and no more coefficients than bands."
            )
        windows = samples[starts[:, None] + np.arange(length)]
        frames = features.log_mel(
            windows, sample_rate, window=self.window, hop=self.hop, bands=self.bands
        )
        if self.kind == "mfcc":
            frames = features.mfcc(frames, coefficients=self.coefficients)
        if self.summary == "frames":
            return frames.reshape(len(starts), -1)
        return np.hstack([frames.mean(axis=1), frames.std(axis=1)])

    def names(self, length: int) -> list[str]:
        frames = [f"frame{number}" for number in range(length // self.hop)]
        return [
            f"{self.kind.replace('-', '')}{number}_{part}"
            for part in (frames if self.summary == "frames" else ("mean", "sd"))
            for number in range(self.coefficients if self.kind == "mfcc" else self.bands)
        ]


WindowFeatures = Annotated[Ordinal | Spectral, Field(discriminator="kind")]
