"""The detector's results on labelled recordings, as a predictions table."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from stetho.analysis.analyze import analyze_audio
from stetho.analysis.result import Analysis
from stetho.arrays import Floats, Mask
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
    present = table[named].fillna(False).to_numpy(bool)
    labels = pd.Series(sound_labels(present, named), table.index).mask(poor, _POOR)
    return table.assign(label=labels, start_s=0.0, end_s=table.duration_s).reset_index(drop=True)


def labelled_events(recordings: pd.DataFrame, events: pd.DataFrame) -> pd.DataFrame:
    """A row for each annotated event, with its recording's other columns."""
    own = recordings.drop(columns=events.columns.drop("recording"), errors="ignore")
    table = events.merge(own, on="recording")
    return table[(table.start_s < table.end_s) & (table.start_s < table.duration_s)]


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


def predictions_of(recordings: pd.DataFrame, exclusions: Exclusions) -> pd.DataFrame:
    """For analyzed recordings. The prediction is the findings that are present."""
    named = _named(recordings)
    table = exclusions.drop(
        recordings, recordings.label == _POOR, "recordings", f"labelled as {_POOR}"
    )
    refused = table.analysis.map(lambda analysis: not analysis.quality.usable).astype(bool)
    table = exclusions.drop(table, refused, "recordings", "unusable")
    found = [[analysis.findings[label] for label in named] for analysis in table.analysis]
    chances = np.reshape([[each.probability for each in row] for row in found], (-1, len(named)))
    present = np.reshape([[each.present for each in row] for row in found], chances.shape)
    return _combined(table, chances, present, named)


def event_predictions(events: pd.DataFrame) -> pd.DataFrame:
    """For events with their recording's `analysis`, by `Analysis.score`."""
    return _combined(events, *judged_events(events), list(FINDINGS))


def judged_events(events: pd.DataFrame) -> tuple[Floats, Mask]:
    """Each finding's probability in each event, and whether it passes its threshold."""
    chances, least = np.zeros((2, len(events), len(FINDINGS)))
    stretches = zip(events.analysis, events.start_s, events.end_s, strict=True)
    for row, (analysis, *times) in enumerate(stretches):
        found, lines = analysis.score(*times), analysis.model.calibration.findings
        chances[row] = [found[label] for label in FINDINGS]
        least[row] = [lines[label].span.threshold for label in FINDINGS]
    return chances, chances >= least


def _combined(
    table: pd.DataFrame, chances: Floats, present: Mask, named: list[str]
) -> pd.DataFrame:
    """The findings' probabilities count as independent."""
    probabilities = np.ones((len(table), 1))
    for chance in chances.T[..., None]:
        probabilities = np.hstack([probabilities * (1 - chance), probabilities * chance])
    unwanted = ["analysis", *table.filter(regex=DECISION_COLUMNS)]
    table = with_probabilities(table.drop(columns=unwanted), probabilities, _classes(named))
    return table.assign(prediction=sound_labels(present, named))


def sound_labels(present: Mask, named: Sequence[str] = FINDINGS) -> np.ndarray:
    """Name each row's combination of findings."""
    return np.array(_classes(named))[present.astype(int) @ 2 ** np.arange(len(named))]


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


def _classes(named: Sequence[str]) -> list[str]:
    return list(SOUND_LABELS) if len(named) == 2 else [f"no {named[0]}", named[0]]
