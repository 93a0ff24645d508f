"""The folders that an evaluation and a study are written to."""

import json
from base64 import b64encode
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stetho.audio.decode import open_audio
from stetho.errors import UsageError
from stetho.experiments.results import Run, Setup
from stetho.reports.figures import draw_figures
from stetho.reports.media import excerpt
from stetho.reports.pages import render
from stetho.reports.run_tables import run_tables
from stetho.reports.spreadsheet import write_csv
from stetho.reports.tables import Table, confusion_table
from stetho.storage import write_text

RESULTS, REPORT = "results.json", "report.html"

_WORST_ERRORS = 12
_OWN_FILES = (RESULTS, REPORT, "predictions.csv", "folds.csv", "study.json", "tables", "figures")


def check_free(folder: Path, setup: Setup) -> None:
    """A folder may be written again only by the very same evaluation."""
    if folder.is_file():
        raise UsageError(f"{folder}: this is a file. Give a folder.")
    try:
        earlier = json.loads((folder / RESULTS).read_bytes())["setup"]
        same = earlier | {"versions": setup.versions} == setup.model_dump(mode="json")
    except (OSError, ValueError, KeyError, TypeError):
        same = not any((folder / name).exists() for name in _OWN_FILES)
    if not same:
        raise UsageError(
            f"{folder}: this holds other results. Choose another folder, or remove it."
        )


def check_free_for_study(folder: Path, setups: Sequence[Setup]) -> None:
    if not (folder / "study.json").is_file():
        check_free(folder, setups[0].model_copy(update={"name": "study"}))
    for setup in setups:
        check_free(folder / setup.protocol / setup.name, setup)


def write_run(folder: Path, run: Run) -> None:
    """The numbers and the predictions."""
    write_text(folder / RESULTS, run.results.model_dump_json(indent=1) + "\n")
    for name, table in ("predictions", run.predictions.drop(columns="path")), ("folds", run.folds):
        cells = table.astype(object).where(table.notna(), None)
        write_csv(folder / f"{name}.csv", table.columns, cells.itertuples(index=False))


def write_report(folder: Path, run: Run, *, playable: bool) -> None:
    """The page, with its tables as CSV and its figures as SVG."""
    tables, figures = run_tables(run), draw_figures(run)
    confusions = [
        confusion_table(f"Confusion {level}s", own) for level, own in run.results.levels.items()
    ]
    for table in *tables, *confusions:
        table.save(folder / "tables")
    for name, svg in figures.items():
        write_text(folder / "figures" / f"{name}.svg", svg)
    page = render(
        "run.html",
        results=run.results,
        tables=tables,
        figures={name: b64encode(svg.encode()).decode() for name, svg in figures.items()},
        errors=_worst_errors(run.predictions) if playable else [],
        recipe=json.dumps(run.results.setup.recipe, indent=1, ensure_ascii=False),
    )
    write_text(folder / REPORT, page)


def write_study(folder: Path, content: Mapping[str, Any], tables: Sequence[Table]) -> None:
    write_text(folder / "study.json", json.dumps(content, indent=1) + "\n")
    for table in tables:
        table.save(folder / "tables")
    write_text(folder / REPORT, render("study.html", study=content, tables=tables))


def _worst_errors(predictions: pd.DataFrame) -> list[dict[Any, Any]]:
    """The mistakes that gave the true class least, at most two for a patient."""
    wrong = predictions[predictions.label != predictions.prediction]
    chances = np.array([wrong.at[row, f"p_{label}"] for row, label in wrong.label.items()])
    ranked = wrong.assign(chance=chances).sort_values("chance", kind="stable")
    worst = ranked.drop_duplicates("recording").groupby("patient").head(2).head(_WORST_ERRORS)
    return [
        row | {"flac": excerpt(open_audio(row["path"]), row["start_s"], row["end_s"])}
        for row in worst.to_dict("records")
    ]
