"""What the runner and `train` need of a recipe, whatever its kind."""

from dataclasses import dataclass
from typing import Protocol

import pandas as pd

from stetho.arrays import Floats, Ints
from stetho.datasets.dataset import Dataset
from stetho.pipeline.predictor import FramePredictor, WindowPredictor
from stetho.pipeline.recipe import ClassifierRecipe, DetectorRecipe
from stetho.pipeline.saved import HeldOut
from stetho.training.samples import Exclusions


@dataclass(frozen=True, eq=False)
class Fit:
    predictor: FramePredictor | WindowPredictor
    curve: pd.DataFrame
    """The columns `step`, `training` and `validation`: the loss as learning went on."""
    weights: bytes | None = None
    gain: pd.Series | None = None
    """How much each named feature was worth, if they were ranked."""
    chosen: dict[str, float] | None = None
    """The settings that a search chose."""


class Method(Protocol):
    """A recipe bound to a dataset. It learns from row numbers of `samples`, which others choose."""

    samples: pd.DataFrame
    kinds: pd.DataFrame
    """Yes-or-no columns for each sample, of which each part of a split should get some."""
    side_by_side: bool
    """Whether several fits gain from running at once."""

    def check(self, validation: Ints) -> None:
        """Refuse a validation part that a fit could not work with."""
        ...

    def fit(self, train: Ints, validation: Ints, *, repeat: int, threads: int) -> Fit: ...

    def predict(self, fit: Fit, rows: Ints, exclusions: Exclusions) -> pd.DataFrame:
        """The predictions for those of `rows` that can be scored."""
        ...

    def held_out(self, fit: Fit, parts: pd.Series) -> tuple[HeldOut, ...]:
        """The results for a model card. `parts` names the part of each row to be scored."""
        ...

    def embedding(self, rows: Ints) -> Floats | None:
        """A vector for each row, for a map of the samples."""
        ...


def bind(
    recipe: DetectorRecipe | ClassifierRecipe,
    dataset: Dataset,
    exclusions: Exclusions,
    jobs: int | None,
) -> Method:
    """`dataset` must be surveyed. Each method's libraries are imported only when it is used."""
    if isinstance(recipe, DetectorRecipe):
        from stetho.training.detector.method import DetectorMethod

        return DetectorMethod(recipe, dataset, exclusions, jobs)
    from stetho.training.classifier.method import ClassifierMethod

    return ClassifierMethod(recipe, dataset, exclusions, jobs)
