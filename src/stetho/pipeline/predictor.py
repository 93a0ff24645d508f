"""The fitted flow from samples to scores. Whatever is scored or shipped runs through here."""

import hashlib
import os
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime

from stetho.arrays import Floats
from stetho.errors import InputError
from stetho.pipeline import saved

_BUNDLED = Path(__file__).with_name("models")


class Predictor:
    """A saved model, ready to run. Threads may share one."""

    def __init__(self, description: saved.Description, network: bytes) -> None:
        self.description = description
        self._network = network
        options = onnxruntime.SessionOptions()
        # The network is small: cores gain more from a recording each than from sharing one.
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False
        self._session = onnxruntime.InferenceSession(network, options, ["CPUExecutionProvider"])

    def __reduce__(self) -> tuple[object, ...]:
        return Predictor, (self.description, self._network)

    @property
    def frame_s(self) -> float:
        return self.description.segment.frame_samples / self.description.prepare.sample_rate

    def frames(self, samples: Floats) -> Floats:
        """Score one channel at the model's sample rate: (samples,) -> (labels, frames)."""
        model = self.description
        whole = np.pad(
            model.prepare(samples), (0, -len(samples) % model.segment.frame_samples), "reflect"
        )
        features = model.features(whole, model.prepare.sample_rate)
        (scores,) = self._session.run(None, {name: x[None] for name, x in features.items()})
        return np.asarray(scores[0])


def load_predictor(model: str | os.PathLike[str] = "detector") -> Predictor:
    """Load a bundled model by name, or any model from its folder."""
    if isinstance(model, str) and model in os.listdir(_BUNDLED):  # noqa: PTH208
        return _load_bundled(model)
    return _load(Path(model))


@cache
def _load_bundled(name: str) -> Predictor:
    return _load(_BUNDLED / name)


def _load(folder: Path) -> Predictor:
    description = saved.read_description(folder)
    path = folder / saved.NETWORK
    network = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(network).hexdigest() != description.sha256:
        raise InputError(f"{path}: the file is missing or damaged. Copy or train the model again.")
    return Predictor(description, network)
