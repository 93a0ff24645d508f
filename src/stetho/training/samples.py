"""From a surveyed dataset to the labelled samples of a task."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from stetho.arrays import Floats
from stetho.datasets.dataset import Dataset
from stetho.datasets.tables import find_column, to_label
from stetho.errors import InputError, UsageError
from stetho.pipeline.windows import Windows

DOWNSAMPLED = "downsampled"
UNREADABLE = "the file cannot be read"


@dataclass
class Exclusions:
    """How much was left out, by unit and reason."""

    counts: Counter[tuple[str, str]] = field(default_factory=Counter)

    def drop(
        self, table: pd.DataFrame, unwanted: pd.Series, unit: str, reason: str
    ) -> pd.DataFrame:
        if unwanted.any():
            self.counts[unit, reason] += int(unwanted.sum())
        return table[~unwanted]


def readable(dataset: Dataset, exclusions: Exclusions) -> pd.DataFrame:
    table = dataset.recordings
    if table.unreadable.notna().all():
        raise InputError(f"No recording can be read. The first: {table.unreadable.iloc[0]}")
    return exclusions.drop(table, table.unreadable.notna(), "recordings", UNREADABLE)


def labelled_windows(
    recordings: pd.DataFrame, events: pd.DataFrame, task: Windows, rate: int, exclusions: Exclusions
) -> pd.DataFrame:
    """A row for each window, numbered from 0, with its recording's columns and its own `label`."""
    by_events = task.labels == "events" and not events.empty
    poor = recordings.poor_quality.fillna(False).astype(bool)
    recordings = exclusions.drop(recordings, poor, "recordings", "labelled as poor quality")
    if by_events:
        # A manifest's empty label file says that there is nothing to mark.
        listed = recordings.reindex(columns=["events"])["events"].notna()
        unlabelled = ~(recordings.recording.isin(events.recording) | listed)
        if (bare := unlabelled.groupby(recordings.dataset).all()).any():
            raise InputError(
                f"{bare.idxmax()} has no annotated events, and other data has. "
                "Label whole recordings with --set task.labels=label, or another column."
            )
        recordings = exclusions.drop(recordings, unlabelled, "recordings", "no annotated events")
    else:
        recordings = recordings.assign(label=_column(recordings, task.labels))
        recordings = exclusions.drop(recordings, recordings.label.isna(), "recordings", "no label")
    if recordings.empty:
        raise InputError("No recording has a label. Give a label column, or set task.labels.")

    starts = [task.starts(duration_s, rate) / rate for duration_s in recordings.duration_s]
    windows = recordings.loc[recordings.index.repeat(list(map(len, starts)))].reset_index(drop=True)
    windows["start_s"] = np.concatenate(starts)
    windows["end_s"] = np.minimum(windows.start_s + task.seconds, windows.duration_s)
    if by_events:
        spans = dict(iter(events.groupby("recording")))
        own = zip(recordings.recording, starts, strict=True)
        labels = [
            _event_labels(spans.get(name, events[:0]), start_s, task) for name, start_s in own
        ]
        windows["label"] = pd.array(np.concatenate(labels), "string")
        reason = f"no event labels it ({task.rule})"
        windows = exclusions.drop(windows, windows.label.isna(), "segments", reason)
    return _chosen(windows, task, by_events, exclusions).reset_index(drop=True)


def _column(recordings: pd.DataFrame, name: str) -> pd.Series:
    name = find_column(recordings, "label" if name == "events" else name)
    values = recordings[name]
    if values.dtype == "boolean":
        values = values.map({True: name, False: f"no {name}"}, na_action="ignore")
    return values.astype("string").str.lower()


def _event_labels(events: pd.DataFrame, start_s: Floats, task: Windows) -> np.ndarray:
    """The label of the event that overlaps each window most, or None."""
    elsewhere = np.array(to_label(task.unannotated) or None, object)
    if events.empty:
        return np.full(len(start_s), elsewhere)
    begins, ends = events.start_s.to_numpy(), events.end_s.to_numpy()
    overlaps = np.minimum(start_s[:, None] + task.seconds, ends) - np.maximum(
        start_s[:, None], begins
    )
    least = task.seconds - 1e-9 if task.rule == "full-cover" else 1e-9
    labels = events.label.to_numpy(object)[overlaps.argmax(axis=1)]
    most = overlaps.max(axis=1)
    return np.where(most >= least, labels, np.where(most < 1e-9, elsewhere, np.array(None)))


def _chosen(
    windows: pd.DataFrame, task: Windows, by_events: bool, exclusions: Exclusions
) -> pd.DataFrame:
    if classes := set(map(to_label, task.classes)):
        if unknown := sorted(classes - set(windows.label)):
            found = ", ".join(sorted(set(windows.label)))
            raise UsageError(f"task.classes: the data has no {unknown[0]!r}. It has: {found}.")
        windows = exclusions.drop(
            windows, ~windows.label.isin(classes), "segments", "another class"
        )
    rng = np.random.default_rng(task.downsample_seed)
    lots = pd.Series(rng.random(len(windows)), windows.index)
    for label, most in task.downsample.items() if by_events else ():
        surplus = (windows.label == to_label(label)) & (lots.groupby(windows.label).rank() > most)
        windows = exclusions.drop(
            windows, surplus[windows.index], "segments", f"{label} {DOWNSAMPLED}"
        )
    if most := task.most_per_patient:
        surplus = lots[windows.index].groupby([windows.patient, windows.label]).rank() > most
        windows = exclusions.drop(
            windows, surplus, "segments", f"over {most} for a patient and class"
        )
    if windows.empty:
        raise InputError("No window has a label. Are the events' times in seconds?")
    return windows
