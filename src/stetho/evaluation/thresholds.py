"""Fitting calibration lines and decision thresholds on validation samples."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_curve

from stetho.arrays import Floats, Mask


def fit_line(truth: Mask, log_odds: Floats, weights: Floats) -> tuple[float, float]:
    """The slope and bias that turn scores into the log-odds of `truth` (Platt scaling)."""
    fitted = LogisticRegression().fit(log_odds[:, None], truth, weights / weights.mean())
    return float(fitted.coef_[0, 0]), float(fitted.intercept_[0])


def threshold_at_specificity(
    truth: Mask, probabilities: Floats, weights: Floats, specificity: float
) -> float:
    """The lowest threshold that leaves the wanted share of negative samples under it."""
    highest = np.quantile(
        probabilities[~truth], specificity, weights=weights[~truth], method="inverted_cdf"
    )
    return float(np.nextafter(highest, 1))


def balanced_threshold(truth: Mask, probabilities: Floats, weights: Floats) -> float:
    """The threshold with the greatest sum of sensitivity and specificity."""
    false, true, thresholds = roc_curve(truth, probabilities, sample_weight=weights)
    return float(thresholds[1:][np.argmax((true - false)[1:])])
