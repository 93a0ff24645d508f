"""Scoring a separator on sources that it never saw."""

import numpy as np
import pandas as pd

from stetho.analysis.channels import read_mono
from stetho.arrays import Floats
from stetho.datasets.takes import takes_of
from stetho.evaluation.intervals import mean_estimates
from stetho.jobs import run_jobs
from stetho.pipeline.saved import HeldOut
from stetho.pipeline.separators import Separator
from stetho.pipeline.stages import Band
from stetho.signal.filters import bandpass

_FEWEST_MIXTURES = 100
_MOST_DB = 40


def si_sdr(estimate: Floats, truth: Floats) -> float:
    """The scale-invariant signal-to-distortion ratio in dB, up to 40."""
    estimate, truth = (x - x.mean(dtype=float) for x in (estimate, truth))
    target = truth * (estimate @ truth) / (truth @ truth or 1)
    ratio = np.square(estimate - target).sum() / (target @ target or 1e-30)
    return float(-10 * np.log10(max(ratio, 10 ** (-_MOST_DB / 10))))


def score_separator(
    separator: Separator,
    lungs: pd.DataFrame,
    interference: pd.DataFrame,
    band_hz: Band,
    *,
    jobs: int | None = None,
) -> HeldOut:
    """Mix lung recordings of one dataset and `part` with each interference file in turn."""
    rate = separator.description.prepare.sample_rate
    others = [read_mono(take, rate) for take in takes_of(interference)]
    turns = min(len(others), -(-_FEWEST_MIXTURES // len(lungs)))
    rows = lungs.loc[lungs.index.repeat(turns)]
    takes = takes_of(rows)

    def measure(number: int) -> dict[str, float]:
        lung = read_mono(takes[number], rate)
        raw = np.stack([lung, np.resize(others[number % len(others)], len(lung))])
        found = {}
        for suffix, (wanted, other) in ("", bandpass(raw, rate, band_hz)), ("_unfiltered", raw):
            mixture = wanted + other * (wanted.std() / (other.std() or 1))
            found[f"si_sdr{suffix}"] = si_sdr(separator.lung(mixture), wanted)
            found[f"alone_si_sdr{suffix}"] = si_sdr(separator.lung(wanted), wanted)
        return found

    found = pd.DataFrame(run_jobs(measure, range(len(rows)), jobs=jobs))
    return HeldOut(
        dataset=lungs.dataset.iloc[0],
        part=lungs.part.iloc[0],
        patients=lungs.patient.nunique(),
        recordings=len(lungs),
        metrics=mean_estimates(rows.patient, found),
    )
