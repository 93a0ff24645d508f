"""The detector's training batches: random crops, augmented and turned into features."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from stetho.arrays import Floats
from stetho.datasets.simulator.sounds import log_uniform
from stetho.pipeline.schema.detector import DetectorRecipe
from stetho.training.detector import augment
from stetho.training.detector.augment import Clip
from stetho.training.detector.targets import rasterise


class Crops:
    """Batch number n is always the same, whichever process makes it and whenever."""

    def __init__(
        self,
        recipe: DetectorRecipe,
        clips: Sequence[Clip],
        weights: Floats,
        backgrounds: Sequence[Clip],
        frame_samples: int,
    ) -> None:
        self._recipe = recipe
        self._clips = clips
        self._chances = weights / weights.sum()
        self._backgrounds = backgrounds
        self._frame_s = frame_samples / recipe.prepare.sample_rate
        self._length = frame_samples * recipe.task.crop_frames

    def __getitem__(self, number: int) -> dict[str, Floats]:
        rng = np.random.default_rng([self._recipe.seed, number])
        chosen = rng.choice(len(self._clips), self._recipe.training.batch_size, p=self._chances)
        examples = [self._example(self._augmented(rng, self._clips[index])) for index in chosen]
        return {key: np.stack([example[key] for example in examples]) for key in examples[0]}

    def _augmented(self, rng: Generator, clip: Clip) -> Clip:
        shares = self._recipe.augment
        if rng.random() < shares.simulated:
            clip = augment.simulated(rng, self._length, clip.rate)
        else:
            speed = log_uniform(rng, 0.82, 1.2) if rng.random() < shares.speed else 1
            clip = augment.crop(rng, clip, self._length, speed)
            if rng.random() < shares.paste:
                clip = augment.paste(rng, clip)
        if self._backgrounds and rng.random() < shares.background:
            other = self._backgrounds[int(rng.integers(len(self._backgrounds)))]
            clip = augment.add_background(rng, clip, augment.crop(rng, other, self._length, 1))
        for share, change in (
            (shares.knocks, augment.add_knocks),
            (shares.heart, augment.add_heart),
            (shares.degrade, augment.degrade),
            (shares.device, augment.change_device),
            (shares.interference, augment.interfere),
        ):
            if rng.random() < share:
                clip = change(rng, clip)
        return clip

    def _example(self, clip: Clip) -> dict[str, Floats]:
        recipe = self._recipe
        features = recipe.features(recipe.prepare(clip.samples), clip.rate)
        return features | rasterise(clip.marks, recipe.task.crop_frames, self._frame_s)
