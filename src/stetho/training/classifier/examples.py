"""What a classifier's model learns from, and what it hands back."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from stetho.arrays import Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class Examples:
    """No patient is named here. `train` and `validation` are rows of the arrays."""

    features: Floats
    labels: Ints
    classes: int
    shares: Floats
    """Each row's share of its patient's rows of that class."""
    train: Ints
    validation: Ints
    inner_folds: Ints
    """For each of `train`. No patient is in two."""
    key: str
    """A hash of all this."""

    def weights(self, rows: Ints, *, classes: bool, patients: bool) -> Floats:
        """With a mean of 1, so that all `classes`, or a class's `patients`, count equally."""
        weights = self.shares[rows] if patients else np.ones(len(rows))
        if classes:
            weights = weights / np.bincount(self.labels[rows], weights)[self.labels[rows]]
        return np.asarray(weights * len(rows) / (weights.sum() or 1))


@dataclass(frozen=True, eq=False)
class Learned:
    network: bytes
    """An ONNX graph from `features` to `scores`."""
    curve: Floats
    """Rows of a step, its training loss and its validation loss."""
    weights: bytes | None = None
    mask: Mask | None = None
    gain: pd.Series | None = None
    chosen: dict[str, float] | None = None
