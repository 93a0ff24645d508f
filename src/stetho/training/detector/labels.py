"""The recordings and events that a detector can learn from or be scored on, with their labels."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from stetho.arrays import Ints, Mask
from stetho.datasets.dataset import SOUND_LABELS
from stetho.errors import InputError
from stetho.pipeline.frames import FINDINGS
from stetho.training.exclusions import Exclusions

POOR, PARTLY = "poor quality", "only one of the two sounds"


def labelled_recordings(recordings: pd.DataFrame, exclusions: Exclusions) -> pd.DataFrame:
    """Those with a known finding, numbered from 0, and with their findings as their `label`."""
    named = named_findings(recordings)
    if not named:
        raise InputError(
            "No recording is labelled for crackles or wheezes. Give the columns crackle and wheeze "
            "(yes or no), or the labels normal, crackle, wheeze and both."
        )
    poor, known = recordings.poor_quality.fillna(False).astype(bool), recordings[named].notna()
    labels = pd.Series(sound_labels(recordings[named].fillna(False).to_numpy(bool), named))
    labels = labels.set_axis(recordings.index).where(known.all(axis=1), PARTLY).mask(poor, POOR)
    table = recordings.assign(label=labels, start_s=0.0, end_s=recordings.duration_s)
    unknown = ~known.any(axis=1) & ~poor
    table = exclusions.drop(table, unknown, "recordings", "no crackle or wheeze label")
    return table.reset_index(drop=True)


def labelled_events(recordings: pd.DataFrame, events: pd.DataFrame) -> pd.DataFrame:
    """A row for each annotated event, with its recording's other columns.

    Where a recording has both cycles and the sounds within them, the cycles stand for those.
    """
    own = recordings.drop(columns=events.columns.drop("recording"), errors="ignore")
    table = events.merge(own, on="recording")
    table = table[table.cycle == table.groupby("recording").cycle.transform("any")]
    return table[(table.start_s < table.end_s) & (table.start_s < table.duration_s)]


def named_findings(recordings: pd.DataFrame) -> list[str]:
    return [label for label in FINDINGS if recordings[label].notna().any()]


def sound_classes(named: Sequence[str]) -> list[str]:
    return list(SOUND_LABELS) if len(named) == 2 else [f"no {named[0]}", named[0]]


def sound_labels(present: Mask, named: Sequence[str] = FINDINGS) -> np.ndarray:
    """Name each row's combination of findings."""
    codes: Ints = present.astype(int) @ 2 ** np.arange(len(named))
    return np.array(sound_classes(named))[codes]
