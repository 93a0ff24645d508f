"""Recipes: TOML files that name a method's stages and their values."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from stetho.pipeline.stages import MelPair, Prepare, Settings

Share = Annotated[float, Field(ge=0, le=1)]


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
    smooth_frames: dict[Literal["crackle", "wheeze"], PositiveInt]
    specificity: Share
    quality_specificity: Share


class HoldOut(Settings):
    validation: Annotated[float, Field(gt=0, lt=1)]
    test: Annotated[float, Field(ge=0, lt=1)]
    score_test: bool = True
    seed: int = 0


class Recipe(Settings):
    description: str
    seed: int = 0
    prepare: Prepare
    task: FramesTask
    features: MelPair
    augment: Augment = Augment()
    model: DetectorModel
    training: Training
    calibrate: Calibrate
    holdout: HoldOut

    @model_validator(mode="after")
    def _resolutions_line_up(self) -> Self:
        if self.features.long.hop != 4 * self.features.short.hop:
            raise ValueError("features.long.hop must be four times features.short.hop")
        return self
