"""The training loop that all networks share, with seeding, caching, checkpoints and export."""

import io
import math
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from multiprocessing import current_process, get_start_method
from pathlib import Path
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, nn
from torch.utils.data import DataLoader

from stetho._runtime.arrays import Floats, Mask
from stetho._runtime.cache import Arrays, cache_path, cached, load_entry, store_entry
from stetho._runtime.progress import progress
from stetho.errors import InputError
from stetho.recipe.base_schema import TrainingSettings
from stetho.training.fit_result import Fit
from stetho.training.hardware import Hardware
from stetho.training.optimization import EarlyStopping, Optimizer, WeightAverage
from stetho.training.serialization import to_safetensors

# A process has only one PyTorch random generator, and a cluster's worker may run fits in several
# threads. This lock makes the fits take turns, so that each is reproducible.
generator_lock = threading.Lock()

Batch = dict[str, Floats]


@dataclass(frozen=True)
class TrainingRound:
    """One run of the loop: its settings, its data and its loss. A batch is arrays by name."""

    settings: TrainingSettings
    batches: Any
    """`batches[n]` is the n-th training batch, and always the same, so that a fit can resume."""
    validation: Sequence[Batch]
    inputs: Sequence[str]
    """The names of the arrays that the network takes."""
    loss: Callable[[Tensor, Mapping[str, Tensor]], Tensor]
    validation_score: Callable[[Tensor], float] | None = None
    """Scores the outputs for all validation batches; higher is better. Default: minus the loss."""
    slow_batches: bool = False
    """Whether batches take so long to make that other processes should do it."""
    channels_last: bool = True
    """Whether the network may be put in that memory layout."""


@dataclass(frozen=True)
class TrainingPlan:
    """A new network, and how to train and export it."""

    network: nn.Module
    rounds: Iterable[TrainingRound]
    """Each round is requested only after the previous one has run. A generator can therefore use
    the partly trained network to make pseudo-labels for the next round."""
    export: Callable[[Batch], bytes] | None
    """Gives the trained network's ONNX graph, from an example of its input; None for no graph."""
    mask: Mask | None = None


def fit_network(
    make_plan: Callable[[], TrainingPlan], cache_key: Sequence[object], *, seed: int, threads: int
) -> Fit[bytes]:
    """Seed, train and export a network, or load it from the cache. An interrupted fit resumes.

    `cache_key` is all that the plan depends on. A cached fit never calls `make_plan`.
    """
    key = torch.__version__, seed, *cache_key
    checkpoints: list[Path] = []

    def train() -> Arrays:
        torch.manual_seed(seed)
        plan = make_plan()
        for number, training_round in enumerate(plan.rounds):
            checkpoints.append(cache_path("checkpoints", number, *key))
            curve = train_network(plan.network, training_round, checkpoints[-1], threads)
        graph = plan.export(training_round.batches[0]) if plan.export else b""
        arrays: Arrays = {
            "graph": np.frombuffer(graph, np.uint8),
            "weights": np.frombuffer(to_safetensors(plan.network), np.uint8),
            "curve": curve,
        }
        if plan.mask is not None:
            arrays["mask"] = plan.mask
        return arrays

    with generator_lock:
        arrays = cached(cache_path("networks", *key), train)
    for checkpoint in checkpoints:
        checkpoint.unlink(missing_ok=True)
    graph, weights = arrays["graph"].tobytes(), arrays["weights"].tobytes()
    return Fit(graph, arrays["curve"], weights, mask=arrays.get("mask"))


def train_network(
    network: nn.Module, training: TrainingRound, checkpoint: Path, threads: int
) -> Floats:
    """Train `network` in place. Returns rows of an epoch, its training and its validation loss.

    After each epoch the state is saved to `checkpoint`, and a later call goes on from there.
    """
    settings = training.settings
    # A third of the cores make batches, and the rest train on them.
    workers = math.ceil((threads - 1) / 3) if training.slow_batches and _can_fork() else 0
    torch.set_num_threads(threads - workers)
    hardware = Hardware.detect()
    hardware.place(network, channels_last=training.channels_last).train()
    optimizer = Optimizer(network, settings)
    early_stopping = EarlyStopping(settings)
    steps = settings.epochs * settings.batches
    average = WeightAverage(network, steps)
    # This holds the moving average, or with `keep = "best"` the best epoch's weights.
    final_network = average.network

    stateful: list[Any] = [network, optimizer, early_stopping, final_network]
    curve = _restore(checkpoint, stateful)

    def forward(model: nn.Module, arrays: Mapping[str, Any]) -> tuple[Tensor, Tensor]:
        batch = {name: torch.as_tensor(x, device=hardware.device) for name, x in arrays.items()}
        with hardware.autocast():
            outputs = model(*(batch[name] for name in training.inputs))
        return outputs, training.loss(outputs.float(), batch)

    def validate() -> float:
        validated = final_network if settings.keep == "average" else network.eval()
        with torch.no_grad():
            results = [forward(validated, batch) for batch in training.validation]
        network.train()
        outputs, losses = zip(*results, strict=True)
        loss = torch.stack(losses).mean().item()
        score = -loss
        if training.validation_score:
            score = training.validation_score(torch.cat(outputs).float())
        if early_stopping.record(score, loss) and settings.keep == "best":
            final_network.load_state_dict(network.state_dict())
        optimizer.end_epoch(early_stopping.best_epoch)
        return loss

    remaining = range(len(curve) * settings.batches, steps)
    loader = DataLoader(
        training.batches,
        batch_size=None,
        sampler=remaining,
        num_workers=workers,
        worker_init_fn=_use_one_core,
        generator=torch.Generator(),
    )
    batches = zip(
        remaining, progress(loader, "Training", total=steps, done=remaining.start), strict=True
    )
    while len(curve) < settings.epochs and not early_stopping.should_stop:
        losses = []
        for step, batch in islice(batches, settings.batches):
            _, loss = forward(network, batch)
            torch.autograd.backward(loss)
            optimizer.step()
            if settings.keep == "average":
                average.update(step)
            losses.append(loss.detach())
        training_loss = torch.stack(losses).mean().item()
        if not math.isfinite(training_loss):
            raise InputError("Training diverged. Lower training.learning_rate.")
        validation_loss = validate() if training.validation else math.nan
        curve.append([len(curve) + 1, training_loss, validation_loss])
        _save(checkpoint, stateful, curve)

    # With nothing to validate on, no epoch is the best, and the last one stays.
    if settings.keep == "average" or training.validation:
        network.load_state_dict(final_network.state_dict())
    network.cpu().eval()
    return np.array(curve)


def _can_fork() -> bool:
    """Whether batches can be made in forked worker processes.

    A worker that is spawned instead would run the user's script again, and a daemon process is not
    allowed to start workers.
    """
    return get_start_method() == "fork" and not current_process().daemon


def _restore(checkpoint: Path, stateful: list[Any]) -> list[list[float]]:
    """Load a checkpoint, and return its learning curve: empty if it is missing or damaged."""
    entry = load_entry(checkpoint)
    if entry is None:
        return []
    content = io.BytesIO(entry["state"].data)
    states, random_state, gpu_random_state, curve = torch.load(
        content, map_location="cpu", weights_only=True
    )
    for part, state in zip(stateful, states, strict=True):
        part.load_state_dict(state)
    torch.set_rng_state(random_state)
    if gpu_random_state is not None and torch.cuda.is_available():
        torch.cuda.set_rng_state(gpu_random_state)
    return list(curve)


def _save(checkpoint: Path, stateful: list[Any], curve: list[list[float]]) -> None:
    """Write a checkpoint. If the cache cannot be written, training goes on, but cannot resume."""
    content = io.BytesIO()
    states = [part.state_dict() for part in stateful]
    gpu_random_state = torch.cuda.get_rng_state() if torch.cuda.is_available() else None
    torch.save([states, torch.get_rng_state(), gpu_random_state, curve], content)
    store_entry(checkpoint, {"state": np.frombuffer(content.getbuffer(), np.uint8)})


def _use_one_core(worker: int) -> None:
    threadpool_limits(1)
