"""Which recordings a finished model has met. It must not be tested on those."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from stetho.pipeline.saved import read_model, read_training_audio


def heard_by(folder: Path, recordings: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Whether the model's training saw each row's audio, and whether it saw the row's patient."""
    audio = recordings.digest.isin(read_training_audio(folder))
    patient = recordings.patient.isin(recordings.patient[audio])
    # Another copy of a public dataset has other samples, but the same patients.
    for data in read_model(folder)[0].data:
        ids = recordings.patient.str.removeprefix(f"{data.name}/")
        patient |= (recordings.dataset == data.name) & ids.isin(data.seen_patients)
    return audio, patient.astype(bool)


def met_by(folders: Iterable[Path], recordings: pd.DataFrame) -> pd.Series:
    """Whether any of the models saw each row's patient."""
    met = pd.Series(False, recordings.index)
    for folder in folders:
        met |= heard_by(folder, recordings)[1]
    return met
