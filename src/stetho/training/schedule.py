"""The learning rate of each step, and when to stop."""

import math

from stetho.pipeline.schema.recipe import Training


class Schedule:
    def __init__(self, settings: Training) -> None:
        self._settings = settings
        self._scores: list[list[float]] = []

    def is_best(self, merit: float, loss: float) -> bool:
        """Note an epoch's validation result. Of two equal merits, the lower loss is better."""
        self._scores.append([merit, -loss])
        return not self._epochs_since_best(len(self._scores))

    def rate(self, step: int) -> float:
        settings = self._settings
        if settings.schedule == "cosine":
            # Up over the first tenth, then down.
            steps = settings.epochs * settings.batches
            share = min((step + 1) / (0.1 * steps), 0.52 + 0.48 * math.cos(math.pi * step / steps))
            return settings.learning_rate * share
        if settings.schedule == "constant":
            return settings.learning_rate
        plateau = settings.plateau
        waits = (self._epochs_since_best(n + 1) for n in range(len(self._scores)))
        cuts = sum(wait > 0 and wait % (plateau.patience + 1) == 0 for wait in waits)
        return max(plateau.lowest_rate, settings.learning_rate * plateau.factor**cuts)

    @property
    def stopped(self) -> bool:
        epochs, settings = len(self._scores), self._settings
        return epochs >= max(1, settings.least_epochs) and (
            0 < settings.patience <= self._epochs_since_best(epochs)
        )

    def state_dict(self) -> list[list[float]]:
        return self._scores

    def load_state_dict(self, scores: list[list[float]]) -> None:
        self._scores = scores

    def _epochs_since_best(self, epochs: int) -> int:
        return epochs - 1 - max(range(epochs), key=self._scores.__getitem__)
