"""Gradient-boosted trees on many thousands of correlated feature columns.

XGBoost builds a histogram of every column at every node, even of those that `colsample_bytree`
leaves out. So boosting runs in blocks of a few rounds. Each block gets a subset of the columns, and
the margins (logits) so far. The subsets rotate through all columns, and the blocks' trees add up to
one forest.
"""

import math
import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import xgboost
from scipy.special import log_softmax

from stetho._runtime.arrays import Floats, Ints
from stetho._runtime.cache import Arrays, cache_path, cached, load_entry, store_entry
from stetho._runtime.progress import progress
from stetho.models.classifier_stages import TabularStage
from stetho.models.segmentation import Cycles
from stetho.recipe.classifier_schema import ClassifierRecipe, XGBoostSettings
from stetho.training.classifier.examples import Examples
from stetho.training.estimators.tree_export import forest_to_onnx, read_trees
from stetho.training.fit_result import Fit

_ROWS_PER_BIN = 50
_CHECKPOINT_EVERY_S = 30
_XGBOOST_KEYS = {
    *("max_depth", "learning_rate", "subsample", "colsample_bytree"),
    *("min_child_weight", "reg_lambda", "max_bin"),
}


def fit_boosted_trees(
    recipe: ClassifierRecipe, settings: XGBoostSettings, examples: Examples, seed: int, threads: int
) -> Fit[bytes]:
    """Fit boosted trees, after the recipe's hyperparameter search and feature selection, if any.

    The search keeps the settings with the lowest final validation loss. Feature selection keeps the
    columns with the highest gain, which is XGBoost's measure of importance.
    """
    features = examples.features.reshape(len(examples.features), -1)
    splits = examples.train, examples.validation
    balanced = settings.class_weight == "balanced"
    weights = [examples.weights(rows, classes=balanced, patients=False) for rows in splits]

    def grow(
        settings: XGBoostSettings, columns: tuple[Ints, Ints], *, ranking: bool = False
    ) -> Arrays:
        inputs = xgboost.__version__, examples.key, *columns, settings, seed, ranking
        data = features, examples.labels, splits, weights, columns
        checkpoint = cache_path("checkpoints", *inputs)
        fit = partial(grow_forest, *data, settings, seed=seed, threads=threads, ranking=ranking)
        forest = cached(cache_path("forests", *inputs), partial(fit, checkpoint=checkpoint))
        checkpoint.unlink(missing_ok=True)
        return forest

    names_by_stage = _column_names(recipe) or [
        [f"cell{number}" for number in range(features.shape[1])]
    ]
    # A feature stage is one of the recipe's feature extractors. The columns of a small stage go
    # into every block, since in rotation they would seldom be used.
    sizes = np.array([len(stage_names) for stage_names in names_by_stage])
    is_fixed = np.repeat(4 * sizes <= settings.block_columns, sizes)
    columns = np.flatnonzero(~is_fixed), np.flatnonzero(is_fixed)
    chosen, gain = None, None
    if recipe.search.trials:
        candidates = _search_candidates(recipe, seed)
        # The curve ends with the last validation loss.
        settings = min(candidates, key=lambda trial: grow(trial, columns)["curve"][-1, -1])
        chosen = settings.model_dump(include=set(recipe.search.space))
    if recipe.select.share < 1:
        gains = grow(settings, columns, ranking=True)["gain"]
        gain = pd.Series(gains, [name for stage_names in names_by_stage for name in stage_names])
        count = max(1, round(recipe.select.share * len(gains)))
        best = np.argsort(-gains, kind="stable")[:count]
        columns = np.sort(best), best[:0]  # All of them rotate, and none is fixed.
    forest = grow(settings, columns)
    network = forest_to_onnx(forest, examples.classes)
    return Fit(network, forest["curve"], gain=gain, chosen=chosen)


@dataclass
class _BoostingState:
    """What the blocks so far have built. A checkpoint holds it, so that a long fit can resume."""

    margins: list[Floats]
    """Of the training rows, and of the validation rows."""
    gain: Floats
    trees: list[Arrays] = field(default_factory=list)
    curve: list[list[float]] = field(default_factory=list)
    """A row for each finished block."""

    def forest(self) -> Arrays:
        nodes = {key: np.concatenate([tree[key] for tree in self.trees]) for key in self.trees[0]}
        return nodes | {"gain": self.gain, "curve": np.array(self.curve)}

    def save(self, checkpoint: Path) -> None:
        margins = {"training": self.margins[0], "validation": self.margins[1]}
        store_entry(checkpoint, self.forest() | margins)

    @classmethod
    def load(cls, checkpoint: Path | None) -> Self | None:
        if checkpoint is None or (arrays := load_entry(checkpoint)) is None:
            return None
        margins = [arrays.pop("training"), arrays.pop("validation")]
        gain, curve = arrays.pop("gain"), arrays.pop("curve")
        return cls(margins, gain, [arrays], curve.tolist())


def grow_forest(
    features: Floats,
    labels: Ints,
    splits: tuple[Ints, Ints],
    weights: Sequence[Floats],
    columns: tuple[Ints, Ints],
    settings: XGBoostSettings,
    *,
    seed: int,
    threads: int,
    ranking: bool = False,
    checkpoint: Path | None = None,
) -> Arrays:
    """Boost on the training rows. `splits` holds the training rows and the validation rows.

    `columns` holds the columns that rotate through the blocks, and the columns that every block
    gets. Returns the node arrays of `read_trees`, each column's total `gain`, and the `curve`,
    whose rows are the round, the training loss and the validation loss.

    Normally the early blocks collect most of the gain. For `ranking`, each block starts from zero
    margins instead, and each column is in one block, so that the gains can be compared.

    The state is saved to `checkpoint` from time to time, and a later call goes on from there.
    """
    train_rows, (rotating, fixed) = splits[0], columns
    classes, train_labels = int(labels.max()) + 1, labels[train_rows]
    zero_margins = [np.zeros((len(rows), classes), np.float32) for rows in splits]
    on_gpu = xgboost.build_info()["USE_CUDA"] and shutil.which("nvidia-smi") is not None
    parameters = settings.model_dump(include=_XGBOOST_KEYS) | {
        "objective": "multi:softprob",
        "num_class": classes,
        "nthread": threads,
        "device": "cuda" if on_gpu else "cpu",
    }
    rng = np.random.default_rng(seed)
    block_count = 1
    if settings.block_columns:
        block_count = max(1, math.ceil(len(rotating) / settings.block_columns))
    blocks = _column_blocks(rotating, fixed, block_count, rng)
    independent = ranking and block_count > 1
    total_rounds = block_count * settings.block_rounds if independent else settings.n_estimators
    schedule = [
        (first_round, next(blocks), int(rng.integers(2**31)))
        for first_round in range(0, total_rounds, settings.block_rounds)
    ]
    state = _BoostingState.load(checkpoint) or _BoostingState(
        zero_margins, np.zeros(features.shape[1])
    )
    done, saved_at, binned_block = len(state.curve), time.monotonic(), np.empty(0, int)
    remaining = progress(schedule[done:], "Boosting", total=len(schedule), done=done)
    for first_round, block, block_seed in remaining:
        if not np.array_equal(block, binned_block):
            binned_block, block_features = block, features.take(block, axis=1)
            values = block_features[train_rows]
            train = _quantile_matrix(values, train_labels, weights[0], settings.max_bin, threads)
        margins = zero_margins if independent else state.margins
        train.set_base_margin(margins[0])
        rounds = min(settings.block_rounds, total_rounds - first_round)
        booster = xgboost.train(parameters | {"seed": block_seed}, train, rounds)
        predict = partial(booster.inplace_predict, predict_type="margin")
        state.margins = [
            predict(block_features[rows], base_margin=margin) if len(rows) else margin
            for rows, margin in zip(splits, margins, strict=True)
        ]
        losses = map(_log_loss, state.margins, (labels[rows] for rows in splits), weights)
        state.curve.append([first_round + rounds, *losses])
        state.trees += read_trees(booster, block, state.gain)
        if checkpoint and time.monotonic() - saved_at >= _CHECKPOINT_EVERY_S:
            state.save(checkpoint)
            saved_at = time.monotonic()
    if independent:
        state.gain[fixed] /= block_count
    return state.forest()


def _quantile_matrix(
    values: Floats, labels: Ints, weights: Floats, bins: int, threads: int
) -> xgboost.DMatrix:
    """Bin the features. For speed, the bin edges are computed from a subset of the rows."""
    subset = slice(None, None, max(1, len(values) // (_ROWS_PER_BIN * bins)))
    options: dict[str, Any] = {"max_bin": bins, "nthread": threads}
    edges = xgboost.QuantileDMatrix(values[subset], weight=weights[subset], **options)
    return xgboost.QuantileDMatrix(values, labels, weight=weights, ref=edges, **options)


def _column_blocks(
    rotating: Ints, fixed: Ints, count: int, rng: np.random.Generator
) -> Iterator[Ints]:
    """Yield each block's columns, reshuffling the rotating ones after every `count` blocks."""
    while True:
        for part in np.array_split(rng.permutation(rotating), count):
            yield np.union1d(part, fixed)


def _log_loss(margins: Floats, labels: Ints, weights: Floats) -> float:
    if not len(labels):
        return np.nan
    log_likelihoods = log_softmax(margins, axis=1)[np.arange(len(labels)), labels]
    return -float(np.average(log_likelihoods, axis=0, weights=weights))


def _column_names(recipe: ClassifierRecipe) -> list[list[str]]:
    """List the names of the columns of each feature stage, if all stages name theirs."""
    task, stages = recipe.task, [x for x in recipe.features if isinstance(x, TabularStage)]
    if isinstance(task, Cycles) or len(stages) < len(recipe.features):
        return []
    return [stage.names(task.length(recipe.prepare.sample_rate)) for stage in stages]


def _search_candidates(recipe: ClassifierRecipe, seed: int) -> list[XGBoostSettings]:
    """List the recipe's own settings, followed by those drawn for the random search."""
    rng = np.random.default_rng(seed)
    drawn = [
        {key: rng.choice(values) for key, values in recipe.search.space.items()}
        for _ in range(recipe.search.trials)
    ]
    return [
        XGBoostSettings.model_validate(dict(recipe.model) | changes) for changes in [{}, *drawn]
    ]
