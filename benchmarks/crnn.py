"""CRNN training against a plain float32 PyTorch loop, on the same images and for the same steps.

Usage: crnn.py DATASET... [--steps N] [--profile P]. Each side fits two seeds, with all cores.
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import matplotlib
import numpy as np
import torch
from timing import print_table
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, WeightedRandomSampler

from stetho._runtime.jobs import core_count, run_jobs
from stetho.api.data_checks import load_and_survey
from stetho.evaluation.protocols import make_folds
from stetho.recipe.loader import load_recipe
from stetho.training.estimators.neural import Batches, class_loss
from stetho.training.loop import TrainingRound, train_network
from stetho.training.networks.build import build_network
from stetho.training.tasks.registry import task_for_recipe

SEEDS = (0, 1)


class ReferenceCRNN(nn.Module):
    """The paper's CRNN, from PyTorch's own layers alone."""

    def __init__(self, width, dropout, classes):
        super().__init__()
        layers, channels, unit = [], 3, round(32 * width)
        for size in unit, 2 * unit, 4 * unit:
            for inputs in channels, size:
                layers += [nn.Conv2d(inputs, size, 3, padding=1, bias=False)]
                layers += [nn.BatchNorm2d(size), nn.ReLU(inplace=True)]
            layers += [nn.MaxPool2d((2, 1)), nn.Dropout(0.2 * dropout)]
            channels = size
        self.blocks, self.drop = nn.Sequential(*layers), nn.Dropout(0.3 * dropout)
        self.first = nn.GRU(8 * size, size, batch_first=True, bidirectional=True)
        self.second = nn.GRU(2 * size, size // 2, batch_first=True, bidirectional=True)
        self.score = nn.Sequential(nn.Linear(size, size), nn.Tanh(), nn.Linear(size, 1))
        self.head = nn.Sequential(
            nn.Linear(size, size), nn.ReLU(), nn.Dropout(0.4 * dropout), nn.Linear(size, classes)
        )

    def forward(self, images):
        steps = self.blocks(images).flatten(1, 2).transpose(1, 2)
        steps = self.drop(self.second(self.drop(self.first(steps)[0]))[0])
        return self.head((self.score(steps).softmax(1) * steps).sum(1))


def accuracy(network, inputs, labels):
    with torch.no_grad():
        predicted = torch.cat([network.eval()(batch).argmax(1) for batch in inputs.split(64)])
    return float((predicted.numpy() == labels).mean())


def train_reference(recipe, examples, images, seed):
    torch.manual_seed(seed)
    settings, rows = recipe.training, examples.train
    network = ReferenceCRNN(recipe.model.width, recipe.model.dropout, examples.classes)
    data = TensorDataset(images[rows.copy()], torch.tensor(examples.labels[rows]))
    weights = examples.weights(rows, classes=True, patients=False)
    sampler = WeightedRandomSampler(weights, settings.batches * settings.batch_size)
    began = time.perf_counter()
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=settings.weight_decay)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, settings.learning_rate, settings.batches, pct_start=0.1, cycle_momentum=False
    )
    for inputs, labels in DataLoader(data, settings.batch_size, sampler=sampler):
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(inputs), labels).backward()
        optimiser.step()
        schedule.step()
    seconds, rows = time.perf_counter() - began, examples.validation
    return seconds, accuracy(network, images[rows.copy()], examples.labels[rows])


def train_with_stetho(recipe, examples, threads, seed):
    torch.manual_seed(seed)
    network = build_network(recipe.model, examples.features.shape[1:], examples.classes)
    batches, loss = Batches(recipe, examples, seed), partial(class_loss, focal=0)
    training = TrainingRound(recipe.training, batches, [], ["features"], loss)
    torch.optim.AdamW(network.parameters())  # Its first use imports for seconds, on both sides.
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        train_network(network, training, Path(folder, "state"), threads)
    seconds, rows = time.perf_counter() - began, examples.validation
    features = torch.from_numpy(examples.features[rows])
    return seconds, accuracy(network, features, examples.labels[rows])


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data", nargs="+")
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--profile", default="standard")
    arguments = parser.parse_args()
    training = {"epochs": 1, "batches": arguments.steps, "keep": "average", "schedule": "cosine"}
    training |= {"optimizer": "adamw", "learning_rate": 0.002, "weight_decay": 0.001}
    training |= {"batch_size": 16, "patience": 0}
    changes = {"training": training, "model.dropout": 0, "balance.classes": "oversample"}
    changes |= {"augment": {}, "task.most_per_patient": 16, "protocol.validation": 0.3}
    recipe = load_recipe("nmf-crnn", profile=arguments.profile, overrides=changes)
    task = task_for_recipe(recipe, load_and_survey(arguments.data, None), None)
    fold = make_folds(task.samples, "paper", recipe.protocol)[0]
    examples = task.examples(fold)
    coloured = matplotlib.colormaps["jet"](examples.features[:, 0, 0])[..., :3]
    images = torch.from_numpy(coloured).float().permute(0, 3, 2, 1).contiguous()

    torch.set_num_threads(core_count(None))
    torch.optim.AdamW([torch.zeros(1)])
    rows = {"plain loop": [train_reference(recipe, examples, images, seed) for seed in SEEDS]}
    rows["stetho, one fit at a time"] = [
        train_with_stetho(recipe, examples, core_count(None), s) for s in SEEDS
    ]
    work = partial(train_with_stetho, recipe, examples, max(1, core_count(None) // len(SEEDS)))
    rows["stetho, side by side"] = list(run_jobs(work, SEEDS, processes=True))
    samples = len(SEEDS) * arguments.steps * recipe.training.batch_size
    table = []
    for name, fits in rows.items():
        seconds, scores = np.transpose(fits)
        total = seconds.max() if "side" in name else seconds.sum()
        table.append([name, f"{samples / total:.0f}", ", ".join(f"{x:.2f}" for x in scores)])
    print_table(["loop", "samples a second", "validation accuracy, two seeds"], table)


if __name__ == "__main__":
    import crnn  # Under this name, worker processes can import it too.

    crnn.main()
