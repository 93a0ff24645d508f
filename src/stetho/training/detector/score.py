"""Scoring the detector's results, as users get them, against held-out labels."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from stetho.arrays import Floats, Mask
from stetho.evaluation import metrics
from stetho.evaluation.intervals import bootstrap_weights, interval
from stetho.pipeline.calibration import Calibration
from stetho.pipeline.frames import FINDINGS
from stetho.pipeline.saved import Estimate, HeldOut

Named = Iterator[tuple[str, Floats]]


def score(
    recordings: pd.DataFrame, events: pd.DataFrame, calibration: Calibration
) -> tuple[HeldOut, ...]:
    """Score each `part` of each dataset. `recordings` has each one's result in `analysis`."""
    results = []
    for (dataset, part), own in recordings.groupby(["dataset", "part"], sort=False):
        spans = annotated_spans(own, events)
        named = [*_findings(own), *_quality(own), *_breaths(spans, calibration), *_rate(spans)]
        estimates = {name: Estimate(**found) for name, x in named if (found := interval(x))}
        results.append(
            HeldOut(
                dataset=str(dataset),
                part=str(part),
                patients=own.patient.nunique(),
                recordings=len(own),
                metrics=estimates,
            )
        )
    return tuple(results)


def annotated_spans(recordings: pd.DataFrame, events: pd.DataFrame) -> pd.DataFrame:
    """The recordings' events, each with its `patient` and `analysis`."""
    return events.merge(recordings[["recording", "patient", "analysis"]], on="recording")


def _either(findings: Mask) -> Mask:
    return np.asarray(findings.any(axis=1))


def _findings(recordings: pd.DataFrame) -> Named:
    known = recordings.dropna(subset=list(FINDINGS))
    if known.empty:
        return
    weights = bootstrap_weights(known.patient)
    truth = known[list(FINDINGS)].to_numpy(bool)
    found = [[analysis.findings[label] for label in FINDINGS] for analysis in known.analysis]
    scores = np.array([[finding.probability for finding in row] for row in found])
    decided = np.array([[bool(finding.present) for finding in row] for row in found])
    answered = weights * [analysis.quality.usable for analysis in known.analysis]
    yield "recording_auroc", metrics.auroc(_either(truth), scores.max(axis=1), weights)
    for label, own, probability, yes in zip(FINDINGS, truth.T, scores.T, decided.T, strict=True):
        yield f"{label}_auroc", metrics.auroc(own, probability, weights)
        yield f"{label}_sensitivity", metrics.sensitivity(own, yes, answered)
        yield f"{label}_specificity", metrics.specificity(own, yes, answered)
    yield "false_findings", metrics.mean(_either(decided), answered * ~_either(truth))


def _quality(recordings: pd.DataFrame) -> Named:
    weights = bootstrap_weights(recordings.patient)
    poor = recordings.poor_quality.fillna(False).to_numpy(bool)
    scores = np.array([analysis.quality.poor_probability for analysis in recordings.analysis])
    refused = np.array([not analysis.quality.usable for analysis in recordings.analysis])
    yield "poor_quality_auroc", metrics.auroc(poor, scores, weights)
    yield "poor_refused", metrics.sensitivity(poor, refused, weights)
    yield "good_accepted", metrics.specificity(poor, refused, weights)


def _breaths(spans: pd.DataFrame, calibration: Calibration) -> Named:
    if spans.empty:
        return
    weights = bootstrap_weights(spans.patient)
    truth = spans[list(FINDINGS)].to_numpy(bool)
    # A few annotations begin after their recording's end.
    scores = pd.DataFrame(
        analysis.score(min(start_s, analysis.duration_s - 0.01), max(end_s, start_s + 0.01))
        for analysis, start_s, end_s in zip(spans.analysis, spans.start_s, spans.end_s, strict=True)
    )[list(FINDINGS)].to_numpy()
    yield "event_auroc", metrics.auroc(_either(truth), scores.max(axis=1), weights)
    for label, own, probability in zip(FINDINGS, truth.T, scores.T, strict=True):
        yield f"event_{label}_auroc", metrics.auroc(own, probability, weights)
    thresholds = [calibration.findings[label].span.threshold for label in FINDINGS]
    either = _either(truth), _either(scores >= thresholds), weights
    yield (
        "event_score",
        metrics.sprsound_score(metrics.sensitivity(*either), metrics.specificity(*either)),
    )


def _rate(spans: pd.DataFrame) -> Named:
    cycles = spans[spans.cycle].assign(length=spans.end_s - spans.start_s).groupby("recording")
    if not cycles.ngroups:
        return
    weights = bootstrap_weights(cycles.patient.first())
    rates = np.array([analysis.respiratory_rate_bpm for analysis in cycles.analysis.first()], float)
    # The median, because the first and last annotated cycle are often cut short.
    errors = np.abs(rates - 60 / cycles.length.median().to_numpy())
    answered = ~np.isnan(errors)
    yield "rate_answered", metrics.mean(answered, weights)
    yield "rate_median_error_bpm", metrics.median(np.nan_to_num(errors), weights * answered)
