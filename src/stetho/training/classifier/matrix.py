"""The features of a task's windows, cached for each recording by its content."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from stetho.analysis.channels import choose_mix
from stetho.analysis.classify import window_features
from stetho.arrays import Floats, Ints
from stetho.audio.decode import open_audio
from stetho.cache import Arrays, cache_path, cached
from stetho.jobs import progress, run_jobs
from stetho.pipeline.windows import WindowFeatures

FEATURE_CODE = (
    "features/*.py",
    "signal/*.py",
    "pipeline/windows.py",
    "analysis/channels.py",
    "analysis/classify.py",
)


def feature_matrix(
    samples: pd.DataFrame,
    stages: Sequence[WindowFeatures],
    rate: int,
    length: int,
    jobs: int | None,
) -> Floats:
    """(samples, features), with the stages' features side by side."""
    borders = np.cumsum([0, *(len(stage.names(length)) for stage in stages)])
    matrix = np.empty((len(samples), borders[-1]), np.float32)
    starts = np.round(samples.start_s.to_numpy() * rate).astype(np.int64)
    paths, digests = samples.path.to_numpy(), samples.digest.to_numpy()

    def compute(rows: Ints, stage: WindowFeatures) -> Arrays:
        audio = open_audio(paths[rows[0]])
        mix = choose_mix(audio, None, paths[rows[0]])
        return {
            "x": np.vstack(list(window_features(audio, mix, [stage], rate, starts[rows], length)))
        }

    def fill(rows: Ints) -> None:
        # The digest is blind to the sample rate; with the duration it is not.
        audio = digests[rows[0]], samples.duration_s.iloc[rows[0]]
        for stage, first, stop in zip(stages, borders, borders[1:], strict=False):
            path = cache_path("features", FEATURE_CODE, audio, stage, rate, length, starts[rows])
            matrix[rows, first:stop] = cached(path, partial(compute, rows, stage))["x"]

    recordings = [np.asarray(rows) for rows in samples.groupby("recording").indices.values()]
    list(progress(run_jobs(fill, recordings, jobs=jobs), "Features", total=len(recordings)))
    return matrix
