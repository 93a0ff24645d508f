"""The saved-model format: a folder that describes itself, and holds no code."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import NonNegativeInt, PositiveInt, ValidationError

from stetho.errors import InputError
from stetho.pipeline.calibration import Calibration
from stetho.pipeline.stages import MelPair, Prepare, Settings
from stetho.storage import staged

FORMAT_VERSION = 1
DESCRIPTION = "model.json"
NETWORK = "network.onnx"
WEIGHTS = "weights.safetensors"
TRAINING_AUDIO = "training-audio.txt"
CARD = "README.md"


class Needs(Settings):
    """The input that a model needs."""

    channels: PositiveInt = 1
    flow: bool = False


class Frames(Settings):
    """A recording is cut into frames; each is judged from the frames in its context."""

    kind: Literal["frames"] = "frames"
    frame_samples: PositiveInt
    past_frames: NonNegativeInt
    future_frames: NonNegativeInt
    warm_up_frames: NonNegativeInt


class Estimate(Settings):
    """A figure with its 95% interval over patients."""

    value: float
    low: float
    high: float


class HeldOut(Settings):
    """What a model scored on one part of one dataset."""

    dataset: str
    part: str
    patients: int
    recordings: int
    metrics: dict[str, Estimate]


class DataUse(Settings):
    """One dataset behind a model, with its credit."""

    name: str
    title: str
    citation: str
    terms: str
    published_recordings: int
    available_recordings: int
    training_patients: int
    training_recordings: int


class Description(Settings):
    """The content of `model.json`."""

    format_version: int = FORMAT_VERSION
    name: str
    version: str
    sha256: str
    """Of the network file."""
    labels: tuple[str, ...]
    needs: Needs = Needs()
    prepare: Prepare
    segment: Frames
    features: MelPair
    calibration: Calibration
    recipe: dict[str, Any]
    """A record of how the model was trained. Running it never reads this."""
    profile: str
    libraries: dict[str, str]
    data: tuple[DataUse, ...] = ()
    note: str = ""
    """What a reader of the results must know about the data."""
    results: tuple[HeldOut, ...] = ()


@dataclass(frozen=True)
class Fitted:
    """All that fitting a recipe leaves behind."""

    description: Description
    network: bytes
    weights: bytes
    training_audio: list[str]
    """Digests of the recordings that training or calibration saw."""


def write_model(folder: Path, model: Fitted, card: str) -> None:
    """Create `folder`, whole or not at all."""
    files = {
        DESCRIPTION: f"{model.description.model_dump_json(indent=1)}\n".encode(),
        NETWORK: model.network,
        WEIGHTS: model.weights,
        TRAINING_AUDIO: "".join(f"{digest}\n" for digest in model.training_audio).encode(),
        CARD: card.encode(),
    }
    with staged(folder) as scratch:
        scratch.mkdir()
        for name, content in files.items():
            (scratch / name).write_bytes(content)


def read_description(folder: Path) -> Description:
    path = folder / DESCRIPTION
    try:
        content = json.loads(path.read_bytes())
        if (version := content["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"{folder}: the model has format {version}, and this stetho reads up to "
                f"{FORMAT_VERSION}. Upgrade stetho."
            )
        return Description.model_validate(content)
    except FileNotFoundError as error:
        raise InputError(f"{folder}: this is no model folder: it has no {DESCRIPTION}.") from error
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError, ValidationError) as error:
        raise InputError(f"{path}: the file is damaged. Copy or train the model again.") from error
