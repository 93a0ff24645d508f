"""A user's own cohort: a table with a row for each recording."""

import os
import re
import unicodedata
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path, PureWindowsPath

import pandas as pd

from stetho.audio.take import flow_channel
from stetho.datasets.dataset import (
    SOUND_LABELS,
    Dataset,
    Row,
    Source,
    findings_in,
    plain_ids,
    sound_label,
)
from stetho.datasets.event_files import read_events
from stetho.datasets.headers import with_units
from stetho.datasets.tables import Table, read_table, to_label, to_number, to_yes_no
from stetho.errors import InputError

_YES_NO = ["y/n", "yes/no", "0/1", "1/0"]
_ALIASES = {
    **dict.fromkeys(["file", "filename", "file_name", "file_path", "filepath"], "path"),
    **dict.fromkeys(["patient_id", "subject", "subject_id"], "patient"),
    **{"gender": "sex", "center": "centre", "crackles": "crackle", "wheezes": "wheeze"},
    **dict.fromkeys(with_units(["age"], ["years", "year", "yrs", "yr", "y"]), "age"),
    **dict.fromkeys(with_units(["age"], ["months", "mo"]), "age_months"),
    **dict.fromkeys(with_units(["sex", "gender"], ["m/f", "f/m", "male/female"]), "sex"),
    **dict.fromkeys(with_units(["crackle", "crackles"], _YES_NO), "crackle"),
    **dict.fromkeys(with_units(["wheeze", "wheezes"], _YES_NO), "wheeze"),
    **dict.fromkeys(with_units(["poor_quality"], _YES_NO), "poor_quality"),
}
_SEXES = {"m": "M", "male": "M", "f": "F", "female": "F"}
_SPLITS = {"training": "train", "val": "validation", "valid": "validation", "testing": "test"}
_PLAIN_LABEL = re.compile(
    r"normal|none|both|breath|inspiration|expiration"
    r"|((fine |coarse )?(crackles?|rales)|wheez(e|es|ing)|rhonchi|stridor|and|[ +&,])+"
)


def read_manifest(path: Path) -> Dataset:
    table = read_table(path, ["path", "patient"], _ALIASES)
    if table.cells.empty:
        raise InputError(f"{path}: the table has no rows under its header.")
    locate = partial(_locate, folder=path.parent, listing=cache(_listing))
    parsers: dict[str, Callable[[str], object]] = {
        **dict.fromkeys(["crackle", "wheeze", "poor_quality"], to_yes_no),
        "events": locate,
        "flow": lambda text: locate(text) if flow_channel(text) is None else text,
        "flow_rate": to_number,
        "age": _to_age,
        "sex": lambda text: _SEXES.get(text.lower(), to_label(text)),
        "split": _to_split,
    }
    paths = table.column("path", locate, required=True)
    if (repeated := paths.duplicated()).any():
        row = paths.index[repeated][0]
        raise table.error(row, f"this file is also in row {(paths == paths[row]).idxmax()}.")
    columns = {
        name: table.column(name, parsers.get(name, to_label))
        for name in {*table.cells, "label", "crackle", "wheeze", "events"} - {"path", "patient"}
    }
    if "age_months" in columns and "age" not in columns:
        columns["age"] = table.column("age_months", lambda text: to_number(text) / 12)
    # Among diagnoses, a blank label is unknown, whatever was heard.
    names_sounds = set(columns["label"].dropna()) <= set(SOUND_LABELS)
    recordings = pd.DataFrame(dict(sorted(columns.items()))).assign(
        path=paths,
        patient=_patients(table),
        recording=[Path(os.path.relpath(file, path.parent)).as_posix() for file in paths],
    )
    rows: list[Row] = []
    events: list[Row] = []
    for values in recordings.to_numpy(object):
        entry = dict(zip(recordings.columns, values, strict=True))
        own = read_events(Path(entry["events"])) if entry["events"] else None
        if own is not None and any(label.startswith("unusable:") for label in own.label):
            entry["poor_quality"], own = True, None
        if own is not None:
            events += own.assign(recording=entry["recording"]).to_dict("records")  # type: ignore[arg-type]
        rows.append(_with_findings(entry, own, fill_label=names_sounds))
    return Dataset.from_rows(Source(name=path.stem, title=path.name), rows, events)


def _with_findings(row: dict[str, object], events: pd.DataFrame | None, *, fill_label: bool) -> Row:
    """Fill in crackle, wheeze and label from each other, where they plainly name sounds."""
    labels = [] if events is None else list(events.label)
    plain = [label for label in labels if _PLAIN_LABEL.fullmatch(label)]
    # An event that is not understood, such as a "W", may well be the sound in question.
    complete = events is not None and plain == labels
    if isinstance(row["label"], str) and _PLAIN_LABEL.fullmatch(row["label"]):
        labels, complete = [*labels, row["label"]], True
    for name in "crackle", "wheeze":
        found = any(findings_in(label)[name] for label in labels)
        row[name] = found if row[name] is None and (found or complete) else row[name]
    if fill_label and row["label"] is None and None not in (row["crackle"], row["wheeze"]):
        row["label"] = sound_label(crackle=bool(row["crackle"]), wheeze=bool(row["wheeze"]))
    return row


def _patients(table: Table) -> pd.Series:
    """The ids as first written: one patient spelled in two ways would land in two folds."""
    written = table.column("patient", required=True)
    ids = written.groupby(written.map(to_label)).transform("first")
    # A spreadsheet turns 007 into 7, but they could also be two patients.
    plain = plain_ids(ids.drop_duplicates())
    if (clash := plain.duplicated()).any():
        row = plain.index[clash][0]
        first = plain.index[plain == plain[row]][0]
        raise table.error(
            row,
            f"patient {ids[row]} may be patient {ids[first]} of row {first}. "
            "Write them alike if so, and unmistakably apart if not.",
        )
    return ids


def _to_split(text: str) -> str:
    split = _SPLITS.get(to_label(text), to_label(text))
    if split not in ("train", "validation") and not split.startswith("test"):
        raise ValueError(f"must be train, validation or test, not {text!r}.")
    return split


def _to_age(text: str) -> float:
    if not 0 <= (years := to_number(text)) <= 125:
        raise ValueError(f"must be in years, and {text} cannot be.")
    return years


def _locate(text: str, *, folder: Path, listing: Callable[[Path], dict[str, str]]) -> str:
    """Find a file whose path may have been written on Windows or macOS."""
    written = PureWindowsPath(text.strip('"'))
    exact = folder / written.as_posix()
    if exact.is_file():
        return os.path.abspath(exact)  # noqa: PTH100 (links stay apart)
    # Of a path from another machine's drive, the longest ending that exists here.
    for skipped in range(1, len(written.parts)) if written.drive else [0]:
        found = folder
        for part in written.parts[skipped:]:
            found /= listing(found).get(_folded(part), part)
        if found.is_file():
            return os.path.abspath(found)  # noqa: PTH100
    raise ValueError(f"{text} does not exist. Paths are relative to the table's folder.")


def _listing(folder: Path) -> dict[str, str]:
    return {_folded(entry.name): entry.name for entry in folder.glob("*")}


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
