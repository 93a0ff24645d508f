"""A benchmark's classes, told from the detector's frame scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from stetho.analysis.events import pitch_of, smoothed_scores, span_score
from stetho.analysis.quality import poor_score
from stetho.analysis.result import Analysis
from stetho.arrays import Floats
from stetho.datasets.tables import to_label
from stetho.errors import InputError
from stetho.evaluation.predictions import with_probabilities
from stetho.pipeline.calibration import logit
from stetho.pipeline.frames import FINDINGS

_FLOOR = 1e-3


def classes_for(labels: pd.Series, classes: Mapping[str, Sequence[str]]) -> pd.Series:
    """The class that takes in each label, or missing."""
    found = labels.map({to_label(own): name for name, taken in classes.items() for own in taken})
    if found.nunique() < 2:
        raise InputError(
            f"task.classes: under two are in the data. It has: {', '.join(labels.unique())}."
        )
    return found


@dataclass(frozen=True)
class Judge:
    """A logistic regression on a few pooled scores of each sample.

    The reference class weighs as much as all others together. The likeliest class then gives
    the best mean of specificity and exact-class sensitivity, which is what the challenges score.
    """

    classes: list[str]
    regression: Pipeline

    @classmethod
    def fit(cls, samples: pd.DataFrame, classes: list[str]) -> Self:
        """`samples` have their `label`, their times, and their recording's `analysis`."""
        reference = samples.label == classes[0]
        if reference.nunique() < 2:
            raise InputError(f"The training patients need {classes[0]!r} and another class.")
        weights = samples.groupby("patient").patient.transform("size") ** -0.5
        weights /= weights.groupby(reference).transform("sum") * 2 / len(weights)
        regression = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=500))
        labels = samples.label.to_numpy(str)
        regression.fit(_pooled(samples), labels, logisticregression__sample_weight=weights)
        return cls(classes, regression)

    def __call__(self, samples: pd.DataFrame) -> pd.DataFrame:
        found = pd.DataFrame(
            self.regression.predict_proba(_pooled(samples)), columns=self.regression.classes_
        )
        chances = found.reindex(columns=self.classes, fill_value=0).to_numpy()
        return with_probabilities(samples.drop(columns="analysis"), chances, self.classes)


def _pooled(samples: pd.DataFrame) -> Floats:
    stretches = zip(samples.analysis, samples.start_s, samples.end_s, strict=True)
    return np.array([_features(*stretch) for stretch in stretches])


def _features(analysis: Analysis, start_s: float, end_s: float) -> Floats:
    track, clear = analysis.track, analysis.clear
    frames = track.frames(start_s, end_s)
    scores = [poor_score(track, clear)]
    for label in FINDINGS:
        scores += [
            smoothed_scores(track, label, clear, 3)[frames].max(),
            span_score(track, label, clear, start_s, end_s),
            span_score(track, label, clear, 0, track.duration_s),
        ]
    sizes = np.log([end_s - start_s, pitch_of(track, frames)])
    return np.concatenate([logit(np.clip(scores, _FLOOR, 1 - _FLOOR)), sizes])
