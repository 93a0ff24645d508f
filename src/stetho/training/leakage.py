"""Preventing leakage: finding the recordings and patients that a saved model was trained on.

A *private* cohort is a user's own data, as against a published dataset. Saved models of format
versions 1 and 2 hold hashes of their private patients' ids. From version 3 on, those hashes are
kept only in the cache of the machine that trained the model.

In a table of recordings, `digest` is a hash of the audio, and recordings that are copies of each
other have the same value in the column `COPY_GROUP`.
"""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from stetho._runtime.cache import SUFFIX, cache_root, hash_values, load_entry, store_entry
from stetho.datasets.dataset import normalise_ids
from stetho.datasets.patients import id_key
from stetho.datasets.survey import COPY_GROUP, FINGERPRINT
from stetho.models import saved
from stetho.models.saved import ModelDescription, read_model
from stetho.signal.fingerprint import Fingerprint, group_copies, unpack_fingerprints
from stetho.training.privacy import is_private


def training_fingerprints(folder: Path) -> list[Fingerprint]:
    """Read the acoustic fingerprints of a saved model's training audio, if it has any."""
    packed = saved.read_training_fingerprints(folder)
    try:
        return unpack_fingerprints(packed) if packed else []
    except ValueError as error:
        raise saved.damaged_file_error(folder / saved.TRAINING_FINGERPRINTS) from error


def seen_in_training(folder: Path, recordings: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Return two masks of rows: the model trained on this audio, and it trained on this patient.

    Audio is matched by its hash, and by an acoustic fingerprint that re-encoded copies share.
    """
    audio_seen = recordings.digest.isin(saved.read_training_audio(folder))
    if trained_on := training_fingerprints(folder):
        groups = group_copies([*trained_on, *recordings[FINGERPRINT]])
        audio_seen |= np.isin(groups[len(trained_on) :], groups[: len(trained_on)])
    audio_seen |= recordings[COPY_GROUP].isin(recordings[COPY_GROUP][audio_seen])
    patient_seen = recordings.patient.isin(recordings.patient[audio_seen])
    # Another copy of a public dataset may differ in its audio, but has the same patient ids.
    for data in read_model(folder)[0].data:
        ids = recordings.patient.str.removeprefix(f"{data.name}/")
        patient_seen |= (recordings.dataset == data.name) & ids.isin(data.seen_patients)
    return audio_seen, patient_seen.astype(bool)


def patients_seen_by(folders: Iterable[Path], recordings: pd.DataFrame) -> set[str]:
    """Return the patients in `recordings` that any of the saved models was trained on."""
    patients: set[str] = set()
    for folder in folders:
        _, patient_seen = seen_in_training(folder, recordings)
        patients.update(recordings.patient[patient_seen])
    return patients


def shared_id_warnings(folders: Iterable[Path], patients: pd.Series) -> list[str]:
    """Warn if a patient has the id of a private training patient, or if those ids are unknown.

    Such patients are not excluded, because two unrelated cohorts may both number theirs from 1.
    """
    training_ids = _private_ids(folders)
    if training_ids is None:
        return [
            "A model here was trained on a private cohort, and does not hold its patients' ids. "
            "Remove any patients who were in that cohort."
        ]
    if not training_ids:
        return []
    # Older models hold the hashes of ids as they were typed.
    as_typed, normalised = _hashed(patients), _hashed(patients.map(id_key))
    if count := patients[as_typed.isin(training_ids) | normalised.isin(training_ids)].nunique():
        return [f"{count} patients have the id of a training patient. Remove any who are the same."]
    return []


def remember_private_ids(
    model: ModelDescription, patients: pd.Series, pretrained_folders: Iterable[Path]
) -> None:
    """Keep the ids for `shared_id_warnings` in this machine's cache, never in the model's folder.

    Hashed ids are not safe to publish, since every seven-digit id can be tried in seconds. The
    model also inherits the ids of the pretrained models that it builds on.
    """
    if (inherited := _private_ids(pretrained_folders)) is not None:
        ids = sorted(inherited.union(_hashed(patients.map(id_key))))
        store_entry(_ids_path(model), {"ids": np.array(ids, str)})


def _private_ids(folders: Iterable[Path]) -> set[str] | None:
    """Return the hashed ids of the models' private training patients; None if any are unknown."""
    ids: set[str] = set()
    for folder in folders:
        model = read_model(folder)[0]
        cohorts = [usage for usage in model.data if is_private(usage)]
        if model.format_version < 3:
            ids.update(*(usage.seen_patients for usage in cohorts))
        elif cohorts:
            if (entry := load_entry(_ids_path(model))) is None:
                return None
            ids.update(entry["ids"].tolist())
    return ids


def _ids_path(model: ModelDescription) -> Path:
    """Unlike a `cache_path`, this does not depend on the code, so the ids outlast an upgrade."""
    return Path(cache_root(), "training-ids", hash_values(model.sha256) + SUFFIX)


def _hashed(patients: pd.Series) -> pd.Series:
    """Hash ids in the way that models of formats 1 and 2 stored them."""
    return normalise_ids(patients).map(lambda patient: hash_values(patient)[:10])
