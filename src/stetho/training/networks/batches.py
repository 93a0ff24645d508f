"""A classifier's training batches, and their loss."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.random import Generator
from torch import Tensor

from stetho.arrays import Floats, Ints
from stetho.pipeline.schema.classifier import ClassifierRecipe
from stetho.training.classifier.examples import Examples


class Batches:
    """Batch number n is always the same. Each pass takes the training rows in a new order."""

    def __init__(self, recipe: ClassifierRecipe, examples: Examples, seed: int) -> None:
        self._recipe, self._examples, self._seed = recipe, examples, seed
        # Batch normalisation needs two.
        self._size = max(2, min(recipe.training.batch_size, len(examples.train)))
        self.per_pass = -(-len(examples.train) // self._size)
        balance = recipe.balance
        self._weights = examples.weights(
            examples.train, classes=balance.classes != "none", patients=balance.patients
        )

    def __getitem__(self, number: int) -> dict[str, Floats]:
        examples, changes = self._examples, self._recipe.augment
        rng = np.random.default_rng([self._seed, number])
        if self._recipe.balance.classes == "oversample":
            own = rng.choice(len(self._weights), self._size, p=self._weights / self._weights.sum())
            weights: Floats = np.ones(self._size)
        else:
            done, at = divmod(number, self.per_pass)
            order = np.random.default_rng([self._seed, done, 0, 1]).permutation(len(self._weights))
            own = order.take(range(at * self._size, (at + 1) * self._size), mode="wrap")
            weights = self._weights[own]
        pictures = examples.features[rows := examples.train[own]]
        batch = {"features": pictures, "targets": targets_of(examples, rows, weights)}
        if changes.picture_snr_db:
            _add_noise(rng, pictures, changes.picture_snr_db)
        _hide(rng, pictures, changes.time_mask, axis=2)
        _hide(rng, pictures, changes.band_mask, axis=3)
        if changes.mixup:
            share, others = rng.beta(changes.mixup, changes.mixup), rng.permutation(self._size)
            return {name: share * x + (1 - share) * x[others] for name, x in batch.items()}
        return batch


def targets_of(examples: Examples, rows: Ints, weights: Floats) -> Floats:
    """Each sample's weight, under its class."""
    return np.asarray(
        np.eye(examples.classes)[examples.labels[rows]] * weights[:, None], np.float32
    )


def class_loss(logits: Tensor, batch: Mapping[str, Tensor], *, focal: float) -> Tensor:
    """Weighted cross-entropy; with `focal` above 0, sure samples count less."""
    log_chances = logits.log_softmax(dim=1)
    if focal:
        log_chances = log_chances * (1 - log_chances.exp()).clamp(min=1e-6) ** focal
    return -(batch["targets"] * log_chances).sum(dim=1).mean()


def _add_noise(rng: Generator, pictures: Floats, snr_db: tuple[float, ...]) -> None:
    for picture in pictures[::2]:
        noise = rng.standard_normal(picture.shape, np.float32)
        picture += picture.std() * 10 ** (-float(rng.choice(snr_db)) / 20) * noise


def _hide(rng: Generator, pictures: Floats, share: float, *, axis: int) -> None:
    """SpecAugment: one stretch of each picture becomes the band's mean."""
    for picture in pictures if share else ():
        length = picture.shape[axis]
        count = rng.integers(round(share * length) + 1)
        start = rng.integers(length - count + 1)
        hidden: Any = (..., slice(start, start + count), *[slice(None)] * (3 - axis))
        picture[hidden] = np.broadcast_to(picture.mean(axis=2, keepdims=True), picture.shape)[
            hidden
        ]
