"""The detector's results on labelled recordings, as a predictions table."""

import numpy as np
import pandas as pd

from stetho.analysis.analyze import analyze_audio
from stetho.analysis.result import Analysis
from stetho.audio.take import Take
from stetho.datasets.dataset import SOUND_LABELS
from stetho.datasets.takes import takes_of
from stetho.errors import InputError
from stetho.evaluation.predictions import DECISION_COLUMNS, with_probabilities
from stetho.jobs import run_jobs
from stetho.pipeline.frames import FINDINGS
from stetho.pipeline.predictor import FramePredictor
from stetho.progress import progress
from stetho.training.changes import Noise, changed
from stetho.training.exclusions import Exclusions

_POOR = "poor quality"


def labelled_recordings(recordings: pd.DataFrame, exclusions: Exclusions) -> pd.DataFrame:
    """The recordings whose findings are known, numbered from 0, with those as their `label`."""
    named = _named(recordings)
    poor = recordings.poor_quality.fillna(False).astype(bool)
    known = recordings[named].notna().all(axis=1) & bool(named)
    if not known.any():
        raise InputError(
            "No recording is labelled for crackles or wheezes. Give the columns crackle and wheeze "
            "(yes or no), or the labels normal, crackle, wheeze and both."
        )
    table = exclusions.drop(recordings, ~known & ~poor, "recordings", "no crackle or wheeze label")
    codes = table[named].fillna(False).to_numpy(int) @ 2 ** np.arange(len(named))
    labels = pd.Series(np.array(_classes(named))[codes], table.index).mask(poor, _POOR)
    return table.assign(label=labels, start_s=0.0, end_s=table.duration_s).reset_index(drop=True)


def analyzed(
    recordings: pd.DataFrame,
    predictor: FramePredictor,
    jobs: int | None,
    noise: Noise | None = None,
) -> pd.DataFrame:
    """Add each recording's `analysis`, just as `stetho analyze` gives it."""

    def analyze(item: tuple[Take, str]) -> Analysis:
        take, digest = item
        audio = changed(take.open(), noise, digest, predictor.description.prepare.sample_rate)
        return analyze_audio(audio, predictor, file=take.paths[0])

    work = list(zip(takes_of(recordings), recordings.digest, strict=True))
    results = run_jobs(analyze, work, jobs=jobs)
    return recordings.assign(
        analysis=np.array(list(progress(results, "Analyzing", total=len(recordings))))
    )


def _usable(recordings: pd.DataFrame, exclusions: Exclusions) -> pd.DataFrame:
    """Those of the analyzed recordings that the detector did not refuse."""
    refused = recordings.analysis.map(lambda analysis: not analysis.quality.usable).astype(bool)
    return exclusions.drop(recordings, refused, "recordings", "unusable")


def predictions_of(recordings: pd.DataFrame, exclusions: Exclusions) -> pd.DataFrame:
    """The prediction is the findings that are present; their probabilities count as independent."""
    named = _named(recordings)
    table = exclusions.drop(
        recordings, recordings.label == _POOR, "recordings", f"labelled as {_POOR}"
    )
    table = _usable(table, exclusions)
    probabilities, codes = np.ones((len(table), 1)), np.zeros(len(table), int)
    for bit, label in enumerate(named):
        found = [analysis.findings[label] for analysis in table.analysis]
        chance = np.array([finding.probability for finding in found])[:, None]
        probabilities = np.hstack([probabilities * (1 - chance), probabilities * chance])
        codes += 2**bit * np.array([finding.present for finding in found], int)
    unwanted = ["analysis", *table.filter(regex=DECISION_COLUMNS)]
    table = with_probabilities(table.drop(columns=unwanted), probabilities, _classes(named))
    return table.assign(prediction=np.array(_classes(named))[codes])


def by_finding(predictions: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """From predictions of all four sound labels, two-class ones for each finding and for either."""
    views = {
        "crackle": ["crackle", "both"],
        "wheeze": ["wheeze", "both"],
        "either": SOUND_LABELS[1:],
    }
    tables = {}
    for name, members in views.items() if "p_both" in predictions else ():
        chance = predictions[[f"p_{label}" for label in members]].to_numpy().sum(axis=1)
        table = with_probabilities(
            predictions, np.stack([1 - chance, chance], axis=1), ["absent", "present"]
        )
        tables[name] = table.assign(
            **{
                c: np.where(predictions[c].isin(members), "present", "absent")
                for c in ("label", "prediction")
            }
        )
    return tables


def _named(recordings: pd.DataFrame) -> list[str]:
    return [label for label in FINDINGS if recordings[label].notna().any()]


def _classes(named: list[str]) -> list[str]:
    return list(SOUND_LABELS) if len(named) == 2 else [f"no {named[0]}", named[0]]
