"""The optimizers with their learning-rate schedules, weight averaging, and early stopping."""

import math
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Muon
from torch.optim.lr_scheduler import LambdaLR, ReduceLROnPlateau
from torch.optim.swa_utils import get_ema_multi_avg_fn

from stetho.recipe.base_schema import TrainingSettings

_NARROWEST_MUON_LAYER = 16
"""Output layers are narrower than this, and Muon is not meant for them."""
_WARM_UP_SHARE = 0.1
_GRADIENT_NORM_LIMIT = 2.0
_AVERAGED_SHARE_DIVISOR = 15
"""The moving average of the weights spans about a fifteenth of the steps."""


class Optimizer:
    """AdamW, and optionally Muon for the hidden layers, on the recipe's learning-rate schedule.

    Muon orthogonalises each weight matrix's update, and so needs fewer steps than AdamW.
    """

    def __init__(self, network: nn.Module, settings: TrainingSettings) -> None:
        self._parameters = parameters = list(network.parameters())
        muon = settings.optimizer == "muon"
        self._hidden = [weights for weights in parameters if muon and _is_hidden(weights)]
        others = [weights for weights in parameters if not (muon and _is_hidden(weights))]
        rate, decay = settings.learning_rate, settings.weight_decay
        self._optimizers: list[Any] = []
        if others:
            self._optimizers.append(AdamW(others, rate, weight_decay=decay, fused=True))
        # PyTorch's Muon takes only matrices, so it gets views that share each kernel's memory.
        self._matrices = [
            x.detach().permute(_memory_order(x)).view(len(x), -1) for x in self._hidden
        ]
        if self._matrices:
            self._optimizers.append(
                Muon(self._matrices, rate, weight_decay=decay, adjust_lr_fn="match_rms_adamw")
            )
        self._step_schedulers: list[LambdaLR] = []
        self._epoch_schedulers: list[ReduceLROnPlateau] = []
        for optimizer in self._optimizers:
            if settings.schedule == "cosine":
                self._step_schedulers.append(_cosine_scheduler(optimizer, settings))
            elif settings.schedule == "plateau":
                self._epoch_schedulers.append(_plateau_scheduler(optimizer, settings))
        self._stateful = [*self._optimizers, *self._step_schedulers, *self._epoch_schedulers]

    def step(self) -> None:
        """Clip the gradients, update the weights, and clear the gradients."""
        nn.utils.clip_grad_norm_(self._parameters, _GRADIENT_NORM_LIMIT, foreach=True)
        for weights, matrix in zip(self._hidden, self._matrices, strict=True):
            matrix.grad = None  # It stays so for a layer that is frozen, or was not used.
            if weights.grad is not None:
                matrix.grad = weights.grad.permute(_memory_order(weights)).reshape(matrix.shape)
        for optimizer in self._optimizers:
            optimizer.step()
        for scheduler in self._step_schedulers:
            scheduler.step()
        for weights in self._parameters:
            weights.grad = None

    def end_epoch(self, best_epoch: int) -> None:
        """Step the plateau schedule, with the number of the best epoch so far as its metric.

        That number rises exactly when the validation result improves.
        """
        for scheduler in self._epoch_schedulers:
            scheduler.step(best_epoch)

    def state_dict(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part in self._stateful]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        for part, state in zip(self._stateful, states, strict=True):
            part.load_state_dict(state)


class WeightAverage:
    """An exponential moving average of a network's weights and buffers, held in `network`.

    PyTorch's `AveragedModel` lists and groups all tensors again at each step, which takes a tenth
    of a small network's training time.
    """

    def __init__(self, source: nn.Module, steps: int) -> None:
        self.network = deepcopy(source).eval()
        self._averages = [x.detach() for x in (*self.network.parameters(), *self.network.buffers())]
        self._parameters = list(source.parameters())
        # A layer may replace a buffer instead of changing it in place, so each is read by name.
        paths = (path.rpartition(".") for path, _ in source.named_buffers())
        self._buffers = [(source.get_submodule(layer), name) for layer, _, name in paths]
        decay = 1 - min(1, _AVERAGED_SHARE_DIVISOR / steps)
        self._move_towards = get_ema_multi_avg_fn(decay)  # type: ignore[no-untyped-call]

    def update(self, step: int) -> None:
        """Take in the source's weights after training step number `step`, counted from 0."""
        current = [*self._parameters, *(getattr(layer, name) for layer, name in self._buffers)]
        pairs = []
        for average, tensor in zip(self._averages, current, strict=True):
            if step > 0 and tensor.is_floating_point():
                pairs.append((average, tensor))
            else:
                average.copy_(tensor.detach())
        if pairs:
            self._move_towards(*zip(*pairs, strict=True), step)


class EarlyStopping:
    """Tracks the best epoch, and says when patience has run out."""

    def __init__(self, settings: TrainingSettings) -> None:
        self.settings = settings
        self._history: list[list[float]] = []

    def record(self, score: float, loss: float) -> bool:
        """Note an epoch's validation result, and return whether it is the best so far."""
        self._history.append([score, -loss])  # Of two equal scores, the lower loss wins.
        return self.best_epoch == len(self._history)

    @property
    def best_epoch(self) -> int:
        """Counted from 1."""
        return 1 + self._history.index(max(self._history))

    @property
    def should_stop(self) -> bool:
        epochs, patience = len(self._history), self.settings.patience
        if not patience or epochs < max(1, self.settings.least_epochs):
            return False
        return epochs - self.best_epoch >= patience

    def state_dict(self) -> list[list[float]]:
        return self._history

    def load_state_dict(self, history: list[list[float]]) -> None:
        self._history = history


def _cosine_scheduler(optimizer: torch.optim.Optimizer, settings: TrainingSettings) -> LambdaLR:
    """A linear warm-up, and a cosine decay to 4% of the peak."""
    steps = settings.epochs * settings.batches

    def factor(step: int) -> float:
        warm_up = (step + 1) / (_WARM_UP_SHARE * steps)
        return min(warm_up, 0.52 + 0.48 * math.cos(math.pi * step / steps))

    return LambdaLR(optimizer, factor)


def _plateau_scheduler(
    optimizer: torch.optim.Optimizer, settings: TrainingSettings
) -> ReduceLROnPlateau:
    plateau = settings.plateau
    return ReduceLROnPlateau(
        optimizer, "max", plateau.factor, plateau.patience, threshold=0, min_lr=plateau.lowest_rate
    )


def _is_hidden(weights: Tensor) -> bool:
    return weights.ndim > 1 and len(weights) >= _NARROWEST_MUON_LAYER


def _memory_order(weights: Tensor) -> list[int]:
    """The axes in the order in which they lie in memory, with the output channels first."""
    return [0, *sorted(range(1, weights.ndim), key=weights.stride, reverse=True)]
