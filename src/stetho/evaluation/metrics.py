"""Metrics over weighted samples.

`weights` has shape (resamples, samples), and each metric returns one value for each resample,
so that a whole bootstrap is one call. A metric that a resample cannot define is NaN there.
"""

import numpy as np

from stetho.arrays import Floats, Mask


def mean(values: Floats | Mask, weights: Floats) -> Floats:
    return _ratio(weights @ values, weights.sum(axis=1))


def median(values: Floats, weights: Floats) -> Floats:
    order = np.argsort(values)
    below = np.cumsum(weights[:, order], axis=1)
    half = below[:, -1:] / 2
    middle = values[order][(below >= half).argmax(axis=1)] / 2
    middle += values[order][(below > half).argmax(axis=1)] / 2
    return np.where(half[:, 0] > 0, middle, np.nan)


def sensitivity(truth: Mask, decided: Mask, weights: Floats) -> Floats:
    return mean(decided, weights * truth)


def specificity(truth: Mask, decided: Mask, weights: Floats) -> Floats:
    return mean(~decided, weights * ~truth)


def auroc(truth: Mask, scores: Floats, weights: Floats) -> Floats:
    """The chance that a positive sample outscores a negative one; a tie counts half."""
    order = np.argsort(scores)
    _, ties = np.unique(scores[order], return_index=True)
    positive, negative = (
        np.add.reduceat((weights * side)[:, order], ties, axis=1) for side in (truth, ~truth)
    )
    wins = (positive * (np.cumsum(negative, axis=1) - negative / 2)).sum(axis=1)
    return _ratio(wins, positive.sum(axis=1) * negative.sum(axis=1))


def sprsound_score(sensitivity: Floats, specificity: Floats) -> Floats:
    """The mean of the arithmetic and the harmonic mean."""
    total = sensitivity + specificity
    score: Floats = (total / 2 + 2 * sensitivity * specificity / np.maximum(total, 1e-12)) / 2
    return score


def _ratio(numerator: Floats, denominator: Floats) -> Floats:
    return numerator / np.where(denominator > 0, denominator, np.nan)
