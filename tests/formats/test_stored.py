"""A model and results as each format version saved them, made from simulated recordings."""

import json
from pathlib import Path

import pytest

import stetho
from stetho.experiments.results import Results

HERE = Path(__file__).parent


def test_a_classifier_of_format_1_still_classifies(cohort):
    found = [
        stetho.analyze(cohort.parent / f"audio/{n}.wav", model=HERE / "model-1") for n in (0, 2, 4)
    ]
    assert [each.prediction.label for each in found] == ["normal", "wheeze", "crackle"]


def test_results_of_format_1_open_whole_and_score_alike():
    stored = json.loads((HERE / "results-1" / "results.json").read_text())
    assert Results.model_validate(stored).to_dict() == stored
    for name, estimate in stetho.score(HERE / "results-1").metrics.items():
        assert estimate.value == pytest.approx(stored["metrics"][name]["value"])
