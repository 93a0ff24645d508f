"""A user's own cohort: a table with a row for each recording."""

import os
import re
import unicodedata
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path, PureWindowsPath

import pandas as pd

from stetho.datasets.dataset import Dataset, Row, Source, findings_in, sound_label
from stetho.datasets.event_files import read_events
from stetho.datasets.tables import Table, read_table, to_label, to_number, to_yes_no
from stetho.errors import InputError

_ALIASES = {
    **dict.fromkeys(["file", "filename", "file_name", "file_path", "filepath"], "path"),
    **dict.fromkeys(["patient_id", "subject", "subject_id"], "patient"),
    **{"gender": "sex", "center": "centre", "crackles": "crackle", "wheezes": "wheeze"},
}
_SEXES = {"m": "M", "male": "M", "f": "F", "female": "F"}
_SPLITS = {"training": "train", "testing": "test"} | dict.fromkeys(
    ["val", "valid", "dev"], "validation"
)
_QUIET_LABELS = {"normal", "none"}
_SOUND_LABEL = re.compile(
    r"both|((fine |coarse )?crackles?|wheez(e|es|ing)|rhonchi|stridor|and|[ +&,])+"
)


def read_manifest(path: Path) -> Dataset:
    table = read_table(path, ["path", "patient"], _ALIASES)
    if table.cells.empty:
        raise InputError(f"{path}: the table has no rows under its header.")
    locate = partial(_locate, folder=path.parent, listing=cache(_listing))
    parsers: dict[str, Callable[[str], object]] = {
        **dict.fromkeys(["crackle", "wheeze", "poor_quality"], to_yes_no),
        **dict.fromkeys(["events", "flow"], locate),
        "age": _to_age,
        "sex": lambda text: _SEXES.get(text.lower(), to_label(text)),
        "split": lambda text: _SPLITS.get(to_label(text), to_label(text)),
    }
    paths = table.column("path", locate, required=True)
    if (repeated := paths.duplicated()).any():
        row = paths.index[repeated][0]
        raise table.error(row, f"this file is also in row {(paths == paths[row]).idxmax()}.")
    columns = {
        name: table.column(name, parsers.get(name, to_label))
        for name in {*table.cells, "label", "crackle", "wheeze", "events"} - {"path", "patient"}
    }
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
        if own is not None:
            events += own.assign(recording=entry["recording"]).to_dict("records")  # type: ignore[arg-type]
        rows.append(_with_findings(entry, own))
    return Dataset.from_rows(Source(name=path.stem, title=path.name), rows, events)


def _with_findings(row: dict[str, object], events: pd.DataFrame | None) -> Row:
    """Fill in crackle, wheeze and label from each other, where they plainly name sounds."""
    label = str(row["label"])
    implied = {}
    if events is not None:
        implied = {
            name: bool(name in events and events[name].any()) for name in ("crackle", "wheeze")
        }
    elif row["label"] and (label in _QUIET_LABELS or _SOUND_LABEL.fullmatch(label)):
        implied = findings_in(label)
    row |= {name: found for name, found in implied.items() if row[name] is None}
    if row["label"] is None and None not in (row["crackle"], row["wheeze"]):
        row["label"] = sound_label(crackle=bool(row["crackle"]), wheeze=bool(row["wheeze"]))
    return row


def _patients(table: Table) -> pd.Series:
    """The ids as first written: one patient spelled in two ways would land in two folds."""
    written = table.column("patient", required=True)
    ids = written.groupby(written.map(to_label)).transform("first")
    # A spreadsheet turns 007 into 7 and 7.0, but they could also be two patients.
    plain = ids.drop_duplicates().str.replace(r"^0*(\d+?)(?:[.,]0+)?$", r"\1", regex=True)
    if (clash := plain.duplicated()).any():
        row = plain.index[clash][0]
        first = plain.index[plain == plain[row]][0]
        raise table.error(
            row,
            f"patient {ids[row]} may be patient {ids[first]} of row {first}. "
            "Write them alike if so, and unmistakably apart if not.",
        )
    return ids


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
