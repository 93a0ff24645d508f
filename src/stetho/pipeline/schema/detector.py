"""The recipe of a detector."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from stetho.pipeline.schema.recipe import Recipe, Training
from stetho.pipeline.stages import MelPair, Prepare
from stetho.settings import Settings, Share


class DatasetWeights(Settings):
    crops: PositiveFloat = 1.0
    """Its share of the training crops, relative to the other datasets."""
    positives: PositiveFloat = 1.5
    """How much missing one of its crackles or wheezes costs, relative to a false one."""


class FramesTask(Settings):
    kind: Literal["frames"]
    crop_frames: Annotated[int, Field(ge=32)]
    datasets: dict[str, DatasetWeights] = Field(default_factory=dict)
    scored: Literal["recordings", "events"] = "recordings"
    """What `evaluate` gives a prediction: whole recordings, or their annotated events."""
    usable_only: bool = True
    """Whether a recording that the detector calls unusable is left out of the scores."""
    classes: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """A benchmark's classes, each with the labels that it takes in. The first is the reference."""

    def weights(self, dataset: str) -> DatasetWeights:
        return self.datasets.get(dataset, DatasetWeights())


class Augment(Settings):
    """Each value is the share of training crops that get this change."""

    speed: Share = 0
    paste: Share = 0
    background: Share = 0
    knocks: Share = 0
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
    start: str = ""
    """A detector to adapt: `bundled`, or a model's folder."""


class Calibrate(Settings):
    smooth_frames: PositiveInt
    memory_frames: NonNegativeInt = 0
    specificity: Share
    """The share of the recordings with no finding that each threshold leaves clear."""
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
        if self.features.short.bands % 4:
            raise ValueError("features.short.bands must be a multiple of 4")
        self.training.check_endless()
        return self
