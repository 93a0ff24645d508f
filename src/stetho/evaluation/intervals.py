"""Intervals by bootstrap over patients: one patient's recordings are not independent."""

import numpy as np
import pandas as pd

from stetho.arrays import Floats


def bootstrap_weights(patients: pd.Series, *, resamples: int = 1000, seed: int = 0) -> Floats:
    """How often each sample counts: (1 + resamples, samples). Row 0 is the data as it is."""
    codes, names = pd.factorize(patients, sort=True)
    even = np.full(len(names), 1 / len(names))
    draws = np.random.default_rng(seed).multinomial(len(names), even, size=resamples)
    return np.vstack([np.ones(len(names)), draws])[:, codes]


def interval(values: Floats) -> dict[str, float] | None:
    """The value and 95% interval from a metric of `bootstrap_weights`, or None if undefined."""
    if np.isnan(values[0]):
        return None
    low, high = np.nanpercentile(values[1:], [2.5, 97.5])
    return {"value": float(values[0]), "low": float(low), "high": float(high)}
