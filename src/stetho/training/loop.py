"""The one training loop."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.data import DataLoader

from stetho.arrays import Floats
from stetho.jobs import progress
from stetho.pipeline.recipe import Training
from stetho.storage import staged

Loss = Callable[[Tensor, Mapping[str, Tensor]], Tensor]


def train_network(
    network: nn.Module,
    batches: Any,
    validation: Sequence[Mapping[str, Floats]],
    inputs: Sequence[str],
    loss: Loss,
    settings: Training,
    checkpoint: Path,
    threads: int,
) -> pd.DataFrame:
    """Fit `network` in place, ending with a running average of its weights; return the curve.

    `batches[n]` is the n-th batch: arrays by name, of which `inputs` go to the network. After each
    epoch the state is saved to `checkpoint`, and a later call goes on from there.
    """
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    # A third of the cores make batches, and the rest train on them.
    workers = -(-(threads - 1) // 3)
    torch.set_num_threads(threads - workers)

    def loss_of(model: nn.Module, arrays: Mapping[str, Any]) -> Tensor:
        batch = {name: torch.as_tensor(array, device=device) for name, array in arrays.items()}
        return loss(model(*(batch[name] for name in inputs)), batch)

    steps = settings.epochs * settings.batches
    optimiser = torch.optim.AdamW(
        network.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
    )
    # Up over the first tenth, then down along a cosine.
    schedule = LambdaLR(
        optimiser,
        lambda step: min(
            (step + 1) / (0.1 * steps), 0.52 + 0.48 * math.cos(math.pi * step / steps)
        ),
    )
    blend = get_ema_multi_avg_fn(1 - min(1, 15 / steps))  # type: ignore[no-untyped-call]
    average = AveragedModel(network, multi_avg_fn=blend, use_buffers=True).eval()
    parts: list[Any] = [network, optimiser, schedule, average]
    curve: list[list[float]] = []
    if checkpoint.exists():
        *states, random_state, curve = torch.load(checkpoint, map_location="cpu", weights_only=True)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
        torch.set_rng_state(random_state)

    remaining = range(schedule.last_epoch, steps)
    loader = DataLoader(
        batches,
        batch_size=None,
        sampler=remaining,
        num_workers=workers,
        worker_init_fn=_use_one_core,
        generator=torch.Generator(),
    )
    losses = []
    for batch in progress(loader, "Training", total=steps, done=remaining.start):
        optimiser.zero_grad()
        torch.autograd.backward(current := loss_of(network, batch))
        nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimiser.step()
        schedule.step()
        average.update_parameters(network)
        losses.append(current.detach())
        if len(losses) == settings.batches:
            with torch.no_grad():
                checked = [loss_of(average, batch) for batch in validation]
            curve.append(
                [len(curve) + 1, *(torch.stack(x).mean().item() for x in (losses, checked))]
            )
            losses = []
            with staged(checkpoint) as scratch:
                torch.save(
                    [*(part.state_dict() for part in parts), torch.get_rng_state(), curve], scratch
                )
    network.load_state_dict(average.module.state_dict())
    network.cpu().eval()
    return pd.DataFrame(curve, columns=["step", "training", "validation"])


def _use_one_core(worker: int) -> None:
    threadpool_limits(1)
