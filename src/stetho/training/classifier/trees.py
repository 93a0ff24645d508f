"""Gradient-boosted trees on many thousand correlated columns.

XGBoost builds a histogram of every column at every node, also of those that `colsample_bytree`
leaves out. So boosting runs in blocks of a few rounds, each given only some columns and the margins
so far. The blocks take all columns in turn, and their trees add up to one forest.
"""

import shutil
from collections.abc import Iterator
from typing import Any

import numpy as np
import xgboost
from scipy.special import log_softmax

from stetho.arrays import Floats, Ints
from stetho.cache import Arrays
from stetho.pipeline.schema.classifier import Trees
from stetho.training.classifier.forest import read_trees

_ROWS_PER_BIN = 50
_XGBOOST_KEYS = {
    *("max_depth", "learning_rate", "subsample", "colsample_bytree"),
    *("min_child_weight", "reg_lambda", "max_bin"),
}


def grow_forest(
    features: Floats,
    labels: Ints,
    parts: tuple[Ints, Ints],
    columns: tuple[Ints, Ints],
    settings: Trees,
    *,
    seed: int,
    threads: int,
    ranking: bool = False,
) -> Arrays:
    """Fit on the first of `parts`, and follow the loss on both.

    `columns` are those to take in turn, and those that every block gets. Returns the nodes, each
    column's total `gain`, and the `curve`: rounds, training loss and validation loss.

    In a fit, early blocks collect most of the gain. For `ranking`, each block starts afresh
    instead, and each column has one turn, so that the gains can be compared.
    """
    classes = int(labels.max()) + 1
    weights = [_weights(labels[rows], labels[parts[0]], classes, settings) for rows in parts]
    margins = [np.zeros((len(rows), classes), np.float32) for rows in parts]
    on_gpu = xgboost.build_info()["USE_CUDA"] and shutil.which("nvidia-smi")
    parameters = settings.model_dump(include=_XGBOOST_KEYS) | {
        "objective": "multi:softprob",
        "num_class": classes,
        "nthread": threads,
        "device": "cuda" if on_gpu else "cpu",
    }
    rng = np.random.default_rng(seed)
    turns = max(1, -(-len(columns[0]) // settings.block_columns)) if settings.block_columns else 1
    blocks = _blocks(*columns, turns, rng)
    afresh = ranking and turns > 1
    total = turns * settings.block_rounds if afresh else settings.n_estimators
    nodes, curve = [], []
    gain = np.zeros(features.shape[1])
    block = np.empty(0, int)
    for done in range(0, total, settings.block_rounds):
        previous, block = block, next(blocks)
        if not np.array_equal(block, previous):
            own = features.take(block, axis=1)
            train = _binned(own[parts[0]], labels[parts[0]], weights[0], settings.max_bin, threads)
        if afresh:
            margins = [np.zeros_like(margin) for margin in margins]
        train.set_base_margin(margins[0])
        rounds = min(settings.block_rounds, total - done)
        booster = xgboost.train(parameters | {"seed": int(rng.integers(2**31))}, train, rounds)
        margins = [
            booster.inplace_predict(own[rows], predict_type="margin", base_margin=margin)
            if len(rows)
            else margin
            for rows, margin in zip(parts, margins, strict=True)
        ]
        losses = map(_loss, margins, (labels[rows] for rows in parts), weights)
        curve.append([done + rounds, *losses])
        nodes += read_trees(booster, block, gain)
    forest = {key: np.concatenate([tree[key] for tree in nodes]) for key in nodes[0]}
    if afresh:
        gain[columns[1]] /= turns
    return forest | {"gain": gain, "curve": np.array(curve)}


def _binned(
    values: Floats, labels: Ints, weights: Floats, bins: int, threads: int
) -> xgboost.DMatrix:
    """Finding the bins' edges in every row would take as long as the block's boosting."""
    some = slice(None, None, max(1, len(values) // (_ROWS_PER_BIN * bins)))
    options: dict[str, Any] = {"max_bin": bins, "nthread": threads}
    edges = xgboost.QuantileDMatrix(values[some], weight=weights[some], **options)
    return xgboost.QuantileDMatrix(values, labels, weight=weights, ref=edges, **options)


def _blocks(rotating: Ints, fixed: Ints, turns: int, rng: np.random.Generator) -> Iterator[Ints]:
    while True:
        for part in np.array_split(rng.permutation(rotating), turns):
            yield np.union1d(part, fixed)


def _weights(labels: Ints, training: Ints, classes: int, settings: Trees) -> Floats:
    if settings.class_weight == "none":
        return np.ones(len(labels))
    counts = np.bincount(training, minlength=classes)
    return np.asarray(len(training) / classes / np.maximum(counts, 1)[labels])


def _loss(margins: Floats, labels: Ints, weights: Floats) -> float:
    if not len(labels):
        return np.nan
    return -float(np.average(log_softmax(margins, 1)[np.arange(len(labels)), labels], 0, weights))
