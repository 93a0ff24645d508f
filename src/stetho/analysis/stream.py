"""Scoring sound as it arrives, in constant memory."""

import numpy as np
import soxr

from stetho.arrays import Floats
from stetho.pipeline.predictor import FramePredictor

_MOST_FRAMES_AT_ONCE = 1500


class FrameStream:
    """Gives the same frame scores however the sound is cut into pushes.

    A frame depends on a fixed span of sound, so each run of the network is given that much context
    on both sides, and only the frames between are kept.
    """

    def __init__(self, predictor: FramePredictor, sample_rate: int) -> None:
        self._predictor = predictor
        self._segment = predictor.description.segment
        target = predictor.description.prepare.sample_rate
        self._resampler = (
            soxr.ResampleStream(sample_rate, target, 1) if sample_rate != target else None
        )
        self._samples = np.empty(0, np.float32)
        self._first = 0  # The frame at which `_samples` begins.
        self._done = 0

    def push(self, samples: Floats, *, last: bool = False) -> Floats:
        """Take the next samples of one channel; return the frames now final: (rows, frames)."""
        if self._resampler:
            samples = self._resampler.resample_chunk(np.ascontiguousarray(samples), last)
        self._samples = np.concatenate([self._samples, samples], dtype=np.float32)
        segment = self._segment
        heard = self._first + len(self._samples) / segment.frame_samples
        if last:
            ready = int(np.ceil(heard))
        else:
            ready = int(heard) - segment.future_frames if heard >= segment.warm_up_frames else 0
        scores = [np.empty((len(self._predictor.rows), 0), np.float32)]
        while self._done < ready:
            scores.append(self._advance(min(ready, self._done + _MOST_FRAMES_AT_ONCE)))
        return np.hstack(scores)

    def _advance(self, stop: int) -> Floats:
        segment = self._segment
        needed = max(stop + segment.future_frames, segment.warm_up_frames) - self._first
        scores = self._predictor.frames(self._samples[: needed * segment.frame_samples])
        scores = scores[:, self._done - self._first : stop - self._first]
        first = max(0, stop - segment.past_frames)
        self._samples = self._samples[(first - self._first) * segment.frame_samples :]
        self._first, self._done = first, stop
        return scores
