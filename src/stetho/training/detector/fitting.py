"""Fitting a detector: training its network, and calibrating it by inner cross-validation.

The detector is the network that scores each short frame of a recording for crackles and wheezes
(the two *findings*). To calibrate it, the training patients are split into *inner folds*. One more
network is trained for each fold, and scores the patients that it did not see. *Interference* files
are recordings of other sounds, such as coughs and speech, which are mixed into the training audio.
A recording's `analysis` is a detector's result for it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from stetho._runtime.arrays import Floats, Ints
from stetho._runtime.jobs import run_jobs
from stetho._runtime.progress import progress
from stetho.datasets.interference import InterferenceFile, split_by_speaker
from stetho.errors import InputError
from stetho.evaluation.splits import inner_folds
from stetho.models.calibration import Calibration
from stetho.models.detector_outputs import OUTPUTS
from stetho.models.predictor import FramePredictor
from stetho.models.saved import DetectorDescription, checksum
from stetho.recipe.detector_schema import DetectorAugmentation, DetectorRecipe
from stetho.training.detector.batches import CropBatches, TrainingFiles
from stetho.training.detector.calibrate import calibrate, uncalibrated
from stetho.training.detector.fine_tuning import PretrainedDetector
from stetho.training.detector.predict import with_analyses
from stetho.training.detector.self_training import with_pseudo_labels
from stetho.training.fit_result import Fit
from stetho.training.loop import TrainingPlan, TrainingRound, fit_network
from stetho.training.networks import detector_network
from stetho.training.networks.detector_network import INPUTS, DetectorNetwork, detector_loss
from stetho.training.serialization import to_onnx

_VALIDATION_BATCHES = 8


@dataclass(frozen=True, eq=False)
class Subset:
    """Some of the recordings, by row number, and some of the interference files."""

    rows: Ints
    interference: list[InterferenceFile]


@dataclass(frozen=True, eq=False)
class DetectorFitter:
    """Fits calibrated detectors on rows of `recordings`."""

    recipe: DetectorRecipe
    start: PretrainedDetector | None
    recordings: pd.DataFrame
    events: pd.DataFrame
    jobs: int | None
    test_speaker_share: float
    """The share of the interference files' speakers that was set aside for testing."""

    @property
    def fold_count(self) -> int:
        """The number of inner folds.

        Fine-tuning uses none: the detector keeps its pretrained thresholds, or is calibrated on the
        validation patients if there are any.
        """
        return 0 if self.start else self.recipe.calibrate.folds

    def fit(
        self, rows: Ints, validation: Ints, interference: list[InterferenceFile], *, threads: int
    ) -> tuple[Fit[FramePredictor], list[tuple[FramePredictor, Subset]], pd.DataFrame]:
        """Fit a detector, and calibrate it on out-of-fold and validation predictions.

        Also returns each inner fold's detector with the data that it never saw, and the
        recordings used for calibration, each with its `analysis`.
        """
        training = Subset(rows, interference)
        splits = self._inner_splits(training)
        plans = [(training, validation), *((subset, validation[:0]) for subset, _ in splits)]
        workers = min(threads, len(plans))
        fits = run_jobs(
            partial(self.train_network, threads // workers), plans, jobs=workers, processes=True
        )
        if workers > 1:
            fits = progress(fits, "Networks", total=len(plans))
        fit, *fold_fits = fits
        folds = [(x.model, held_out) for x, (_, held_out) in zip(fold_fits, splits, strict=True)]

        unseen_rows = [(predictor, held_out.rows) for predictor, held_out in folds]
        if len(validation):
            unseen_rows.append((fit.model, validation))
        # `clear_breathing` measures the pretrained detector's false events, and does not hold after
        # fine-tuning, so it is reset.
        calibration = fit.model.description.calibration.model_copy(update={"clear_breathing": None})
        unseen = pd.DataFrame()
        if unseen_rows:
            unseen = pd.concat(
                with_analyses(self.recordings.loc[rows], predictor, self.jobs)
                for predictor, rows in unseen_rows
            )
            calibration = calibrate(unseen, self.events, self.recipe.calibrate)
        calibration = calibration.model_copy(update={"counts_coughs": self._knows_coughs(training)})
        folds = [(with_calibration(predictor, calibration), subset) for predictor, subset in folds]
        return fit.with_model(with_calibration(fit.model, calibration)), folds, unseen

    def _inner_splits(self, training: Subset) -> list[tuple[Subset, Subset]]:
        """For each fold, what it trains on and what it holds out: by patient, and by speaker."""
        if not (count := self.fold_count):
            return []
        rows = training.rows
        fold_of_row = inner_folds(self.recordings.loc[rows], count)
        if len(np.unique(fold_of_row)) < count:
            raise InputError(f"calibrate.folds = {count} needs as many training patients.")
        borders = np.linspace(self.test_speaker_share, 1, count + 1).tolist()
        splits = []
        for fold in range(count):
            inside = fold_of_row == fold
            shares = borders[fold], borders[fold + 1]
            sounds, held_out_sounds = split_by_speaker(training.interference, shares)
            splits.append((Subset(rows[~inside], sounds), Subset(rows[inside], held_out_sounds)))
        return splits

    def train_network(self, threads: int, plan: tuple[Subset, Ints]) -> Fit[FramePredictor]:
        """Train one network. It has the pretrained detector's calibration, or none.

        `plan` is the training data and the validation rows. This is one job, which may run in
        another process or on another machine.
        """
        recipe, start = self.recipe, self.start
        subset, validation = plan
        training = self.recordings.loc[subset.rows].drop_duplicates("digest")
        if start and training.empty:
            return Fit(start.predictor)
        sources = TrainingFiles(recipe, training, self.events, subset.interference)
        validation_sources = TrainingFiles(recipe, self.recordings.loc[validation], self.events, ())

        def rounds(network: DetectorNetwork) -> Iterator[TrainingRound]:
            training_audio = sources.read()
            loss = start.start_fine_tuning(network) if start else detector_loss
            validation_batches = []
            if len(validation):
                unaugmented = recipe.model_copy(update={"augment": DetectorAugmentation()})
                crops = CropBatches(unaugmented, validation_sources.read())
                validation_batches = [crops[number] for number in range(_VALIDATION_BATCHES)]

            def training_round(number: int, epochs: int) -> TrainingRound:
                return TrainingRound(
                    recipe.training.model_copy(update={"epochs": epochs}),
                    CropBatches(recipe, training_audio, round_number=number),
                    validation_batches,
                    INPUTS,
                    loss,
                    slow_batches=True,
                )

            if recipe.training.teacher_epochs:
                yield training_round(0, recipe.training.teacher_epochs)
                training_audio = with_pseudo_labels(training_audio, network, recipe)
            yield training_round(1, recipe.training.epochs)
            if start:
                start.average_weights(network)

        def make_plan() -> TrainingPlan:
            network = DetectorNetwork(recipe.model, recipe.features)
            return TrainingPlan(network, rounds(network), partial(_export, network))

        pretrained = start.predictor.description if start else None
        cache_key = (
            recipe.model_dump(include={"prepare", "features", "augment", "training"}),
            recipe.task.crop_frames,
            recipe.model.model_dump(exclude={"start"}),
            pretrained.sha256 if pretrained else None,
            *sources.cache_key(),
            *validation_sources.cache_key(),
        )
        fit = fit_network(make_plan, cache_key, seed=recipe.seed, threads=threads)
        description = DetectorDescription(
            sha256=checksum(fit.model),
            labels=OUTPUTS,
            prepare=recipe.prepare,
            segment=detector_network.frame_geometry(recipe.features),
            features=recipe.features,
            calibration=pretrained.calibration if pretrained else uncalibrated(recipe.calibrate),
            recipe=recipe.to_dict(),
            data=pretrained.data if pretrained else (),
        )
        return fit.with_model(FramePredictor(description, fit.model))

    def _knows_coughs(self, training: Subset) -> bool:
        if self.start and self.start.predictor.description.calibration.counts_coughs:
            return True
        has_coughs = any(file.kind == "cough" for file in training.interference)
        return has_coughs and self.recipe.augment.voices > 0


class _Probabilities(nn.Module):
    def __init__(self, network: DetectorNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, long: Tensor, short: Tensor) -> Tensor:
        return torch.sigmoid(self.network(long, short))


def _export(network: DetectorNetwork, batch: dict[str, Floats]) -> bytes:
    example = {name: torch.from_numpy(batch[name][:1]) for name in INPUTS}
    frames = torch.export.Dim("frames")
    shapes = tuple({1: hops * frames} for hops in network.hops_per_frame)
    return to_onnx(_Probabilities(network), example, shapes)


def with_calibration(predictor: FramePredictor, calibration: Calibration) -> FramePredictor:
    description = predictor.description.model_copy(update={"calibration": calibration})
    return FramePredictor(description, predictor.network)
