"""The networks that a classifier's recipe may name."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from stetho.settings import Settings, Share


class Network(Settings):
    start: str = ""
    """A saved model whose encoder training starts from."""
    frozen: tuple[str, ...] = ()
    """The blocks of that encoder that stay as they are."""


class ImageNetwork(Network):
    """The CRNN and its baselines."""

    kind: Literal["image"]
    network: Literal["crnn", "cnn", "resnet18", "yolo", "rdlinet"] = "crnn"
    width: PositiveFloat = 1.0
    """The share of the paper's channels. RDLINet has one size."""
    dropout: Share = 1.0
    """The share of the paper's dropout rates, which are too high for a narrow network."""
    colours: bool = True
    """Whether values from 0 to 1 are painted with the jet colour map, as three channels."""


class Ecapa(Network):
    kind: Literal["ecapa"]
    channels: PositiveInt = 1024
    scale: Annotated[int, Field(ge=2)] = 8
    """The branches of a Res2 block."""
    embedding: PositiveInt = 192
    blocks: Literal["res2", "plain"] = "res2"
    squeeze: bool = True
    aggregation: bool = True
    pooling: Literal["attentive", "mean"] = "attentive"
    gate: bool = False
    dropout: Share = 0.2

    @model_validator(mode="after")
    def _branches_are_equal(self) -> Self:
        if self.channels % self.scale:
            raise ValueError("channels must be a multiple of scale")
        return self


class Fusion(Network):
    """A backbone for each part of a breath, and a way to join their features."""

    kind: Literal["fusion"]
    backbone: Literal[
        "shallow", "resnet18", "resnet50", "wide-resnet50", "vgg11", "densenet121", "tcn"
    ] = "shallow"
    fusion: Literal["joined", "concatenate", "gru", "gru-attention"] = "concatenate"
    shared: bool = False
    """Whether all parts go through one backbone."""
    width: PositiveFloat = 1.0


class Imported(Network):
    """A user's own: `path` is `module:Class`, called as `Class(shape, classes, **options)`."""

    kind: Literal["import"]
    path: Annotated[str, Field(pattern=r"^[\w.]+:\w+$")]
    options: dict[str, Any] = Field(default_factory=dict)


AnyNetwork = ImageNetwork | Ecapa | Fusion | Imported
