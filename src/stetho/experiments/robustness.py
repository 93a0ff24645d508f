"""Scores against the signal-to-noise ratio."""

from collections.abc import Iterator, Mapping

import pandas as pd

from stetho.evaluation.intervals import estimates
from stetho.evaluation.scores import resample
from stetho.experiments.results import UnderNoise
from stetho.pipeline.schema.recipe import Robustness
from stetho.training.changes import Noise

USUAL_SNR_DB = (30.0, 20.0, 15.0, 10.0, 5.0, 0.0)

_METRICS = ("accuracy", "balanced_accuracy", "macro_f1", "auroc")


def noises_of(settings: Robustness) -> list[Noise]:
    return [Noise.named(kind, snr_db) for kind in settings.noises for snr_db in settings.snr_db]


def under_noise(noisy: Mapping[Noise, pd.DataFrame], samples: int) -> Iterator[UnderNoise]:
    """`noisy` has the predictions for each noise, and `samples` counts those without any."""
    for noise, table in noisy.items():
        found = estimates(resample(table)) if len(table) else {}
        yield UnderNoise(
            noise=noise.kind,
            snr_db=noise.snr_db,
            scored=len(table) / samples,
            metrics={name: found[name] for name in _METRICS if name in found},
        )
