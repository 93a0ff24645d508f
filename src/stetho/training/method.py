"""What the runner and `train` need of a recipe, whatever its kind."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Literal, Protocol, TypeVar

import pandas as pd

from stetho.arrays import Floats, Ints, Mask
from stetho.datasets.dataset import Dataset
from stetho.errors import UsageError
from stetho.evaluation.protocols import Fold
from stetho.pipeline.saved import HeldOut
from stetho.pipeline.schema import AnyRecipe
from stetho.pipeline.schema.detector import DetectorRecipe
from stetho.pipeline.schema.separator import SeparatorRecipe
from stetho.training.changes import Noise
from stetho.training.exclusions import Exclusions

Fitted = TypeVar("Fitted")
Parallel = Literal["threads", "processes"] | None


@dataclass(frozen=True, eq=False)
class Fit(Generic[Fitted]):
    predictor: Fitted
    curve: pd.DataFrame
    """The columns `step`, `training` and `validation`: the loss as learning went on."""
    weights: bytes | None = None
    gain: pd.Series | None = None
    """How much each named feature was worth, if they were ranked."""
    mask: Mask | None = None
    """The cells of a picture that Lasso kept."""
    chosen: dict[str, float] | None = None
    """What was chosen on the validation part."""


class Trainable(Protocol):
    """A recipe bound to a dataset. It learns from row numbers of `samples`, which others choose."""

    samples: pd.DataFrame
    kinds: pd.DataFrame
    """Yes-or-no columns for each sample, of which each part of a split should get some."""

    @property
    def inherited(self) -> list[Path]:
        """The finished models that a fit builds on. What they were trained on cannot test it."""
        ...

    def check(self, validation: Ints) -> None:
        """Refuse a validation part that a fit could not work with."""
        ...

    def fit(self, train: Ints, validation: Ints, *, repeat: int, threads: int) -> Fit[Any]: ...

    def held_out(self, fit: Fit[Any], parts: pd.Series) -> tuple[HeldOut, ...]:
        """The results for a model card. `parts` has the training rows, and those to be scored."""
        ...


class Method(Trainable, Protocol):
    """One that predicts classes, and so can be cross-validated."""

    @property
    def parallel(self) -> Parallel:
        """How several fits can run at once, if they gain from it."""
        ...

    @property
    def notes(self) -> list[str]:
        """What a reader of its results must know."""
        ...

    def scored(self, folds: list[Fold]) -> tuple[pd.DataFrame, list[Fold]]:
        """What gets a prediction, if not the samples, and the folds in its row numbers."""
        ...

    def warm(self, folds: list[Fold]) -> None:
        """Do, once and on all cores, the work that the folds share."""
        ...

    def predict(
        self, fit: Fit[Any], rows: Ints, exclusions: Exclusions, noise: Noise | None = None
    ) -> pd.DataFrame:
        """The predictions for what can be scored of `rows`, by row number in `scored`."""
        ...

    def card(self, fit: Fit[Any], rows: Ints) -> tuple[HeldOut, ...]:
        """The figures that no predictions table can give."""
        ...

    def explain(self, fit: Fit[Any], rows: Ints) -> pd.DataFrame:
        """For some of `rows`: the `patient`, and measures of the prediction's explanation."""
        ...

    def embedding(self, rows: Ints) -> Floats | None:
        """A vector for each row, for a map. Without, the predictions are mapped."""
        ...


def bind(
    recipe: AnyRecipe,
    dataset: Dataset,
    exclusions: Exclusions,
    jobs: int | None,
) -> Method:
    """`dataset` must be surveyed. Each method's libraries are imported only when it is used."""
    if isinstance(recipe, SeparatorRecipe):
        raise UsageError("A separator predicts no classes. `stetho train` fits and scores one.")
    if isinstance(recipe, DetectorRecipe):
        from stetho.training.detector.method import DetectorMethod

        return DetectorMethod(recipe, dataset, exclusions, jobs)
    from stetho.training.classifier.method import ClassifierMethod

    return ClassifierMethod(recipe, dataset, exclusions, jobs)
