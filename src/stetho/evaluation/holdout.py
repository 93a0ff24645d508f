"""Dividing a dataset's patients between training, validation and testing."""

import hashlib

import numpy as np
import pandas as pd

from stetho.errors import InputError

TRAIN, VALIDATION, TEST, LEFT_OUT = "train", "validation", "test", "left out"
SHARED_BY_DESIGN = "test-intra"
"""SPRSound's test set of new recordings from training patients."""


def hold_out(recordings: pd.DataFrame, *, validation: float, test: float, seed: int) -> pd.Series:
    """Name the part of each recording; the table needs a `digest` of each one's audio.

    Official test sets keep their names, and their patients appear nowhere else. A dataset with no
    official split gives the share `test` of its patients. Copies of one recording that disagree
    on its label are left out, as is any training copy of a test recording.
    """
    groups = linked_patients(recordings)
    official = recordings.split.fillna("").str.startswith(TEST)
    parts = recordings.split.where(official, TRAIN)
    tested = groups[official & (parts != SHARED_BY_DESIGN)]
    parts[~official & groups.isin(tested)] = LEFT_OUT
    parts[~official & recordings.digest.isin(recordings.digest[official])] = LEFT_OUT
    parts[~official & (recordings.groupby("digest").label.transform("nunique") > 1)] = LEFT_OUT

    for name, own in recordings[parts == TRAIN].groupby("dataset"):
        has_test = official[recordings.dataset == name].any()
        shares = {TEST: 0 if has_test else test, VALIDATION: validation}
        parts[own.index] = groups[own.index].map(_deal(own, groups[own.index], shares, seed))
    for needed in TRAIN, VALIDATION:
        if not (parts == needed).any():
            raise InputError(f"Too few patients ({groups.nunique()}): none is left for {needed}.")
    return parts


def linked_patients(recordings: pd.DataFrame) -> pd.Series:
    """Give one name to patients who share identical audio: they must not be split."""
    groups = recordings.patient
    while True:
        linked = groups.groupby(recordings.digest).transform("min")
        linked = linked.groupby(recordings.patient).transform("min")
        if linked.equals(groups):
            return groups
        groups = linked


def _deal(
    recordings: pd.DataFrame, groups: pd.Series, shares: dict[str, float], seed: int
) -> dict[str, str]:
    """Deal patients out in order of their findings, so that every part gets some of each kind."""
    findings = recordings[["wheeze", "crackle"]].fillna(False).groupby(groups).any()
    findings["lot"] = [
        hashlib.sha256(f"{seed}/{group}".encode()).hexdigest() for group in findings.index
    ]
    names = [*shares, TRAIN]
    wanted = np.array([*shares.values(), 1 - sum(shares.values())])
    dealt = np.zeros(len(names))
    parts = {}
    for count, group in enumerate(findings.sort_values(list(findings.columns)).index, start=1):
        neediest = int(np.argmax(wanted * count - dealt))
        dealt[neediest] += 1
        parts[group] = names[neediest]
    return parts
