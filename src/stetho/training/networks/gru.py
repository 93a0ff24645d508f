"""A bidirectional GRU that trains fast on a CPU."""

from typing import Any

import torch
from torch import Tensor, nn


class BiGRU(nn.GRU):
    """(batch, steps, inputs) -> (batch, steps, 2 * hidden)

    PyTorch has no fused GRU for CPUs. Training there takes both directions in each operation.
    """

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__(inputs, hidden, batch_first=True, bidirectional=True)

    def forward(self, sequence: Tensor) -> Tensor:  # type: ignore[override]
        if sequence.is_cuda or not self.training:
            return torch.as_tensor(super().forward(sequence)[0])
        into, within, bias_into, bias_within = (
            torch.stack([getattr(self, f"{name}_l0"), getattr(self, f"{name}_l0_reverse")])
            for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        both = nn.functional.linear(sequence, into.flatten(0, 1), bias_into.flatten())
        forwards, backwards = both.transpose(0, 1).chunk(2, dim=2)
        given = torch.stack([forwards, backwards.flip(0)], dim=1).float()
        with torch.autocast("cpu", enabled=False):
            states = _Recurrence.apply(given, within, bias_within)
        return torch.cat([states[:, 0], states[:, 1].flip(0)], dim=2).transpose(0, 1)


class _Recurrence(torch.autograd.Function):
    """A GRU's steps, given its inputs' terms (steps, directions, batch, 3 * hidden)."""

    @staticmethod
    def forward(ctx: Any, given: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
        size = weights.shape[2]
        states = given.new_zeros(len(given) + 1, *given.shape[1:3], size)
        own = torch.empty_like(given)
        gates, news = given[..., : 2 * size].clone(), given[..., 2 * size :].clone()
        for step, (state, terms, gate, new) in enumerate(
            zip(states, own, gates, news, strict=False)
        ):
            torch.baddbmm(bias[:, None], state, weights.mT, out=terms)
            reset, keep = gate.add_(terms[..., : 2 * size]).sigmoid_().chunk(2, dim=2)
            new.addcmul_(reset, terms[..., 2 * size :]).tanh_()
            torch.lerp(new, state, keep, out=states[step + 1])
        ctx.save_for_backward(weights, states, own[..., 2 * size :], gates, news)
        return states[1:]

    @staticmethod
    def backward(ctx: Any, slopes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        weights, states, remembered, gates, news = ctx.saved_tensors
        reset, keep = gates.chunk(2, dim=3)
        # Every term's slope is a known multiple of its step's, so only that is found in turn.
        to_new = (1 - keep) * (1 - news.square())
        to_reset = to_new * remembered * reset * (1 - reset)
        to_keep = (states[:-1] - news) * keep * (1 - keep)
        to_own = torch.stack([to_reset, to_keep, to_new * reset], dim=3)
        slopes = slopes.clone()
        for step in reversed(range(len(slopes))):
            own = to_own[step].mul_(slopes[step, :, :, None]).flatten(2)
            if step:
                slopes[step - 1].addcmul_(slopes[step], keep[step]).baddbmm_(own, weights)
        own = to_own.flatten(3)
        given = torch.cat([to_own[..., :2, :].flatten(3), to_new * slopes], dim=3)
        return given, torch.einsum("sdbo,sdbi->doi", own, states[:-1]), own.sum(dim=(0, 2))
