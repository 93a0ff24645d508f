"""A classifier's answer for a whole recording."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from stetho.analysis.channels import Mix
from stetho.analysis.track import Track
from stetho.arrays import Floats, Ints, Mask
from stetho.audio.recording import Audio
from stetho.pipeline.predictor import WindowPredictor
from stetho.pipeline.saved import ClassifierDescription
from stetho.pipeline.windows import WindowFeatures
from stetho.signal.resample import resampled

_WINDOWS_AT_ONCE = 128


@dataclass(frozen=True)
class Prediction:
    label: str | None
    """None for "can't tell": the recording is unusable."""
    probabilities: dict[str, float]
    model: ClassifierDescription


def classify(
    audio: Audio, mix: Mix, track: Track, clear: Mask, usable: bool, predictor: WindowPredictor
) -> Prediction:
    """Average the probabilities of the windows that touch no spoiled stretch."""
    model = predictor.description
    rate = model.prepare.sample_rate
    starts, length = model.segment.starts(track.duration_s, rate), model.segment.length(rate)
    unspoiled = [clear[track.frames(at / rate, (at + length) / rate)].all() for at in starts]
    starts = starts[unspoiled] if any(unspoiled) else starts
    batches = window_features(audio, mix, model.features, rate, starts, length)
    mean = np.vstack([predictor.classify(batch) for batch in batches]).mean(axis=0)
    label = model.labels[mean.argmax()] if usable and any(unspoiled) else None
    return Prediction(label, dict(zip(model.labels, mean.tolist(), strict=True)), model)


def window_features(
    audio: Audio, mix: Mix, stages: Sequence[WindowFeatures], rate: int, starts: Ints, length: int
) -> Iterator[Floats]:
    """In batches, the features of the windows at `starts`, which count samples at `rate`."""
    blocks = resampled(map(mix, audio.blocks()), audio.sample_rate, rate)
    samples, origin = np.empty(0, np.float32), 0
    for at in range(0, len(starts), _WINDOWS_AT_ONCE):
        own = starts[at : at + _WINDOWS_AT_ONCE]
        while True:
            passed = min(len(samples), own[0] - origin)
            samples, origin = samples[passed:], origin + passed
            missing = own[-1] + length - origin - len(samples)
            if missing <= 0:
                break
            block = next(blocks, None)
            samples = np.append(samples, np.zeros(missing, np.float32) if block is None else block)
        yield np.hstack([stage(samples, own - origin, length, rate) for stage in stages])
