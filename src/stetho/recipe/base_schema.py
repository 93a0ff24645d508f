"""The recipe tables that detectors, classifiers and separators share.

A recipe is a TOML file that configures how a model is trained and evaluated. Its tables are the
file's sections. `train` and `evaluate` are the `stetho` commands that run it.
"""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from stetho._runtime.settings import Settings

ShareUpToHalf = Annotated[float, Field(ge=0, le=0.5)]


class SplitSettings(Settings):
    """The `protocol` table: how the data is split into training, validation and test sets."""

    seed: NonNegativeInt = 0
    """The random seed of the split. Training has a separate one, the top-level `seed`."""
    folds: Annotated[int, Field(ge=2)] | Literal["leave-one-out"] = 5
    """The number of cross-validation folds, or `leave-one-out` for one fold per patient."""
    holdout: ShareUpToHalf = 0
    """If above 0, `evaluate` uses a single test set of this share (0 to 0.5) instead of folds."""
    repeats: PositiveInt = 1
    """How many times `evaluate` repeats the whole evaluation, each time with the next seed."""
    same_split: bool = False
    """Whether all repeats share one split, so that only the seed of training varies."""
    validation: ShareUpToHalf = 0.1
    """The share (0 to 0.5) of the training data that is held out as the validation set."""
    every_class: bool = False
    """Whether the validation set gets a patient of every class, as long as training keeps one."""
    group: str = "patient"
    """A column of the data, such as the hospital. Recordings with the same value stay in one set.

    A patient's recordings stay together whatever this is.
    """
    paper_unit: Literal["segment", "recording", "patient"] = "recording"
    """The unit that `--protocol paper` splits at random, to imitate a published evaluation.

    Splitting by segment or by recording puts the same patient in both training and test sets.
    """
    test_sets: tuple[str, ...] = ()
    """The official splits, datasets or devices to test on; by default, all with unseen patients.

    For the `official`, `cross-dataset` and `cross-device` protocols. SPRSound's default is
    `test-inter`, of 2022; a later year is chosen by name, such as `test-2024`.
    """
    training_patients: NonNegativeInt | None = None
    """Train on only this many patients, drawn at random; by default, on all.

    With 0, the pretrained detector that `model.start` names is scored without fine-tuning.
    """
    test: ShareUpToHalf = 0
    """For `train`: the share (0 to 0.5) of patients to test on.

    It applies only if the data has no official test set.
    """
    score_test: bool = True
    """For `train`: whether to score the test set. Turn it off while you develop a recipe."""


class Robustness(Settings):
    """The `robustness` table: `evaluate` scores the test samples again with noise added."""

    snr_db: tuple[float, ...] = ()
    """The signal-to-noise ratios to test at, in dB. Empty for no such test."""
    noises: tuple[str, ...] = ("white", "heart")
    """The noises to add: `white`, `heart` (simulated), or a file or folder of recordings."""


class Recipe(Settings):
    """The top-level keys that every recipe has."""

    description: str = ""
    """One line that says what the recipe does, which `stetho recipes` shows."""
    seed: NonNegativeInt = 0
    """The random seed of training. The split has a separate one, `protocol.seed`."""
    protocol: SplitSettings = SplitSettings()
    """How the data is split into training, validation and test sets."""
    robustness: Robustness = Robustness()
    """Noise to add to the test samples, for a second scoring."""


class Plateau(Settings):
    """The `training.plateau` table: lower the learning rate when validation stops improving."""

    factor: Annotated[float, Field(gt=0, lt=1)] = 0.5
    """The learning rate is multiplied by this (between 0 and 1) at each plateau."""
    patience: NonNegativeInt = 10
    """How many epochs may pass without a better validation score before the rate is lowered."""
    lowest_rate: NonNegativeFloat = 1e-6
    """The learning rate is never lowered below this."""


class TrainingSettings(Settings):
    """The `training` table: how a neural network is optimised."""

    epochs: PositiveInt = 10
    """The number of epochs. Early stopping (`patience`) can end training sooner."""
    batches: NonNegativeInt = 0
    """The number of batches in an epoch. For a classifier, 0 means one pass over the samples."""
    batch_size: PositiveInt = 32
    """The number of samples or crops in a batch."""
    optimizer: Literal["adamw", "muon"] = "adamw"
    """The optimiser: AdamW, or Muon, which orthogonalises the updates of weight matrices."""
    learning_rate: PositiveFloat = 0.001
    """The optimiser's highest learning rate, which `schedule` varies."""
    weight_decay: NonNegativeFloat = 0.0
    """The optimiser's decoupled weight decay, as in AdamW."""
    schedule: Literal["cosine", "plateau", "constant"] = "cosine"
    """How the learning rate changes: `cosine` decay, a drop at each `plateau`, or `constant`."""
    plateau: Plateau = Plateau()
    """The settings of the `plateau` schedule."""
    keep: Literal["average", "best"] = "average"
    """Which weights to save: a running `average` over the last steps, or the `best` epoch's."""
    monitor: Literal["loss", "accuracy", "balanced_accuracy", "macro_f1", "positive_f1"] = "loss"
    """The validation score for the `plateau` schedule, the `best` epoch and early stopping.

    `positive_f1` is the F1 of `decide.positive`, or of the class that is not healthy; where there
    is no such class, the macro F1. Detectors and separators have only `loss`.
    """
    patience: NonNegativeInt = 0
    """Early stopping: stop after this many epochs without a better validation score; 0 for never.
    """
    least_epochs: NonNegativeInt = 0
    """Early stopping never ends training before this many epochs."""

    def check_for_random_crops(self) -> None:
        """Check the settings for training on random crops, which have no full pass or accuracy."""
        if not self.batches or self.monitor != "loss":
            raise ValueError('this recipe needs training.batches above 0, and monitor = "loss"')

    @property
    def needs_validation(self) -> bool:
        """Whether any setting depends on the validation score."""
        return self.schedule == "plateau" or self.keep == "best" or self.patience > 0
