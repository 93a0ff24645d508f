"""torchvision's image networks, for any number of channels and at any width."""

from typing import Any

from torch import nn
from torchvision.models import DenseNet, ResNet, resnet, vgg

from stetho.training.networks.layers import scaled


def standard_backbone(name: str, channels: int, width: float) -> tuple[nn.Sequential, int]:
    """The layers before the global pooling, and the channels that they give."""
    if name == "vgg11":
        plan = [n if n == "M" else scaled(int(n), width) for n in vgg.cfgs["A"]]
        layers, size, first = vgg.make_layers(plan, batch_norm=True), scaled(512, width), "0"
    elif name == "densenet121":
        whole = DenseNet(scaled(32, width), num_init_features=scaled(64, width))
        layers, size, first = whole.features, whole.classifier.in_features, "conv0"
        layers.add_module("relu5", nn.ReLU())
    else:
        layers, size = _resnet(name, width)
        first = "conv1"
    old: Any = layers.get_submodule(first)
    new = nn.Conv2d(
        channels, old.out_channels, old.kernel_size, old.stride, old.padding, bias=False
    )
    layers.add_module(first, new)
    return layers, size


def _resnet(name: str, width: float) -> tuple[nn.Sequential, int]:
    class Scaled(ResNet):  # type: ignore[misc]
        def _make_layer(self, block: Any, planes: int, *more: Any, **options: Any) -> Any:
            return super()._make_layer(block, scaled(planes, width), *more, **options)

    if name == "resnet18":
        whole = Scaled(resnet.BasicBlock, [2, 2, 2, 2])
    else:
        inner = 128 if name == "wide-resnet50" else 64
        whole = Scaled(resnet.Bottleneck, [3, 4, 6, 3], width_per_group=inner)
    layers = nn.Sequential()
    for key, layer in list(whole.named_children())[:-2]:
        layers.add_module(key, layer)
    return layers, whole.inplanes
