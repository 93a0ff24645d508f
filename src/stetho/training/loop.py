"""The one training loop."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from joblib import cpu_count
from threadpoolctl import threadpool_limits
from torch import Tensor, nn
from torch.optim.lr_scheduler import OneCycleLR
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.data import DataLoader

from stetho.jobs import progress
from stetho.pipeline.recipe import Training
from stetho.storage import staged

Loss = Callable[[Tensor, Mapping[str, Tensor]], Tensor]


def train_network(
    network: nn.Module,
    batches: Any,
    inputs: Sequence[str],
    loss: Loss,
    settings: Training,
    checkpoint: Path,
) -> None:
    """Fit `network` in place, ending with a running average of its weights.

    `batches[n]` is the n-th batch: arrays by name, of which `inputs` go to the network. After each
    epoch the state is saved to `checkpoint`, and a later call goes on from there.
    """
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    # A third of the cores make batches, and the rest train on them.
    workers = max(1, cpu_count() // 3)
    torch.set_num_threads(max(1, cpu_count() - workers))
    steps = settings.epochs * settings.batches
    optimiser = torch.optim.AdamW(
        network.parameters(), weight_decay=settings.weight_decay, fused=True
    )
    schedule = OneCycleLR(
        optimiser, settings.learning_rate, total_steps=steps, pct_start=0.1, final_div_factor=1
    )
    blend = get_ema_multi_avg_fn(1 - min(1, 15 / steps))  # type: ignore[no-untyped-call]
    average = AveragedModel(network, multi_avg_fn=blend, use_buffers=True)
    parts: list[Any] = [network, optimiser, schedule, average]
    if checkpoint.exists():
        *states, random_state = torch.load(checkpoint, map_location="cpu", weights_only=True)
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
    for arrays in progress(loader, "Training", total=steps, done=remaining.start):
        batch = {name: array.to(device) for name, array in arrays.items()}
        optimiser.zero_grad()
        torch.autograd.backward(loss(network(*(batch[name] for name in inputs)), batch))
        nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimiser.step()
        schedule.step()
        average.update_parameters(network)
        if schedule.last_epoch % settings.batches == 0:
            with staged(checkpoint) as scratch:
                torch.save([*(part.state_dict() for part in parts), torch.get_rng_state()], scratch)
    network.load_state_dict(average.module.state_dict())
    network.cpu().eval()


def _use_one_core(worker: int) -> None:
    threadpool_limits(1)
