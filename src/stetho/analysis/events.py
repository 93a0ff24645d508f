"""Crackles and wheezes, from frame scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stetho.analysis.track import Track
from stetho.arrays import Floats, Mask
from stetho.audio.labels import Span
from stetho.pipeline.calibration import Calibration
from stetho.signal.filters import moving_average
from stetho.signal.runs import find_runs

_EDGE_SHARE = 0.5
"""An event reaches as far as its probability stays above this share of the threshold."""


@dataclass(frozen=True)
class Event(Span):
    probability: float

    def to_dict(self) -> dict[str, Any]:
        return self.times() | {"label": self.label, "probability": round(self.probability, 4)}


def smoothed_scores(track: Track, label: str, clear: Mask, smooth_frames: int) -> Floats:
    """A finding's uncalibrated frame scores, and 0 where the recording is spoiled."""
    # Padding with zeros asks as much evidence of the first and last frame as of any other.
    padded = np.pad(track.scores[label] * clear, smooth_frames)
    return moving_average(padded, smooth_frames)[smooth_frames:-smooth_frames] * clear


def find_events(
    track: Track, label: str, clear: Mask, calibration: Calibration
) -> tuple[float, list[Event]]:
    """The recording's probability of a finding, which is its likeliest event's, and the events."""
    line = calibration.findings[label].recording
    probabilities = line(smoothed_scores(track, label, clear, calibration.smooth_frames))
    events = [
        Event(*track.seconds(run), label, peak)
        for run in find_runs((probabilities >= _EDGE_SHARE * line.threshold) & clear, bridge=1)
        if (peak := float(probabilities[run].max())) >= line.threshold
    ]
    return float(probabilities.max()), events


def span_score(track: Track, label: str, clear: Mask, start_s: float, end_s: float) -> float:
    """The root mean square of a finding's scores in a stretch: of its clear frames, if any.

    A mean would dilute a short wheeze, and a maximum would trust a single knock.
    """
    frames = track.frames(start_s, end_s)
    scores = track.scores[label][frames]
    return float(
        np.sqrt(np.square(scores[clear[frames]] if clear[frames].any() else scores).mean())
    )
