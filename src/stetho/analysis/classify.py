"""A classifier's answer for a whole recording, with its reasons."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from stetho.analysis.channels import Mix, choose_mix
from stetho.analysis.explain import Evidence, evidence
from stetho.analysis.signature import signature
from stetho.arrays import Floats, Ints
from stetho.audio.recording import Audio
from stetho.pipeline.front import Front
from stetho.pipeline.predictor import ClassPredictor
from stetho.pipeline.saved import ClassifierDescription

_MOST_EXPLAINED = 6


@dataclass(frozen=True, eq=False)
class Prediction:
    label: str | None
    """None for "can't tell"."""
    probabilities: dict[str, float]
    model: ClassifierDescription
    doubt: str = ""
    """Why it can't tell: a key of `DOUBTS`."""
    spans: Ints = field(default_factory=lambda: np.empty((0, 1, 2), int), repr=False)
    """The parts of each segment that was classified, in samples at the model's rate."""
    segments: Floats = field(default_factory=lambda: np.empty((0, 0)), repr=False)
    """Their probabilities: (segments, classes)."""

    @classmethod
    def of(cls, pooled: Floats, model: ClassifierDescription, doubt: str) -> Self:
        label = None if doubt else model.labels[model.decision.standing(pooled).argmax()]
        return cls(label, dict(zip(model.labels, pooled.tolist(), strict=True)), model, doubt)

    def to_dict(self) -> dict[str, Any]:
        return {
            "label": self.label,
            "doubt": self.doubt or None,
            "probabilities": {name: round(p, 6) for name, p in self.probabilities.items()},
            "model": {"name": self.model.name, "version": self.model.version},
        }

    @property
    def times(self) -> Floats:
        """The start and end of each segment, in seconds: (segments, 2)."""
        ends = self.spans.min(axis=(1, 2)), self.spans.max(axis=(1, 2))
        return np.asarray(np.stack(ends, axis=1) / self.model.prepare.sample_rate)


def classify(
    audio: Audio,
    mix: Mix,
    spans: Ints,
    predictor: ClassPredictor,
    *,
    duration_s: float,
    rate_bpm: float | None,
    usable: bool,
) -> Prediction:
    """Pool the probabilities of the segments at `spans`."""
    model, decision = predictor.description, predictor.description.decision
    if not len(spans):
        return Prediction(None, {}, model, "no cycle" if usable else "unusable")

    batches = _features(audio, mix, predictor, spans)
    segments = np.vstack([predictor.classify(batch) for batch in batches])
    pooled = decision.pooled(segments)
    mark = signature(audio, mix, duration_s, rate_bpm) if decision.familiarity else None
    doubt = decision.doubt(pooled, usable=usable, signature=mark)
    if model.needs.channels > 1 and not choose_mix(audio, None, "").weights.all():
        doubt = doubt if doubt == "unusable" else "dead channel"
    return replace(Prediction.of(pooled, model, doubt), spans=spans, segments=segments)


def reasons(
    audio: Audio, mix: Mix, found: Prediction, predictor: ClassPredictor
) -> dict[int, Evidence]:
    """A network's evidence for its answer, by segment, in those that speak most for it."""
    if found.label is None or not predictor.sees_pictures:
        return {}
    label = found.model.labels.index(found.label)
    chosen = _telling(found.times, found.segments[:, label])
    pictures = np.concatenate(list(_features(audio, mix, predictor, found.spans[chosen])))
    return {n: evidence(predictor, own, label) for n, own in zip(chosen, pictures, strict=True)}


def _features(audio: Audio, mix: Mix, predictor: ClassPredictor, spans: Ints) -> Iterator[Floats]:
    mixed = predictor.description.needs.channels == 1
    return segment_features(audio, mix if mixed else None, predictor.front, spans)


def segment_features(audio: Audio, mix: Mix | None, front: Front, spans: Ints) -> Iterator[Floats]:
    """In batches. With no `mix`, every channel is kept."""
    blocks = (mix(block)[None] if mix else block for block in audio.blocks())
    return front(blocks, audio.sample_rate, spans)


def _telling(times: Floats, chances: Floats) -> list[int]:
    """The segments that speak most for the answer, of which no two overlap."""
    chosen: list[int] = []
    for number in np.argsort(-chances, kind="stable").tolist():
        start, end = times[number]
        if all(end <= times[other, 0] or times[other, 1] <= start for other in chosen):
            chosen.append(number)
        if len(chosen) == _MOST_EXPLAINED:
            break
    return sorted(chosen)
