import pytest
import torch
from torch import nn

from stetho.recipe.base_schema import TrainingSettings
from stetho.training.optimization import Optimizer

MUON = TrainingSettings(optimizer="muon", schedule="constant", learning_rate=0.1)


def update_of(layer, inputs):
    """What one step of Muon adds to the layer's weights."""
    before, optimizer = layer.weight.detach().clone(), Optimizer(layer, MUON)
    layer(inputs).square().mean().backward()
    optimizer.step()
    return layer.weight.detach() - before


@pytest.mark.parametrize("dimensions", [1, 2, 3])
def test_muon_updates_a_kernel_about_equally_in_every_direction(dimensions):
    torch.manual_seed(0)
    layer = getattr(nn, f"Conv{dimensions}d")(16, 16, 2, bias=False)
    # The channels differ in scale, so the gradient is far from orthogonal.
    scales = torch.logspace(0, 1, 16).view(16, *[1] * dimensions)
    update = update_of(layer, scales * torch.randn(32, 16, *[6] * dimensions))
    assert torch.linalg.cond(update.flatten(1)) < 2


def test_muon_takes_the_same_step_in_either_memory_layout():
    updates = []
    for layout in torch.contiguous_format, torch.channels_last:
        torch.manual_seed(0)
        layer = nn.Conv2d(4, 16, 3).to(memory_format=layout)
        updates.append(update_of(layer, torch.randn(8, 4, 6, 6)))
    torch.testing.assert_close(*updates, atol=0.01, rtol=0)
    assert updates[0].abs().mean() > 0.01


def test_muon_leaves_a_frozen_layer_as_it_is():
    network = nn.Sequential(nn.Linear(16, 16).requires_grad_(False), nn.Linear(16, 16))
    before, optimizer = [layer.weight.clone() for layer in network], Optimizer(network, MUON)
    network(torch.randn(8, 16)).sum().backward()
    optimizer.step()
    assert [torch.equal(x.weight, y) for x, y in zip(network, before, strict=True)] == [True, False]
