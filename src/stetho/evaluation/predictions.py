"""The predictions table: a row for each sample and seed. Every metric is a function of it.

Its columns are `patient`, `seed`, `fold`, `label` and `prediction`, a probability `p_CLASS` for
each class if known, and usually `recording`, `start_s`, `end_s` and what is known of the patient.
"""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from stetho.arrays import Floats
from stetho.datasets.tables import Table, read_table, to_header, to_label, to_number, to_yes_no
from stetho.errors import InputError

FEWEST_PATIENTS = 6

_ALIASES = {
    **dict.fromkeys(["patient_id", "subject"], "patient"),
    **dict.fromkeys(["y_true", "truth"], "label"),
    **dict.fromkeys(["y_pred", "predicted", "pred"], "prediction"),
    **{"start": "start_s", "end": "end_s"},
}


def classes_of(predictions: pd.DataFrame) -> list[str]:
    scored = [column[2:] for column in predictions.columns if column.startswith("p_")]
    return scored or sorted({*predictions.label, *predictions.prediction})


def warnings_for(predictions: pd.DataFrame) -> tuple[str, ...]:
    """What the table itself shows to be wrong with its scores."""
    warnings = []
    if "shares_patients" in predictions and predictions.shares_patients.any():
        warnings.append(
            "This split shares patients between training and test, so it overstates results."
        )
    if (count := predictions.patient.nunique()) < FEWEST_PATIENTS:
        warnings.append(f"Intervals over so few patients ({count}) are too narrow to trust.")
    return tuple(warnings)


def probabilities_of(predictions: pd.DataFrame) -> Floats | None:
    scores = predictions.filter(regex="^p_")
    return scores.to_numpy(float) if scores.shape[1] else None


def with_probabilities(
    samples: pd.DataFrame, probabilities: Floats, classes: list[str]
) -> pd.DataFrame:
    """Add the likeliest class as `prediction`, and the probabilities."""
    own = samples.drop(columns=samples.filter(regex="^p_").columns)
    columns = {f"p_{name}": scores for name, scores in zip(classes, probabilities.T, strict=True)}
    return own.assign(prediction=np.array(classes)[probabilities.argmax(axis=1)], **columns)


def by_level(predictions: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Predictions for segments, and for recordings and patients where each has a single label.

    A recording gets its segments' mean probabilities, and a patient their recordings'. Without
    probabilities, the predictions vote.
    """
    levels = {"segment": predictions}
    table, classes = predictions, classes_of(predictions)
    scored = probabilities_of(predictions) is not None
    for level in "recording", "patient":
        if level not in table:
            continue
        units = table.groupby(list({"seed", "patient", level}), sort=False)
        if units.label.nunique().max() > 1:
            break
        if units.ngroups < len(table):
            scores = (
                probabilities_of(table)
                if scored
                else table.prediction.to_numpy()[:, None] == classes
            )
            means = pd.DataFrame(scores, dtype=float).groupby(units.ngroup().to_numpy()).mean()
            first = units.head(1).drop(columns=["start_s", "end_s"], errors="ignore")
            table = with_probabilities(first, means.to_numpy(), classes)
            table = table if scored else table[first.columns]
        levels[level] = table
    return levels


def read_predictions(path: Path) -> pd.DataFrame:
    """Read a run's predictions, or another tool's."""
    table = read_table(
        path / "predictions.csv" if path.is_dir() else path, ["patient", "label"], _ALIASES
    )
    if table.cells.empty:
        raise InputError(f"{table.path}: the table has no rows under its header.")
    read = pd.DataFrame(
        {name: table.column(name, to_label, required=True) for name in ("patient", "label")}
    )
    for name in "seed", "fold":
        read[name] = table.column(name).fillna("0")
    for name, parse in ("recording", str), ("start_s", to_number), ("end_s", to_number):
        if name in table.cells:
            read[name] = table.column(name, parse, required=True)
    # Folds that part a patient's samples have trained on that patient.
    parted = read.groupby(["seed", "patient"]).fold.nunique().max() > 1
    read["shares_patients"] = bool(parted or table.column("shares_patients", to_yes_no).any())
    decided = None
    if "prediction" in table.cells:
        decided = table.column("prediction", to_label, required=True)
    named = {*read.label, *([] if decided is None else decided)}
    if scores := _probabilities(table, named):
        read = with_probabilities(read, np.array(list(scores.values())).T, list(scores))
    elif decided is None:
        raise InputError(f"{table.path}: it needs a prediction column, or p_CLASS for each class.")
    elif (strange := ~decided.isin(read.label)).mean() > 0.5:
        raise table.error(
            strange.idxmax(),
            f"the prediction {decided[strange].iloc[0]!r}, like most, is none of the labels. "
            "Write both alike, and put probabilities in columns named p_CLASS.",
        )
    return read if decided is None else read.assign(prediction=decided)


def _probabilities(table: Table, classes: set[str]) -> dict[str, Floats]:
    by_header = {to_header(name): name for name in classes}
    scores = {}
    for column in table.cells.columns:
        if match := re.fullmatch(r"(?:p|prob|proba|probability)_(.+)", column):
            values = table.column(column, _to_probability, required=True).to_numpy(float)
            scores[by_header.get(match[1], match[1])] = values
    missing = sorted(classes - set(scores))
    if len(scores) == len(missing) == 1:
        scores[missing[0]] = 1 - next(iter(scores.values()))
    elif scores and missing:
        raise InputError(f"{table.path}: the class {missing[0]!r} has no column p_{missing[0]}.")
    if scores and (off := np.abs(np.sum(list(scores.values()), axis=0) - 1) > 0.05).any():
        raise table.error(table.cells.index[off.argmax()], "the probabilities do not add up to 1.")
    return scores


def _to_probability(text: str) -> float:
    number = to_number(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not 0 <= number <= 1:
        raise ValueError(f"must be from 0 to 1, not {text}.")
    return number
