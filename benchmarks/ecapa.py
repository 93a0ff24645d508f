"""Time the Lasso mask against LassoCV, and time a report's explanation.

Usage: ecapa.py ICBHI
"""

import resource
import sys
import tempfile
import warnings
from pathlib import Path

from analyze import ANALYZE
from sklearn.linear_model import LassoCV
from sklearn.model_selection import PredefinedSplit
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits
from timing import best_of, print_table, run

import stetho
from stetho.api.data_checks import load_and_survey
from stetho.evaluation.protocols import make_folds
from stetho.recipe.loader import load_recipe
from stetho.training.estimators.lasso import lasso_mask
from stetho.training.tasks.registry import task_for_recipe


def first_fold(dataset, **options):
    recipe = load_recipe("ecapa-copd", **options)
    task = task_for_recipe(recipe, dataset, None)
    fold = make_folds(task.samples, "patient", recipe.protocol)[0]
    examples = task.examples(fold)
    lasso_inputs = examples.features[fold.train], examples.labels[fold.train], examples.inner_folds
    return recipe, lasso_inputs


def time_lasso(dataset):
    rows = []
    recipe, (features, labels, folds) = first_fold(dataset, overrides={"task.most_per_patient": 8})
    seconds = best_of(lambda: lasso_mask(features, labels, folds, recipe.select), 2)
    rows.append([f"the mask, {len(labels)} spectrograms", f"{seconds:.1f} s"])
    with warnings.catch_warnings(action="ignore"):
        lasso_cv = LassoCV(eps=0.02, alphas=10, tol=1e-3, cv=PredefinedSplit(folds))
        seconds = best_of(lambda: lasso_cv.fit(scale(features.reshape(len(labels), -1)), labels), 1)
    rows.append(["the same with scikit-learn's LassoCV, ten penalties", f"{seconds:.1f} s"])
    recipe, lasso_inputs = first_fold(dataset, profile="full")
    seconds = best_of(lambda: lasso_mask(*lasso_inputs, recipe.select), 1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    rows.append(
        [
            f"`full`: the mask, {len(lasso_inputs[1])} spectrograms",
            f"{seconds:.0f} s, in {peak:.1f} GB",
        ]
    )
    print_table(["one fold, one core", "time"], rows)


def time_explanation(dataset, folder):
    stetho.train("ecapa-copd", data=dataset, out=folder / "model")
    file = next(
        p for p in dataset.recordings.path if stetho.analyze(p, model=folder / "model").explain()
    )
    command = [*ANALYZE, file, "--out", folder / "report", "--model"]
    times = [run([*command, model], 5)[0] for model in ("detector", folder / "model")]
    cells = [f"{s:.2f} s" for s in times]
    header = ["`analyze` with its report", "with `--model` and its explanation", "ratio"]
    print_table(header, [[*cells, f"{times[1] / times[0]:.1f}"]])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        icbhi = load_and_survey(sys.argv[1], None)
        with threadpool_limits(1):
            time_lasso(icbhi)
        time_explanation(icbhi, Path(folder))
