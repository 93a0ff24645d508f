"""From a sequence (batch, steps, channels) to one vector, and the weight that each step had."""

import torch
from torch import Tensor, nn


class Pooling(nn.Module):
    """The plain mean."""

    attends = False

    def forward(self, sequence: Tensor) -> tuple[Tensor, Tensor]:
        return sequence.mean(dim=1), torch.ones_like(sequence[..., 0]) / sequence.shape[1]


class Attention(Pooling):
    attends = True

    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__()
        self.score = nn.Sequential(
            nn.Linear(channels, hidden), nn.Tanh(), nn.Linear(hidden, 1, bias=False)
        )

    def forward(self, sequence: Tensor) -> tuple[Tensor, Tensor]:
        weights = self.score(sequence).softmax(dim=1)
        return (weights * sequence).sum(dim=1), weights[..., 0]


class AttentiveStatistics(Pooling):
    """Each channel's weighted mean and deviation. The weights know the unweighted ones."""

    attends = True

    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__()
        self.local = nn.Linear(channels, hidden)
        self.context = nn.Linear(2 * channels, hidden, bias=False)
        self.score = nn.Linear(hidden, channels, bias=False)

    def forward(self, sequence: Tensor) -> tuple[Tensor, Tensor]:
        squares = sequence.square()
        context = self.context(_statistics(sequence.mean(dim=1), squares.mean(dim=1)))
        weights = self.score(torch.tanh(self.local(sequence) + context[:, None])).softmax(dim=1)
        moments = (weights * sequence).sum(dim=1), (weights * squares).sum(dim=1)
        return _statistics(*moments), weights.mean(dim=2)


def _statistics(mean: Tensor, mean_square: Tensor) -> Tensor:
    return torch.cat([mean, ((mean_square - mean.square()).relu() + 1e-3).sqrt()], dim=1)


class Concatenation(Pooling):
    def forward(self, sequence: Tensor) -> tuple[Tensor, Tensor]:
        return sequence.flatten(1), super().forward(sequence)[1]


class LastStates(Pooling):
    """Of a bidirectional layer: each direction's state after it has seen all steps."""

    def forward(self, sequence: Tensor) -> tuple[Tensor, Tensor]:
        forwards, backwards = sequence.chunk(2, dim=2)
        return torch.cat([forwards[:, -1], backwards[:, 0]], dim=1), super().forward(sequence)[1]
