"""The detector as a method: what it learns from, and what is predicted of its test patients."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from stetho.arrays import Ints
from stetho.datasets.dataset import Dataset
from stetho.errors import InputError, UsageError
from stetho.evaluation.dealing import TRAIN
from stetho.evaluation.protocols import Fold
from stetho.pipeline.frames import FINDINGS
from stetho.pipeline.predictor import FramePredictor
from stetho.pipeline.saved import BEFORE_ADAPTING, HeldOut
from stetho.pipeline.schema.detector import DetectorRecipe
from stetho.training.changes import Noise
from stetho.training.detector.benchmark import Judge, classes_for
from stetho.training.detector.calibrate import calibrate
from stetho.training.detector.labels import (
    labelled_events,
    labelled_recordings,
    named_findings,
    sound_labels,
)
from stetho.training.detector.learn import learn_detector
from stetho.training.detector.predict import (
    analyzed,
    event_predictions,
    predictions_of,
)
from stetho.training.detector.score import score
from stetho.training.detector.start import read_start
from stetho.training.exclusions import Exclusions, readable
from stetho.training.method import Fit


@dataclass(frozen=True, eq=False)
class DetectorFit(Fit[FramePredictor]):
    judge: Judge | None = None


class DetectorMethod:
    """Its samples are whole recordings, whatever is scored."""

    parallel = None

    def __init__(
        self, recipe: DetectorRecipe, dataset: Dataset, exclusions: Exclusions, jobs: int | None
    ) -> None:
        self._start = read_start(recipe.model.start) if recipe.model.start else None
        self._recipe = self._start.shape(recipe) if self._start else recipe
        self._events, self._jobs = dataset.events, jobs
        self.samples = labelled_recordings(readable(dataset, exclusions), exclusions)
        self.inherited: list[Path] = [self._start.folder] if self._start else []
        self.notes: list[str] = []
        self.kinds = self.samples[["wheeze", "crackle"]].fillna(False).astype(bool)
        self._scored = self._to_score(exclusions)

    def _to_score(self, exclusions: Exclusions) -> pd.DataFrame:
        task, table = self._recipe.task, self.samples
        if task.scored == "events":
            table = labelled_events(table, self._events)
            if table.empty:
                raise InputError("This recipe scores annotated events, and the data has none.")
            if not task.classes:
                table = table.assign(label=sound_labels(table[list(FINDINGS)].to_numpy(bool)))
        if task.classes:
            table = table.assign(label=classes_for(table.label, task.classes))
            table = exclusions.drop(table, table.label.isna(), task.scored, "another class")
        return table.reset_index(drop=True)

    def check(self, validation: Ints) -> None:
        if self._start and not len(validation):
            return
        if self._recipe.protocol.training_patients == 0:
            raise UsageError("With no training patients, a detector needs a model to start from.")
        for label in FINDINGS:
            if self.samples[label].nunique() < 2:
                raise InputError(f"The detector needs recordings with and without a {label}.")
            if self.samples[label][validation].nunique() < 2:
                raise InputError(
                    f"Thresholds need validation recordings with and without a {label}. "
                    "Add data, or raise protocol.validation."
                )

    def scored(self, folds: list[Fold]) -> tuple[pd.DataFrame, list[Fold]]:
        parts = "train", "validation", "test"
        return self._scored, [
            Fold(fold.name, fold.repeat, *(self._within(getattr(fold, part)) for part in parts))
            for fold in folds
        ]

    def warm(self, folds: list[Fold]) -> None:
        """Its fits share no work."""

    def fit(self, train: Ints, validation: Ints, *, repeat: int, threads: int) -> DetectorFit:
        recipe = self._recipe.model_copy(update={"seed": self._recipe.seed + repeat})
        parts = self.samples.loc[train].drop_duplicates("digest"), self.samples.loc[validation]
        fit = DetectorFit(
            **vars(learn_detector(recipe, self._start, *parts, self._events, threads))
        )
        if len(validation):
            raw = analyzed(parts[1], fit.predictor, self._jobs)
            calibration = calibrate(raw, self._events, recipe.calibrate)
            description = fit.predictor.description.model_copy(update={"calibration": calibration})
            fit = replace(fit, predictor=FramePredictor(description, fit.predictor.network))
        if classes := list(recipe.task.classes):
            seen = self._heard(fit, np.r_[train, validation])
            fit = replace(fit, judge=Judge.fit(seen, classes))
        return fit

    def predict(
        self,
        fit: Fit[FramePredictor],
        rows: Ints,
        exclusions: Exclusions,
        noise: Noise | None = None,
    ) -> pd.DataFrame:
        heard = self._heard(fit, rows, noise)
        if isinstance(fit, DetectorFit) and fit.judge:
            return fit.judge(heard)
        if self._recipe.task.scored == "events":
            return event_predictions(heard)
        named, usable_only = named_findings(self.samples), self._recipe.task.usable_only
        return predictions_of(heard, named, exclusions, usable_only=usable_only)

    def card(self, fit: Fit[FramePredictor], rows: Ints) -> tuple[HeldOut, ...]:
        return self._score(fit.predictor, pd.Series("", rows))

    def explain(self, fit: Fit[FramePredictor], rows: Ints) -> pd.DataFrame:
        """Its events already say where it heard something."""
        return pd.DataFrame()

    def held_out(self, fit: Fit[FramePredictor], parts: pd.Series) -> tuple[HeldOut, ...]:
        parts = parts[parts != TRAIN]
        before = self._score(self._start.predictor, parts + BEFORE_ADAPTING) if self._start else ()
        return *self._score(fit.predictor, parts), *before

    def embedding(self, rows: Ints) -> None:
        return None

    def _within(self, rows: Ints) -> Ints:
        """The scored rows that belong to these recordings."""
        return np.flatnonzero(self._scored.recording.isin(self.samples.recording[rows]))

    def _heard(
        self, fit: Fit[FramePredictor], rows: Ints, noise: Noise | None = None
    ) -> pd.DataFrame:
        """What is scored of these recordings, with its recording's `analysis`."""
        own = self._scored.loc[self._within(rows)]
        recordings = self.samples[self.samples.recording.isin(own.recording)]
        found = analyzed(recordings, fit.predictor, self._jobs, noise).set_index("recording")
        return own.assign(analysis=own.recording.map(found.analysis))

    def _score(self, predictor: FramePredictor, parts: pd.Series) -> tuple[HeldOut, ...]:
        recordings = self.samples.loc[parts.index].assign(part=parts)
        return score(analyzed(recordings, predictor, self._jobs), self._events)
