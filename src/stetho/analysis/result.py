"""What was found in one recording."""

from dataclasses import dataclass, field
from typing import Any

from stetho.analysis.channels import Mix
from stetho.analysis.classify import Prediction
from stetho.analysis.events import Event, span_score
from stetho.analysis.quality import Quality
from stetho.analysis.track import Track
from stetho.arrays import Mask
from stetho.audio.labels import Span
from stetho.errors import InputError
from stetho.pipeline.saved import DetectorDescription


@dataclass(frozen=True)
class Finding:
    probability: float
    present: bool | None
    """None for an unusable recording, which is never said to be free of a finding."""


@dataclass(frozen=True, eq=False)
class Analysis:
    file: str | None
    quality: Quality
    findings: dict[str, Finding]
    events: tuple[Event, ...]
    breaths: tuple[Span, ...]
    respiratory_rate_bpm: float | None
    prediction: Prediction | None
    """A classifier's answer, if one was asked."""
    model: DetectorDescription = field(repr=False)
    track: Track = field(repr=False)
    clear: Mask = field(repr=False)
    mix: Mix = field(repr=False)

    @property
    def duration_s(self) -> float:
        return self.track.duration_s

    def score(self, start_s: float, end_s: float) -> dict[str, float]:
        """The probability of each finding within a stretch, calibrated on single breaths."""
        if not (start_s < end_s and start_s < self.duration_s and end_s > 0):
            raise InputError(
                f"{start_s:g} to {end_s:g} s is no stretch of this {self.duration_s:g} s recording."
            )
        return {
            label: float(line.span(span_score(self.track, label, self.clear, start_s, end_s)))
            for label, line in self.model.calibration.findings.items()
        }

    def labels(self) -> list[Span]:
        """Everything that has a time, for a label track."""
        spoiled = (Span(s.start_s, s.end_s, f"spoiled: {s.label}") for s in self.quality.spoiled)
        unusable = (Span(0, self.duration_s, f"unusable: {r}") for r in self.quality.reasons)
        return [*unusable, *spoiled, *self.breaths, *self.events]

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values, as `stetho analyze --json` prints it."""
        quality, rate = self.quality, self.respiratory_rate_bpm
        plain: dict[str, Any] = {
            "file": self.file,
            "duration_s": round(self.duration_s, 3),
            "quality": {
                "usable": quality.usable,
                "poor_probability": round(quality.poor_probability, 4),
                "reasons": list(quality.reasons),
                "spoiled": [_times(span) | {"reason": span.label} for span in quality.spoiled],
                "notes": list(quality.notes),
            },
            "findings": {
                label: {"probability": round(finding.probability, 4), "present": finding.present}
                for label, finding in self.findings.items()
            },
            "events": [
                _times(event) | {"label": event.label, "probability": round(event.probability, 4)}
                for event in self.events
            ],
            "breaths": [_times(breath) for breath in self.breaths],
            "respiratory_rate_bpm": None if rate is None else round(rate, 1),
            "model": {"name": self.model.name, "version": self.model.version},
        }
        if found := self.prediction:
            plain["prediction"] = {
                "label": found.label,
                "probabilities": {name: round(p, 6) for name, p in found.probabilities.items()},
                "model": {"name": found.model.name, "version": found.model.version},
            }
        return plain


def _times(span: Span) -> dict[str, Any]:
    return {"start_s": round(span.start_s, 3), "end_s": round(span.end_s, 3)}
