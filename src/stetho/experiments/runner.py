"""Evaluating a recipe: fit it anew in each fold, and score the samples that the fold kept out."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from stetho.datasets.dataset import Dataset
from stetho.evaluation.dealing import TEST, TRAIN, VALIDATION
from stetho.evaluation.protocols import Fold, check_classes, make_folds, shares_patients
from stetho.experiments.results import Run, Setup
from stetho.experiments.summarise import describe_data, summarise
from stetho.jobs import cores, progress, run_jobs
from stetho.pipeline.recipe import ClassifierRecipe, DetectorRecipe
from stetho.training.method import Fit, bind
from stetho.training.samples import Exclusions
from stetho.training.train import library_versions

_EMBEDDED_SAMPLES = 1000


def recipe_setup(
    recipe: DetectorRecipe | ClassifierRecipe,
    dataset: Dataset,
    *,
    name: str,
    protocol: str,
    profile: str,
) -> Setup:
    return Setup.model_validate(
        {"name": name, "protocol": protocol, "profile": profile}
        | {"recipe": recipe.model_dump(mode="json"), "versions": library_versions()}
        | describe_data(dataset)
    )


def run_recipe(
    recipe: DetectorRecipe | ClassifierRecipe,
    dataset: Dataset,
    setup: Setup,
    *,
    by: Sequence[str] = (),
    jobs: int | None = None,
) -> Run:
    """`dataset` must be surveyed. Each finished fit is cached, so a second call resumes."""
    exclusions = Exclusions()
    method = bind(recipe, dataset, exclusions, jobs)
    samples = method.samples
    folds = make_folds(samples, setup.protocol, recipe.protocol, dataset.recordings)
    check_classes(samples, folds, setup.protocol)
    for fold in folds:
        method.check(fold.validation)
    shown = np.sort(np.random.default_rng(0).permutation(len(samples))[:_EMBEDDED_SAMPLES])
    # This also computes the features, once, before the folds run side by side.
    vectors = method.embedding(shown)

    workers = min(cores(jobs), len(folds)) if method.side_by_side else 1

    def fit_fold(fold: Fold) -> Fit:
        return method.fit(
            fold.train, fold.validation, repeat=fold.repeat, threads=cores(jobs) // workers
        )

    tables, curves, gains, chosen = [], [], {}, {}
    fits = progress(run_jobs(fit_fold, folds, jobs=workers), "Folds", total=len(folds))
    for fit, fold in zip(fits, folds, strict=True):
        seed = recipe.seed + fold.repeat
        # A sample that cannot be scored is counted once, not for each repeat.
        own = method.predict(fit, fold.test, Exclusions() if fold.repeat else exclusions)
        own.index = pd.MultiIndex.from_product([[fold.repeat], own.index])
        tables.append(own.assign(seed=seed, fold=fold.name))
        curves.append(fit.curve.assign(seed=seed, fold=fold.name))
        chosen[seed, fold.name] = fit.chosen
        if fit.gain is not None:
            gains[f"{seed}/{fold.name}"] = fit.gain

    results, predictions = summarise(
        setup,
        samples,
        folds,
        pd.concat(tables).sort_index(),
        exclusions=exclusions,
        shares_patients=shares_patients(samples, folds),
        by=by,
        chosen=chosen,
    )
    return Run(
        results,
        predictions,
        _fold_table(samples, folds, recipe.seed),
        pd.concat(curves),
        pd.DataFrame(gains),
        None if vectors is None else (samples.label[shown], vectors),
    )


def _fold_table(samples: pd.DataFrame, folds: Sequence[Fold], seed: int) -> pd.DataFrame:
    """A row for each sample, and a column for each fold; a cell is empty if it was not used."""
    columns = {}
    for fold in folds:
        parts = np.full(len(samples), "", object)
        parts[fold.train], parts[fold.validation], parts[fold.test] = TRAIN, VALIDATION, TEST
        columns[f"seed{seed + fold.repeat}_fold_{fold.name}"] = parts
    return samples[["recording", "start_s", "end_s", "patient", "label"]].join(
        pd.DataFrame(columns)
    )
