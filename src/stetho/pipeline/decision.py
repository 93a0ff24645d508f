"""From a classifier's scores to calibrated probabilities, and to an answer or "can't tell"."""

import numpy as np
from pydantic import PositiveFloat

from stetho.arrays import Floats
from stetho.evaluation.pooling import COUNTING, Rule, leaning, pool, softmax
from stetho.settings import Settings, Share

DOUBTS = {
    "unusable": "the recording is unusable",
    "unfamiliar": "the recording is unlike those that the model was trained on",
    "unsure": "no class is likely enough",
    "dead channel": "a channel that the model needs is dead",
    "no cycle": "no whole breath was found",
}


class Familiarity(Settings):
    """Where the signatures of the training recordings lie: around one centre for each device."""

    centres: tuple[tuple[float, ...], ...]
    whitening: tuple[tuple[float, ...], ...]
    limit: float
    rates_bpm: tuple[float, float] | None = None
    """Judged apart: the rate tells an infant from an adult, but would drown among the rest."""

    def knows(self, signature: Floats) -> bool:
        slowest, fastest = self.rates_bpm or (0, np.inf)
        odd_rate = signature[-1] < slowest or signature[-1] > fastest
        return not odd_rate and bool(self.distance(signature[:-1]) <= self.limit)

    def distance(self, values: Floats) -> Floats:
        """(..., values) -> the Mahalanobis distance to the nearest centre"""
        offsets = (values[..., None, :] - np.array(self.centres)) @ np.array(self.whitening)
        return np.asarray(np.linalg.norm(offsets, axis=-1).min(axis=-1))


class Decision(Settings):
    temperature: PositiveFloat = 1.0
    bias: tuple[float, ...] = ()
    thresholds: tuple[float, ...] = ()
    """The answer is the class whose probability is the greatest multiple of its threshold."""
    least_probability: Share = 0
    familiarity: Familiarity | None = None
    pooling: Rule = "mean"
    attention: tuple[float, ...] = ()
    """For that rule: how much each class's probability draws attention to a recording."""

    def calibrated(self, scores: Floats) -> Floats:
        """(..., classes) -> probabilities"""
        if not self.bias:
            return scores
        return softmax(
            np.log(np.maximum(scores, 1e-30, dtype=float)) / self.temperature + self.bias
        )

    def leaning(self, probabilities: Floats) -> Floats:
        return leaning(probabilities, np.array(self.thresholds or 1.0))

    def pooled(self, segments: Floats) -> Floats:
        """A recording's probabilities, from its segments'."""
        decided = self.leaning(segments).argmax(axis=1)
        return np.asarray(pool(segments, np.zeros_like(decided), self.pooling, decided=decided)[0])

    def standing(self, pooled: Floats) -> Floats:
        """The `leaning` of pooled probabilities. Votes have met their thresholds already."""
        return pooled if self.pooling in COUNTING else self.leaning(pooled)

    def doubt(self, probabilities: Floats, *, usable: bool, signature: Floats | None) -> str:
        """Why a recording gets no answer, as a key of `DOUBTS`; empty if it gets one."""
        known = self.familiarity
        if not usable:
            return "unusable"
        if known and signature is not None and not known.knows(signature):
            return "unfamiliar"
        return "unsure" if self.standing(probabilities).max() < self.least_probability else ""
