"""Fitting the detector: split, train, export, calibrate, score."""

import hashlib
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import soxr
import torch
from torch import Tensor, nn

from stetho.analysis.analyze import analyze_audio, interpret
from stetho.analysis.channels import choose_mix
from stetho.analysis.result import Analysis
from stetho.arrays import Floats
from stetho.audio.decode import open_audio, read_audio
from stetho.datasets.dataset import Dataset
from stetho.errors import InputError
from stetho.evaluation.holdout import TEST, TRAIN, VALIDATION, hold_out
from stetho.jobs import progress, run_jobs
from stetho.pipeline.calibration import Calibration, FindingCalibration
from stetho.pipeline.frames import FINDINGS, OUTPUTS
from stetho.pipeline.predictor import Predictor
from stetho.pipeline.recipe import Recipe
from stetho.pipeline.saved import DataUse, Description, Fitted
from stetho.training.detector.augment import Clip
from stetho.training.detector.calibrate import calibrate
from stetho.training.detector.crops import Crops
from stetho.training.detector.loss import detector_loss
from stetho.training.detector.network import Detector
from stetho.training.detector.score import score
from stetho.training.detector.targets import recording_marks
from stetho.training.export import to_onnx, to_safetensors
from stetho.training.loop import train_network

_INPUTS = ("long", "short")


def fit_detector(
    recipe: Recipe, dataset: Dataset, *, name: str, profile: str, scratch: Path
) -> Fitted:
    """Fit on the training patients, calibrate on the validation ones, and score on the rest.

    A checkpoint in the folder `scratch` lets an interrupted fit go on.
    """
    recordings = split(dataset, recipe)
    training = recordings[recordings.part == TRAIN].drop_duplicates("digest")
    clips = _clips(training, dataset.events, recipe)
    backgrounds = [
        clip for clip, label in zip(clips, training.label, strict=True) if label == "normal"
    ]

    torch.manual_seed(recipe.seed)
    network = Detector(recipe.model, recipe.features)
    weights = _sampling_weights(training, clips, recipe)
    crops = Crops(recipe, clips, weights, backgrounds, network.segment.frame_samples)
    identity = repr((recipe, list(training.digest), [clip.marks for clip in clips]))
    checkpoint = scratch / hashlib.sha256(identity.encode()).hexdigest()[:16]
    train_network(network, crops, _INPUTS, detector_loss, recipe.training, checkpoint)

    onnx = _export(network, crops)
    digest = hashlib.sha256(onnx).hexdigest()
    uncalibrated: dict[str, FindingCalibration] = {
        label: FindingCalibration(smooth_frames=frames)
        for label, frames in recipe.calibrate.smooth_frames.items()
    }
    description = Description(
        name=name,
        version=digest[:8],
        sha256=digest,
        labels=OUTPUTS,
        prepare=recipe.prepare,
        segment=network.segment,
        features=recipe.features,
        calibration=Calibration(findings=uncalibrated),
        recipe=recipe.model_dump(mode="json"),
        profile=profile,
        libraries={name: version(name) for name in ("stetho", "torch", "onnxruntime", "numpy")},
        data=_data_use(dataset, training),
    )
    description = _calibrate_and_score(Predictor(description, onnx), recordings, dataset, recipe)
    seen = recordings.digest[recordings.part.isin([TRAIN, VALIDATION])]
    return Fitted(description, onnx, to_safetensors(network), sorted(set(seen)))


def split(dataset: Dataset, recipe: Recipe) -> pd.DataFrame:
    """The recordings that are labelled for the detector, with a `digest` and a `part` each."""
    table = dataset.recordings
    labelled = table[[*FINDINGS, "poor_quality"]].notna().any(axis=1)
    for source in dataset.sources:
        if not labelled[table.dataset == source.name].any():
            raise InputError(f"{source.title}: no recording is labelled for crackles or wheezes.")
    table = table[labelled]
    digests = run_jobs(lambda path: read_audio(path).digest(), list(table.path))
    table = table.assign(digest=list(progress(digests, "Reading", total=len(table))))
    shares = recipe.holdout
    return table.assign(
        part=hold_out(table, validation=shares.validation, test=shares.test, seed=shares.seed)
    )


def _clips(recordings: pd.DataFrame, events: pd.DataFrame, recipe: Recipe) -> list[Clip]:
    rate = recipe.prepare.sample_rate
    by_recording = dict(iter(events.groupby("recording")))
    clips = []
    rows: Iterable[Any] = recordings.itertuples()
    for row in progress(rows, "Preparing", total=len(recordings)):
        audio = read_audio(row.path)
        samples = choose_mix(audio, None, row.path)(audio.samples)
        own = by_recording.get(row.recording, events[:0])
        marks = recording_marks(row, own, recipe.task.weights(row.dataset).positives)
        clips.append(Clip(soxr.resample(samples, audio.sample_rate, rate), rate, marks))
    return clips


def _sampling_weights(recordings: pd.DataFrame, clips: list[Clip], recipe: Recipe) -> Floats:
    """Each dataset gets its share; within it, a patient counts by the root of their audio.

    Where findings are rare, the recordings that have them are drawn about as often as the rest.
    """
    length = pd.Series([len(clip.samples) for clip in clips], recordings.index)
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


def _export(network: Detector, crops: Crops) -> bytes:
    batch = crops[0]
    example = {name: torch.from_numpy(batch[name][:1]) for name in _INPUTS}
    frames = torch.export.Dim("frames")
    return to_onnx(_Probabilities(network), example, ({1: 4 * frames}, {1: 16 * frames}))


def _calibrate_and_score(
    predictor: Predictor, recordings: pd.DataFrame, dataset: Dataset, recipe: Recipe
) -> Description:
    tested = recordings.part.str.startswith(TEST) & recipe.holdout.score_test
    held_out = recordings[(recordings.part == VALIDATION) | tested]

    def analyze(path: str) -> Analysis:
        return analyze_audio(open_audio(path), predictor, file=path)

    raw = list(progress(run_jobs(analyze, list(held_out.path)), "Scoring", total=len(held_out)))
    held_out = held_out.assign(analysis=np.array(raw))
    calibration = calibrate(held_out[held_out.part == VALIDATION], dataset.events, recipe.calibrate)
    model = predictor.description.model_copy(update={"calibration": calibration})
    final = np.array([interpret(each.track, each.mix, model, each.file) for each in raw])
    results = score(held_out.assign(analysis=final), dataset.events, calibration)
    return model.model_copy(update={"results": results})


def _data_use(dataset: Dataset, training: pd.DataFrame) -> tuple[DataUse, ...]:
    return tuple(
        DataUse(
            **vars(source),
            available_recordings=(dataset.recordings.dataset == source.name).sum(),
            training_patients=training.patient[training.dataset == source.name].nunique(),
            training_recordings=(training.dataset == source.name).sum(),
        )
        for source in dataset.sources
    )
