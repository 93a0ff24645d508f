"""The fitted flow from samples to scores. Whatever is scored or shipped runs through here."""

import os
from functools import lru_cache
from typing import Generic, TypeVar

import numpy as np
import onnxruntime

from stetho.arrays import Floats
from stetho.pipeline.saved import (
    ClassifierDescription,
    Description,
    DetectorDescription,
    model_folder,
    read_model,
)

Kind = TypeVar("Kind", bound=Description)


class Predictor(Generic[Kind]):
    """A model, ready to run. Threads may share one."""

    def __init__(self, description: Kind, network: bytes) -> None:
        self.description = description
        self.network = network
        self._session = _session(network)

    def _run(self, inputs: dict[str, Floats]) -> Floats:
        return np.asarray(self._session.run(None, inputs)[0])


class FramePredictor(Predictor[DetectorDescription]):
    @property
    def frame_s(self) -> float:
        return self.description.segment.frame_samples / self.description.prepare.sample_rate

    def frames(self, samples: Floats) -> Floats:
        """Score one channel at the model's sample rate: (samples,) -> (labels, frames)."""
        model = self.description
        spare = -len(samples) % model.segment.frame_samples
        whole = np.pad(model.prepare(samples), (0, spare), "reflect")
        features = model.features(whole, model.prepare.sample_rate)
        return np.asarray(self._run({name: x[None] for name, x in features.items()})[0])


class WindowPredictor(Predictor[ClassifierDescription]):
    def classify(self, features: Floats) -> Floats:
        """(windows, features) -> probabilities (windows, labels)"""
        return self._run({"features": features.astype(np.float32, copy=False)})


def load_predictor(model: str | os.PathLike[str]) -> FramePredictor | WindowPredictor:
    """Load a bundled model by name, or any model from its folder."""
    if model == "detector":
        return bundled_detector()
    description, network = read_model(model_folder(model))
    if isinstance(description, DetectorDescription):
        return FramePredictor(description, network)
    return WindowPredictor(description, network)


@lru_cache(maxsize=1)
def bundled_detector() -> FramePredictor:
    predictor = load_predictor(model_folder("detector"))
    assert isinstance(predictor, FramePredictor)
    return predictor


@lru_cache(maxsize=2)
def _session(network: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # The networks are small: cores gain more from a recording each than from sharing one.
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False
    return onnxruntime.InferenceSession(network, options, ["CPUExecutionProvider"])
