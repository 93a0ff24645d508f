"""Validating a finished model on a labelled cohort, with no fitting."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from stetho.datasets.dataset import Dataset
from stetho.errors import InputError
from stetho.evaluation.predictions import with_probabilities
from stetho.evaluation.protocols import Splitting, make_folds
from stetho.experiments.results import Run, Setup
from stetho.experiments.summarise import describe_data, summarise
from stetho.pipeline.predictor import FramePredictor, WindowPredictor
from stetho.pipeline.saved import Description, HeldOut, read_training_audio
from stetho.training.classifier.matrix import feature_matrix
from stetho.training.detector.predict import analyzed, labelled_recordings, predictions_of, usable
from stetho.training.detector.score import score
from stetho.training.samples import Exclusions, labelled_windows, readable
from stetho.training.train import library_versions, masked

EXTERNAL = "external"


def model_setup(model: Description, dataset: Dataset) -> Setup:
    return Setup.model_validate(
        {"name": model.name, "protocol": EXTERNAL, "profile": model.profile, "recipe": model.recipe}
        | {"model_version": model.version, "versions": library_versions()}
        | describe_data(dataset)
    )


def run_model(
    predictor: FramePredictor | WindowPredictor,
    folder: Path,
    dataset: Dataset,
    setup: Setup,
    *,
    by: Sequence[str] = (),
    jobs: int | None = None,
) -> Run:
    """`dataset` must be surveyed. The baselines are cross-validated on the same samples."""
    exclusions = Exclusions()
    recordings = _unseen(readable(dataset, exclusions), predictor.description, folder, exclusions)
    card: tuple[HeldOut, ...] = ()
    if isinstance(predictor, FramePredictor):
        heard = analyzed(labelled_recordings(recordings, exclusions), predictor, jobs)
        samples = predictions_of(heard, exclusions)
        card = score(heard.assign(part=heard.split.fillna("all")), dataset.events)
    else:
        samples = _classify(predictor, recordings, dataset.events, exclusions, jobs)
    samples = samples.reset_index(drop=True)
    predictions = samples.assign(seed=0, fold=EXTERNAL)
    predictions.index = pd.MultiIndex.from_product([[0], samples.index])
    folds = make_folds(samples, "patient", Splitting(validation=0)) if len(samples) else []
    results, table = summarise(
        setup,
        samples,
        folds,
        predictions,
        exclusions=exclusions,
        shares_patients=False,
        by=by,
        chosen={},
    )
    parts = samples[["recording", "start_s", "end_s", "patient", "label"]].assign(
        seed0_fold_external="test"
    )
    # Two cohorts may well both count their patients from 1, so a match proves nothing.
    ids = {patient for data in predictor.description.data for patient in data.seen_patients}
    alike = samples.patient[masked(samples.patient).isin(ids)].nunique()
    doubt = f"{alike} patients have the id of a training patient. Remove any who are the same."
    warnings = (*[doubt] * bool(alike), *results.warnings)
    results = results.model_copy(update={"detector": card, "warnings": warnings})
    return Run(results, table, parts, pd.DataFrame(), pd.DataFrame(), None)


def _unseen(
    recordings: pd.DataFrame, model: Description, folder: Path, exclusions: Exclusions
) -> pd.DataFrame:
    heard = recordings.digest.isin(read_training_audio(folder))
    met = recordings.patient.isin(recordings.patient[heard])
    # Another copy of a public dataset has other samples, but the same patients.
    for data in model.data:
        ids = recordings.patient.str.removeprefix(f"{data.name}/")
        met |= (recordings.dataset == data.name) & ids.isin(data.seen_patients)
    recordings = exclusions.drop(
        recordings, heard, "recordings", "the model was trained on this audio"
    )
    recordings = exclusions.drop(
        recordings, met[~heard], "recordings", "the model was trained on this patient"
    )
    if recordings.empty:
        raise InputError(
            "Nothing is left to score: the model was trained on all of these patients."
        )
    return recordings


def _classify(
    predictor: WindowPredictor,
    recordings: pd.DataFrame,
    events: pd.DataFrame,
    exclusions: Exclusions,
    jobs: int | None,
) -> pd.DataFrame:
    model = predictor.description
    rate = model.prepare.sample_rate
    recordings = usable(analyzed(recordings, predictor, jobs), exclusions).drop(columns="analysis")
    if recordings.empty:
        raise InputError("Nothing is left to score: every recording is unusable.")
    windows = labelled_windows(recordings, events, model.segment, rate, exclusions)
    unknown = ~windows.label.isin(model.labels)
    if unknown.all():
        raise InputError(f"The data has none of the model's classes: {', '.join(model.labels)}.")
    windows = exclusions.drop(windows, unknown, "segments", "a class that the model lacks")
    features = feature_matrix(windows, model.features, rate, model.segment.length(rate), jobs)
    return with_probabilities(windows, np.asarray(predictor.classify(features)), list(model.labels))
