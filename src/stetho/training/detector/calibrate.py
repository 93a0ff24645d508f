"""Choosing the detector's calibration and thresholds, on validation patients."""

import numpy as np
import pandas as pd

from stetho.analysis.events import smoothed_scores, span_score
from stetho.analysis.quality import poor_score
from stetho.arrays import Floats, Mask
from stetho.errors import InputError
from stetho.evaluation.thresholds import balanced_threshold, fit_line, threshold_at_specificity
from stetho.pipeline.calibration import Calibration, FindingCalibration, Platt, logit
from stetho.pipeline.recipe import Calibrate
from stetho.training.detector.score import annotated_spans


def calibrate(recordings: pd.DataFrame, events: pd.DataFrame, settings: Calibrate) -> Calibration:
    """`recordings` has the column `analysis`: each one's result from the uncalibrated model."""
    spans = annotated_spans(recordings, events)
    findings: dict[str, FindingCalibration] = {}
    for label, frames in settings.smooth_frames.items():
        known = recordings[recordings[label].notna()]
        if known[label].nunique() < 2:
            raise InputError(
                f"The validation patients need recordings with and without a {label}. "
                "Add data, or raise holdout.validation."
            )
        peaks = [smoothed_scores(a.track, label, a.clear, frames).max() for a in known.analysis]
        whole = _fit(known, known[label].to_numpy(bool), np.array(peaks), settings.specificity)
        pooled = [
            span_score(a.track, label, a.clear, start_s, end_s)
            for a, start_s, end_s in zip(spans.analysis, spans.start_s, spans.end_s, strict=True)
        ]
        part = _fit(spans, spans[label].to_numpy(bool), np.array(pooled), None)
        findings[label] = FindingCalibration(smooth_frames=frames, recording=whole, span=part)

    known = recordings[recordings.poor_quality.notna()]
    scores = np.array([poor_score(analysis.track, analysis.clear) for analysis in known.analysis])
    poor = _fit(known, known.poor_quality.to_numpy(bool), scores, settings.quality_specificity)
    return Calibration(findings=findings, poor=poor)


def _fit(samples: pd.DataFrame, truth: Mask, scores: Floats, specificity: float | None) -> Platt:
    """Fit a line and a threshold; without a wanted specificity, errors of both kinds count alike.

    Data with no annotated breaths or no poor recordings leaves that score as it is.
    """
    if len(set(truth)) < 2:
        return Platt()
    # One patient can have sixty recordings. The root keeps them from deciding for everyone.
    weights = samples.groupby("patient").patient.transform("size").to_numpy(float) ** -0.5
    slope, bias = fit_line(truth, logit(scores), weights)
    probabilities = Platt(slope=slope, bias=bias)(scores)
    if specificity is None:
        threshold = balanced_threshold(truth, probabilities, weights)
    else:
        threshold = threshold_at_specificity(truth, probabilities, weights, specificity)
    return Platt(slope=slope, bias=bias, threshold=threshold)
