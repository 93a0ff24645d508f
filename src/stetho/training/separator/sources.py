"""Which recordings are examples of lung sound, and which of interference."""

from dataclasses import replace

import numpy as np
import pandas as pd

from stetho.analysis.channels import read_mono
from stetho.arrays import Floats
from stetho.datasets.dataset import Dataset
from stetho.datasets.takes import takes_of
from stetho.jobs import run_jobs
from stetho.pipeline.schema.separator import SeparationTask
from stetho.progress import progress
from stetho.signal.filters import moving_average
from stetho.signal.stft import power_spectrogram

LUNG, INTERFERENCE = "lung", "interference"

_PULSE_RATE = 1000
_SHORTEST_S = 2


def as_sources(dataset: Dataset, task: SeparationTask, jobs: int | None) -> Dataset:
    """Keep the clean sources of a surveyed dataset, with `lung` or `interference` as their label.

    The `kind` column, or else the label, names interference: `heart` or `interference`.
    """
    table = dataset.recordings
    kind = table.reindex(columns=["kind"]).kind.astype("string").fillna(table.label).str.lower()
    interferes = kind.isin(["heart", INTERFERENCE])
    # HLS-CMDS is one manikin, and repeats recordings under other names: split it by content.
    recorded_apart = interferes | (table.dataset == "hls-cmds")
    table = table.assign(
        label=np.where(interferes, INTERFERENCE, LUNG),
        patient=table.patient.mask(recorded_apart, table.digest),
    )
    for name, diagnoses in task.spared.items():
        table.loc[(table.dataset == name) & table.diagnosis.isin(diagnoses), "split"] = "test"
    wanted = ~kind.isin(["mixture"]) & ~table.poor_quality.fillna(False).astype(bool)
    wanted &= table.duration_s >= _SHORTEST_S
    if task.most_pulse < 1:
        own = table[wanted & ~recorded_apart]
        found = run_jobs(lambda take: pulse(read_mono(take, _PULSE_RATE)), takes_of(own), jobs=jobs)
        pulses = pd.Series(list(progress(found, "Heartbeats", total=len(own))), own.index)
        wanted[pulses.index[pulses > task.most_pulse]] = False
    return replace(dataset, recordings=table[wanted])


def pulse(samples: Floats) -> float:
    """How clearly the band from 30 to 150 Hz beats, at 45 to 180 a minute; `samples` at 1 kHz."""
    level = power_spectrogram(samples, window=64, hop=10)[:, 2:10].sum(axis=1) ** 0.25
    # Without what changes as slowly as a breath.
    beats = level - moving_average(level, 25)
    likeness = np.fft.irfft(np.square(np.abs(np.fft.rfft(beats, 2 * len(beats)))))
    return float(likeness[33:134].max() / (likeness[0] or 1))
