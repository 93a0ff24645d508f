"""The schema of a detector's recipe.

A detector finds crackles and wheezes (its "findings") in each frame of a recording. For the whole
recording, it gives each finding a verdict: `detected`, `possible` or `not detected`. A recipe is
the TOML file that configures training, and each class here is one of its tables.
"""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from stetho._runtime.settings import Settings, Share
from stetho.models.stages import DetectorPreprocessing, MelPair
from stetho.recipe.base_schema import Recipe, TrainingSettings


class DatasetWeights(Settings):
    """A detector's `task.datasets.NAME` table: how much one dataset counts in training."""

    crops: PositiveFloat = 1.0
    """How often training crops are drawn from this dataset, relative to the other datasets."""
    positives: PositiveFloat = 1.5
    """The weight of this dataset's crackles and wheezes in the loss, relative to their absence."""


class FramesTask(Settings):
    """The `task` table with `kind = "frames"`: detect sounds in each frame of a recording.

    A frame is 16 times `features.short.hop` samples, which is 64 ms in the bundled recipe.
    """

    kind: Literal["frames"]
    """Makes this the recipe of a detector."""
    crop_frames: Annotated[int, Field(ge=32)]
    """The length of a training crop, in frames (64 ms each in the bundled recipe)."""
    datasets: dict[str, DatasetWeights] = Field(default_factory=dict)
    """Training weights by dataset name. A dataset that is not listed gets the defaults."""
    scored: Literal["recordings", "events"] = "recordings"
    """What `evaluate` scores: whole `recordings`, or their annotated `events`."""
    usable_only: bool = True
    """Whether a recording that the detector calls unusable is left out of the scores."""
    classes: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """A benchmark's classes, each with the dataset labels that it covers.

    The first is the reference class, usually `normal`.
    """
    challenge: Literal["", "icbhi", "sprsound"] = ""
    """The public challenge (ICBHI or SPRSound) whose official metric, the "Score", is reported."""

    def weights(self, dataset: str) -> DatasetWeights:
        return self.datasets.get(dataset, DatasetWeights())


class DetectorAugmentation(Settings):
    """A detector's `augment` table. Each value is the probability (0 to 1) of one augmentation."""

    speed: Share = 0
    """The probability that a crop is played at 0.82 to 1.2 times its speed."""
    paste: Share = 0
    """The probability that synthetic crackles or wheezes are added to a crop's breaths."""
    background: Share = 0
    """The probability that another recording with no findings is mixed into a crop."""
    match_device: Share = 0
    """The probability that a crop takes on the spectrum and some noise of another recording."""
    knocks: Share = 0
    """The probability that knocks are added to a crop, as hard negatives for crackles."""
    heart: Share = 0
    """The probability that heart sounds are added to a crop."""
    degrade: Share = 0
    """The probability that a crop is quantised to 6 to 10 bits, or distorted as by a lossy codec.
    """
    device: Share = 0
    """The probability that a crop gets a random frequency response and noise floor."""
    simulated: Share = 0
    """The probability that a crop is replaced by a simulated recording."""
    interference: Share = 0
    """The probability that part of a crop is replaced by noise, a tone, babble or silence."""
    voices: Share = 0
    """The probability that a cough, cry or voice is added to a crop."""
    friction: Share = 0
    """The probability that the sound of rubbing on the chestpiece is added to a crop."""
    no_breathing: Share = 0
    """The probability that a crop is replaced by heart sounds, coughs or voices alone."""


class InterferenceSources(Settings):
    """The `interference` table: real recordings of other sounds, used as hard negatives."""

    folders: tuple[str, ...] = ()
    """Folders, each with any of the subfolders `cough`, `cry`, `speech`, `friction` and `room`."""
    credits: tuple[str, ...] = ()
    """Sentences for the model card that say who made the recordings, and under what licence."""


class DetectorTraining(TrainingSettings):
    """A detector's `training` table, which adds a key to those of any network."""

    teacher_epochs: NonNegativeInt = 0
    """For self-training: the epochs of a teacher network, which pseudo-labels unannotated audio.

    With 0, there is no self-training.
    """


class DetectorModel(Settings):
    """The `model` table with `kind = "detector"`: the sizes of the detector's network."""

    kind: Literal["detector"]
    """Selects the detector's network."""
    tone_channels: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt]
    """The channels of the four convolutions over the `long` spectrogram, which resolves wheezes."""
    click_channels: tuple[PositiveInt, PositiveInt, PositiveInt]
    """The channels of the three convolutions over the `short` spectrogram, which resolves crackles.
    """
    width: PositiveInt
    """The channels of the dilated convolutions over time that follow both branches."""
    dropout: Share
    """The dropout rate (0 to 1) in those dilated convolutions."""
    band_mask: Share = 0
    """In training, a random range of bands is masked in each crop: at most this share of them."""
    start: str = ""
    """For fine-tuning: `bundled`, or a detector's folder. Its features and sizes are then used."""


class CalibrationSettings(Settings):
    """The `calibrate` table: how a detector's frame scores become probabilities and verdicts.

    Lengths are in frames, of 64 ms each in the bundled recipe.
    """

    folds: NonNegativeInt = 0
    """Calibrate on out-of-fold predictions from this many folds, each of which trains a network.

    With 0, calibrate on the validation set.
    """
    smooth_frames: PositiveInt
    """The length, in frames, of the moving average that smooths the scores."""
    memory_frames: NonNegativeInt = 0
    """A frame's score is lowered unless the sound also occurs within this many frames before it.

    A lung sound returns with each breath, and a knock does not. 0 turns this off.
    """
    warm_up_frames: NonNegativeInt = 0
    """The fewest frames that the average over the last `memory_frames` is divided by.

    This matters at a recording's start, where fewer frames exist. With 0, it is a quarter of
    `memory_frames`.
    """
    epoch_frames: NonNegativeInt = 240
    """A long recording is judged in stretches of about this many frames.

    A sound must show in several of them. With 0, the highest-scoring frame decides.
    """
    specificity: Share
    """Sets the threshold for `detected`: each sound's specificity on recordings with no finding."""
    sensitivity: Share = 0.88
    """Sets the threshold for `possible`: the share of recordings with a finding that reach it."""
    quality_specificity: Share
    """Sets the threshold for poor quality: the share of good recordings that stay under it."""
    scored_apart: tuple[str, ...] = ()
    """Devices that are not stethoscopes. They set no threshold, and are scored separately."""

    @model_validator(mode="after")
    def _check_folds(self) -> Self:
        if self.folds == 1:
            raise ValueError("folds must be 0, or 2 or more")
        return self


class DetectorRecipe(Recipe):
    """The top level of a detector's recipe, whose `task.kind` is `frames`."""

    prepare: DetectorPreprocessing
    """Resampling and the high-pass filter."""
    task: FramesTask
    """The training crops, the datasets' weights, and what `evaluate` scores."""
    features: MelPair
    """The two mel spectrograms that the network takes."""
    augment: DetectorAugmentation = DetectorAugmentation()
    """The probability of each augmentation of a training crop."""
    model: DetectorModel
    """The network's sizes, or a detector to fine-tune."""
    interference: InterferenceSources = InterferenceSources()
    """Real coughs, voices and other sounds for the augmentations."""
    training: DetectorTraining
    """The optimiser, the epochs and self-training."""
    calibrate: CalibrationSettings
    """How frame scores become probabilities and verdicts."""
    refit: bool = False
    """For `train`: whether, after scoring, to train again on all patients and save that network.

    With `calibrate.folds`, it is also calibrated again, by cross-validation over all patients.
    """

    @model_validator(mode="after")
    def _check_network_inputs(self) -> Self:
        if self.features.long.hop / self.features.short.hop not in (4, 8):
            raise ValueError("features.long.hop must be 4 or 8 times features.short.hop")
        if self.features.short.bands % 4:
            raise ValueError("features.short.bands must be a multiple of 4")
        self.training.check_for_random_crops()
        return self
