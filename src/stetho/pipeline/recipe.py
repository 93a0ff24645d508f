"""Recipes: TOML files that name a method's stages and their values."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from stetho.evaluation.protocols import Splitting
from stetho.pipeline.stages import MelPair, Prepare, Resample
from stetho.pipeline.windows import WindowFeatures, Windows
from stetho.settings import Settings, Share

Fraction = Annotated[float, Field(gt=0, le=1)]


class Recipe(Settings):
    description: str = ""
    seed: NonNegativeInt = 0
    """For what learns. The split has its own, `protocol.seed`."""
    protocol: Splitting = Splitting()


class DatasetWeights(Settings):
    crops: PositiveFloat = 1.0
    """Its share of the training crops, relative to the other datasets."""
    positives: PositiveFloat = 1.5
    """How much missing one of its crackles or wheezes costs, relative to a false one."""


class FramesTask(Settings):
    kind: Literal["frames"]
    crop_frames: Annotated[int, Field(ge=32)]
    datasets: dict[str, DatasetWeights] = Field(default_factory=dict)

    def weights(self, dataset: str) -> DatasetWeights:
        return self.datasets.get(dataset, DatasetWeights())


class Augment(Settings):
    """Each value is the share of training crops that get this change."""

    speed: Share = 0
    paste: Share = 0
    background: Share = 0
    heart: Share = 0
    degrade: Share = 0
    device: Share = 0
    simulated: Share = 0
    interference: Share = 0


class DetectorModel(Settings):
    kind: Literal["detector"]
    tone_channels: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt]
    click_channels: tuple[PositiveInt, PositiveInt, PositiveInt]
    width: PositiveInt
    dropout: Share


class Training(Settings):
    epochs: PositiveInt
    batches: PositiveInt
    batch_size: PositiveInt
    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat


class Calibrate(Settings):
    smooth_frames: PositiveInt
    specificity: Share
    quality_specificity: Share


class DetectorRecipe(Recipe):
    prepare: Prepare
    task: FramesTask
    features: MelPair
    augment: Augment = Augment()
    model: DetectorModel
    training: Training
    calibrate: Calibrate

    @model_validator(mode="after")
    def _fits_the_network(self) -> Self:
        if self.features.long.hop != 4 * self.features.short.hop:
            raise ValueError("features.long.hop must be four times features.short.hop")
        if self.features.short.bands < 4:
            raise ValueError("features.short.bands must be at least 4")
        return self


class Trees(Settings):
    """XGBoost's settings, by its names, and how its rounds are grouped into blocks."""

    kind: Literal["xgboost"]
    n_estimators: PositiveInt = 100
    max_depth: PositiveInt = 6
    learning_rate: PositiveFloat = 0.1
    subsample: Fraction = 1.0
    colsample_bytree: Fraction = 1.0
    min_child_weight: NonNegativeFloat = 1.0
    reg_lambda: NonNegativeFloat = 1.0
    max_bin: Annotated[int, Field(ge=2)] = 256
    class_weight: Literal["balanced", "none"] = "balanced"
    block_rounds: PositiveInt = 10
    block_columns: NonNegativeInt = 0
    """The most columns that a block sees; 0 for all, which is plain XGBoost."""


class Search(Settings):
    """Random settings of the model, tried beside the recipe's own on the validation part."""

    trials: NonNegativeInt = 0
    space: dict[str, Annotated[tuple[float, ...], Field(min_length=1)]] = Field(
        default_factory=dict
    )


class Select(Settings):
    share: Fraction = 1.0
    """Below 1, the model is fitted again on this share of the columns, by their total gain."""


def _listed(stages: Any) -> Any:
    return [stages] if isinstance(stages, dict) else stages


class ClassifierRecipe(Recipe):
    prepare: Resample = Resample(sample_rate=8000)
    task: Windows
    features: Annotated[tuple[WindowFeatures, ...], BeforeValidator(_listed), Field(min_length=1)]
    model: Trees
    search: Search = Search()
    select: Select = Select()

    @model_validator(mode="after")
    def _space_holds_settings(self) -> Self:
        for key, values in self.search.space.items():
            for value in values:
                try:
                    Trees.model_validate(dict(self.model) | {key: value})
                except ValueError as error:
                    raise ValueError(
                        f"search.space: the model cannot take {key} = {value:g}"
                    ) from error
        return self


RECIPES: dict[str, type[DetectorRecipe | ClassifierRecipe]] = {
    "frames": DetectorRecipe,
    "windows": ClassifierRecipe,
}
"""By the kind of their task."""
