"""Fitting the detector: train, export, calibrate."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from stetho.analysis.channels import read_mono
from stetho.arrays import Floats, Ints
from stetho.cache import cache_path
from stetho.datasets.dataset import Dataset
from stetho.datasets.takes import takes_of
from stetho.errors import InputError
from stetho.evaluation.dealing import TRAIN
from stetho.evaluation.protocols import Fold
from stetho.pipeline.calibration import Calibration, FindingCalibration
from stetho.pipeline.frames import FINDINGS, OUTPUTS
from stetho.pipeline.predictor import FramePredictor
from stetho.pipeline.saved import DetectorDescription, HeldOut, checksum
from stetho.pipeline.schema.detector import Augment, DetectorRecipe
from stetho.progress import progress
from stetho.training.changes import Noise
from stetho.training.detector.augment import Clip
from stetho.training.detector.calibrate import calibrate
from stetho.training.detector.crops import Crops
from stetho.training.detector.loss import detector_loss
from stetho.training.detector.network import Detector
from stetho.training.detector.predict import analyzed, labelled_recordings, predictions_of
from stetho.training.detector.score import score
from stetho.training.detector.targets import recording_marks
from stetho.training.exclusions import Exclusions, readable
from stetho.training.export import to_onnx, to_safetensors
from stetho.training.loop import LOOP_CODE, Lesson, seeded, train_network
from stetho.training.method import Fit

_CODE = (
    *(
        f"training/detector/{name}.py"
        for name in ("augment", "crops", "loss", "network", "targets")
    ),
    *(
        *LOOP_CODE,
        "datasets/simulator/*.py",
        "pipeline/stages.py",
        "features/mel.py",
        "signal/*.py",
    ),
)
_INPUTS = ("long", "short")
_VALIDATION_BATCHES = 8


class DetectorMethod:
    """Its samples are whole recordings."""

    parallel = None

    def __init__(
        self, recipe: DetectorRecipe, dataset: Dataset, exclusions: Exclusions, jobs: int | None
    ) -> None:
        self._recipe, self._events, self._jobs = recipe, dataset.events, jobs
        self.samples = labelled_recordings(readable(dataset, exclusions), exclusions)
        self.inherited: list[Path] = []
        self.notes: list[str] = []
        self.kinds = self.samples[["wheeze", "crackle"]].fillna(False).astype(bool)

    def check(self, validation: Ints) -> None:
        for label in FINDINGS:
            if self.samples[label].nunique() < 2:
                raise InputError(f"The detector needs recordings with and without a {label}.")
            if self.samples[label][validation].nunique() < 2:
                raise InputError(
                    f"Thresholds need validation recordings with and without a {label}. "
                    "Add data, or raise protocol.validation."
                )

    def warm(self, folds: list[Fold]) -> None:
        """Its fits share no work."""

    def fit(
        self, train: Ints, validation: Ints, *, repeat: int, threads: int
    ) -> Fit[FramePredictor]:
        recipe = self._recipe.model_copy(update={"seed": self._recipe.seed + repeat})
        with seeded(recipe.seed):
            return self._fit(recipe, train, validation, threads)

    def _fit(
        self, recipe: DetectorRecipe, train: Ints, validation: Ints, threads: int
    ) -> Fit[FramePredictor]:
        training = self.samples.loc[train].drop_duplicates("digest")
        checking = self.samples.loc[validation]
        network = Detector(recipe.model, recipe.features)
        crops = self._crops(training, recipe, network)
        plain = self._crops(checking, recipe.model_copy(update={"augment": Augment()}), network)
        learning = recipe.model_dump(exclude={"description", "protocol", "calibrate", "robustness"})
        audio = pd.concat([training, checking])[["digest", "duration_s"]].to_numpy().tolist()
        checkpoint = cache_path("checkpoints", _CODE, learning, audio, crops.marks, crops.chances)
        batches = [plain[number] for number in range(_VALIDATION_BATCHES)]
        lesson = Lesson(crops, batches, _INPUTS, detector_loss, loaded_aside=True)
        curve = train_network(network, lesson, recipe.training, checkpoint, threads)

        onnx = _export(network, batches[0])
        description = DetectorDescription(
            sha256=checksum(onnx),
            labels=OUTPUTS,
            prepare=recipe.prepare,
            segment=network.segment,
            features=recipe.features,
            calibration=Calibration(
                smooth_frames=recipe.calibrate.smooth_frames,
                findings=dict.fromkeys(FINDINGS, FindingCalibration()),
            ),
        )
        raw = analyzed(checking, FramePredictor(description, onnx), self._jobs)
        calibration = calibrate(raw, self._events, recipe.calibrate)
        description = description.model_copy(update={"calibration": calibration})
        return Fit(FramePredictor(description, onnx), curve, weights=to_safetensors(network))

    def predict(
        self,
        fit: Fit[FramePredictor],
        rows: Ints,
        exclusions: Exclusions,
        noise: Noise | None = None,
    ) -> pd.DataFrame:
        heard = analyzed(self.samples.loc[rows], fit.predictor, self._jobs, noise)
        return predictions_of(heard, exclusions)

    def explain(self, fit: Fit[FramePredictor], rows: Ints) -> pd.DataFrame:
        """Its events already say where it heard something."""
        return pd.DataFrame()

    def held_out(self, fit: Fit[FramePredictor], parts: pd.Series) -> tuple[HeldOut, ...]:
        parts = parts[parts != TRAIN]
        recordings = self.samples.loc[parts.index].assign(part=parts)
        return score(analyzed(recordings, fit.predictor, self._jobs), self._events)

    def embedding(self, rows: Ints) -> None:
        return None

    def _crops(self, recordings: pd.DataFrame, recipe: DetectorRecipe, network: Detector) -> Crops:
        rate = recipe.prepare.sample_rate
        events = dict(iter(self._events.groupby("recording")))
        clips, backgrounds = [], []
        rows: Iterable[Any] = recordings.itertuples()
        work = zip(rows, takes_of(recordings), strict=True)
        for row, take in progress(work, "Preparing", total=len(recordings)):
            own = events.get(row.recording, self._events[:0])
            marks = recording_marks(row, own, recipe.task.weights(row.dataset).positives)
            clips.append(Clip(read_mono(take, rate), rate, marks))
            backgrounds += clips[-1:] if row.label == "normal" else []
        weights = _sampling_weights(recordings, recipe)
        return Crops(recipe, clips, weights, backgrounds, network.segment.frame_samples)


def _sampling_weights(recordings: pd.DataFrame, recipe: DetectorRecipe) -> Floats:
    """Each dataset gets its share; within it, a patient counts by the root of their audio.

    Where findings are rare, the recordings that have them are drawn about as often as the rest.
    """
    length = recordings.duration_s
    weights = length / np.sqrt(length.groupby(recordings.patient).transform("sum"))
    found = recordings[list(FINDINGS)].fillna(False).any(axis=1).astype(bool)
    rarity = 1 / found.groupby(recordings.dataset).transform("mean") - 1
    weights *= rarity.clip(1, 3).where(found, 1)
    shares = recordings.dataset.map(lambda name: recipe.task.weights(name).crops)
    return np.asarray(
        weights / weights.groupby(recordings.dataset).transform("sum") * shares, float
    )


class _Probabilities(nn.Module):
    def __init__(self, network: Detector) -> None:
        super().__init__()
        self.network = network

    def forward(self, long: Tensor, short: Tensor) -> Tensor:
        return torch.sigmoid(self.network(long, short))


def _export(network: Detector, batch: dict[str, Floats]) -> bytes:
    example = {name: torch.from_numpy(batch[name][:1]) for name in _INPUTS}
    frames = torch.export.Dim("frames")
    return to_onnx(_Probabilities(network), example, ({1: 4 * frames}, {1: 16 * frames}))
