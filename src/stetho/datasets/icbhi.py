"""ICBHI 2017: all ages, four devices, every breathing cycle annotated."""

import re
from pathlib import Path

from stetho.datasets.dataset import Dataset, Row, Source, sound_label
from stetho.errors import InputError

SOURCE = Source(
    name="icbhi",
    title="ICBHI 2017",
    citation=(
        'Rocha et al., "An open access database for the evaluation of respiratory sound '
        "classification algorithms\", Physiological Measurement 2019. Labelled by the publishers' "
        "clinicians"
    ),
    terms="freely available for research",
    published_recordings=920,
)
NAME = re.compile(r"\d{3}_\d\w\d+_[A-Z][a-z]_(sc|mc)_\w+")


def read(root: Path, files: list[Path]) -> Dataset:
    folder = files[0].parent
    diagnoses = {row[0]: row[1].lower() for row in _table(root, folder, "diagnosis")}
    people = {row[0]: row[1:3] for row in _table(root, folder, "demographic") if len(row) > 2}
    splits = {_key(row[0]): row[1] for row in _table(root, folder, "train_test")}
    annotations = {
        _key(path.stem): path
        for parent in {file.parent for file in files}
        for path in parent.glob("*.txt")
    }
    recordings: list[Row] = []
    events: list[Row] = []
    for key, path in {_key(file.stem): file for file in files}.items():
        patient, index, site, mode, device = path.stem.split("_", 4)
        age, sex = (None if field == "NA" else field for field in people.get(patient, ["NA"] * 2))
        cycles = _read_cycles(annotations[key], path.stem) if key in annotations else []
        events += cycles
        found = {name: any(cycle[name] for cycle in cycles) for name in ("crackle", "wheeze")}
        recordings.append(
            {
                "recording": path.stem,
                "path": str(path),
                "patient": patient,
                "device": device,
                "site": site,
                "age": age,
                "sex": sex,
                "diagnosis": diagnoses.get(patient),
                "split": splits.get(key),
                "simultaneous": f"{patient}_{index}" if mode == "mc" else None,
                **({"label": sound_label(**found), **found} if cycles else {}),
            }
        )
    return Dataset.from_rows(SOURCE, recordings, events)


def _key(name: str) -> str:
    """Downloads and tables disagree on the device in some names, never on the other fields."""
    return "_".join(name.split("_")[:4])


def _table(root: Path, audio_folder: Path, word: str) -> list[list[str]]:
    """Read the table with `word` in its name: under `root`, or up to three folders above."""
    candidates = [*sorted(root.glob("*/*")), *sorted(root.glob("*"))][::-1]
    for folder in audio_folder.resolve().parents[:3]:
        candidates += sorted(folder.glob("*"))
    for path in candidates:
        if re.fullmatch(rf"(icbhi_challenge_|patient_)?{word}\w*\.(txt|csv)", path.name.lower()):
            lines = path.read_text(encoding="utf-8-sig").splitlines()
            return [row for line in lines if len(row := line.replace(",", " ").split()) > 1]
    return []


def _read_cycles(path: Path, recording: str) -> list[Row]:
    cycles: list[Row] = []
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), start=1):
        if not line.strip():
            continue
        try:
            start, end, crackle, wheeze = map(float, line.split())
        except ValueError as error:
            raise InputError(
                f"{path}, line {number}: expected start, end, crackle and wheeze, not {line!r}."
            ) from error
        found = {"crackle": bool(crackle), "wheeze": bool(wheeze)}
        span = {"recording": recording, "start_s": start, "end_s": end}
        cycles.append({**span, "label": sound_label(**found), **found, "cycle": True})
    return cycles
