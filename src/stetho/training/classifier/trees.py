"""Gradient-boosted trees on many thousand correlated columns.

XGBoost builds a histogram of every column at every node, also of those that `colsample_bytree`
leaves out. So boosting runs in blocks of a few rounds, each given only some columns and the margins
so far. The blocks take all columns in turn, and their trees add up to one forest.
"""

import json
import shutil
from collections.abc import Iterator

import numpy as np
import xgboost
from onnx import TensorProto, helper, numpy_helper
from scipy.special import log_softmax

from stetho.arrays import Floats, Ints
from stetho.cache import Arrays
from stetho.pipeline.recipe import Trees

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
        if not np.array_equal(block, block := next(blocks)):
            own = features.take(block, axis=1)
            train = _binned(own[parts[0]], labels[parts[0]], weights[0], settings.max_bin, threads)
        margins = [0 * margin for margin in margins] if afresh else margins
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
        nodes += _nodes(booster, block, gain)
    forest = {key: np.concatenate([tree[key] for tree in nodes]) for key in nodes[0]}
    gain[columns[1]] /= turns if afresh else 1
    return forest | {"gain": gain, "curve": np.array(curve)}


def forest_to_onnx(forest: Arrays, classes: int) -> bytes:
    """A graph from `features` (windows, columns) to class probabilities."""
    roots = np.flatnonzero(forest["root"])
    origin = roots[np.cumsum(forest["root"]) - 1]
    is_leaf = forest["left"] < 0
    # Every node is listed as a branch and as a leaf. A tree that never split branches to itself.
    left, right = (
        np.where(is_leaf, np.arange(len(origin)), origin + forest[side])
        for side in ("left", "right")
    )
    values = numpy_helper.from_array(forest["value"])
    ensemble = helper.make_node(
        "TreeEnsemble",
        ["features"],
        ["margins"],
        domain="ai.onnx.ml",
        n_targets=classes,
        tree_roots=roots.tolist(),
        nodes_featureids=forest["column"].tolist(),
        nodes_splits=values,
        nodes_modes=numpy_helper.from_array(np.ones(len(origin), np.uint8)),  # Less than.
        nodes_truenodeids=left.tolist(),
        nodes_trueleafs=is_leaf[left].astype(int).tolist(),
        nodes_falsenodeids=right.tolist(),
        nodes_falseleafs=is_leaf[right].astype(int).tolist(),
        leaf_targetids=forest["target"].tolist(),
        leaf_weights=values,
    )
    graph = helper.make_graph(
        [ensemble, helper.make_node("Softmax", ["margins"], ["scores"])],
        "forest",
        [helper.make_tensor_value_info("features", TensorProto.FLOAT, [None, len(forest["gain"])])],
        [helper.make_tensor_value_info("scores", TensorProto.FLOAT, [None, classes])],
    )
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 5)]
    return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString())


def _binned(
    values: Floats, labels: Ints, weights: Floats, bins: int, threads: int
) -> xgboost.DMatrix:
    """Finding the bins' edges in every row would take as long as the block's boosting."""
    some = slice(None, None, max(1, len(values) // (_ROWS_PER_BIN * bins)))
    edges = xgboost.QuantileDMatrix(
        values[some], weight=weights[some], max_bin=bins, nthread=threads
    )
    return xgboost.QuantileDMatrix(
        values, labels, weight=weights, max_bin=bins, nthread=threads, ref=edges
    )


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


def _nodes(booster: xgboost.Booster, columns: Ints, gain: Floats) -> list[Arrays]:
    """A block's trees, by the columns' numbers in the whole matrix. Adds their `gain`."""
    model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
    trees = []
    for tree, target in zip(model["trees"], model["tree_info"], strict=True):
        left = np.array(tree["left_children"], np.int32)
        column = columns[np.where(left < 0, 0, tree["split_indices"])].astype(np.int32)
        np.add.at(gain, column, np.where(left < 0, 0, tree["loss_changes"]))
        trees.append(
            {
                "root": np.arange(len(left)) == 0,
                "left": left,
                "right": np.array(tree["right_children"], np.int32),
                "column": column,
                "value": np.array(tree["split_conditions"], np.float32),
                "target": np.full(len(left), target, np.int16),
            }
        )
    return trees
