"""The features of a task's samples, cached for each recording by its content.

A sample is what the classifier makes one prediction for, such as a window or a breath, and its
`spans` say where it lies in its recording. The front end filters the audio and computes features,
with one "stage" for each kind of feature.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from stetho._runtime.arrays import Floats, Ints
from stetho._runtime.cache import Arrays, cache_path, cached, hash_values
from stetho._runtime.jobs import run_jobs
from stetho._runtime.memory_map import allocate_array
from stetho._runtime.progress import progress
from stetho.analysis.channels import choose_mix
from stetho.analysis.classify import segment_features
from stetho.audio.source import AudioSource
from stetho.datasets.dataset import audio_sources
from stetho.models.front_end import FrontEnd, check_same_shape
from stetho.training.classifier.screening import audio_keys
from stetho.training.perturbations import Perturbation, Stretch, perturbed


def feature_matrix(
    samples: pd.DataFrame,
    front_end: FrontEnd,
    jobs: int | None,
    perturbation: Perturbation | None = None,
) -> Floats:
    """A row for each sample: its stages' columns side by side, or its spectrogram."""
    rows_by_recording = [np.asarray(rows) for rows in samples.groupby("recording").indices.values()]
    recordings = samples.iloc[[rows[0] for rows in rows_by_recording]]
    spans = np.stack(list(samples.spans))
    mono = samples.channel_count.max() == 1
    work = [
        (source, audio_key, spans[rows])
        for source, audio_key, rows in zip(
            audio_sources(recordings), audio_keys(recordings), rows_by_recording, strict=True
        )
    ]
    results = run_jobs(partial(_features, front_end, perturbation, mono), work, jobs=jobs)
    matrix = allocate_array((0,))
    for features, rows in zip(
        progress(results, "Features", total=len(work)), rows_by_recording, strict=True
    ):
        if not matrix.size:
            matrix = allocate_array((len(samples), *features.shape[1:]))
        check_same_shape([matrix[0], features[0]])
        matrix[rows] = features
    return matrix


def feature_key(samples: pd.DataFrame, front_end: FrontEnd) -> str:
    """A hash of all that `feature_matrix` depends on."""
    recording_numbers = pd.factorize(samples.recording)[0]
    recordings = samples.drop_duplicates("recording")
    audio = audio_keys(recordings), recording_numbers, samples.channel_count.max()
    return cache_path("", audio, np.stack(list(samples.spans)), _front_end_key(front_end)).name


def _front_end_key(front_end: FrontEnd) -> str:
    fields = {"sha256", "prepare", "segment", "features"}
    separator = front_end.separator and front_end.separator.description.model_dump(include=fields)
    return hash_values(
        front_end.prepare.sample_rate,
        front_end.prepare.band_hz,
        separator,
        front_end.clip_s,
        front_end.stages,
    )


def _features(
    front_end: FrontEnd,
    perturbation: Perturbation | None,
    mono: bool,
    item: tuple[AudioSource, tuple[str, float], Ints],
) -> Floats:
    source, audio_key, spans = item
    if isinstance(perturbation, Stretch):
        # After time-stretching, a fixed-length window keeps its length, and only its start moves.
        # Any other span, such as a phase of a breath, is stretched along with the audio.
        stretched = np.round(spans / perturbation.speed).astype(int)
        lengths = np.diff(spans)
        is_window = front_end.clip_s is None and np.ptp(lengths) == 0
        spans = stretched[..., :1] + lengths * [0, 1] if is_window else stretched

    def compute(one_stage: FrontEnd) -> Arrays:
        audio = perturbed(source.open(), perturbation, audio_key[0], front_end.prepare.sample_rate)
        mix = choose_mix(audio, None, source.paths[0]) if mono else None
        return {"x": np.concatenate(list(segment_features(audio, mix, one_stage, spans)))}

    # Each stage is cached separately, so that recipes which share one share the work.
    by_stage = [replace(front_end, stages=(stage,)) for stage in front_end.stages]
    columns = []
    for one_stage in by_stage:
        key = audio_key, mono, perturbation, _front_end_key(one_stage), spans
        columns.append(cached(cache_path("features", *key), partial(compute, one_stage))["x"])
    return np.hstack(columns)
