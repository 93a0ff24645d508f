"""The one split behind a finished model: training, validation and test patients."""

import pandas as pd

from stetho.errors import InputError
from stetho.evaluation.dealing import TEST, TRAIN, VALIDATION, set_aside
from stetho.evaluation.protocols import LEFT_OUT, Splitting, reconcile


def hold_out(recordings: pd.DataFrame, kinds: pd.DataFrame, settings: Splitting) -> pd.Series:
    """Name the part of each surveyed recording. Each part gets some of each of `kinds`.

    Official test sets keep their names, and their patients appear nowhere else. A dataset with no
    official split gives the share `test` of its patients. Copies of one recording that disagree
    on its label are left out, as is any training copy of a test recording.
    """
    groups, split = reconcile(recordings, settings)
    official = split.str.startswith(TEST)
    parts = split.replace("", TRAIN)
    parts[~official & (recordings.groupby("digest").label.transform("nunique") > 1)] = LEFT_OUT

    # A patient in two datasets is dealt with the first.
    home = recordings.dataset.groupby(groups).transform("first")
    for name, own in recordings[parts == TRAIN].groupby(home):
        shares = {
            TEST: 0 if official[home == name].any() else settings.test,
            VALIDATION: 0 if (split[home == name] == VALIDATION).any() else settings.validation,
        }
        parts[own.index] = set_aside(
            groups[own.index],
            kinds.loc[own.index],
            shares,
            settings.seed,
            every_kind=settings.every_class,
        )
    if not (parts == TRAIN).any():
        raise InputError("No recording is left for training: all belong to test patients.")
    return parts
