"""Find crackles, wheezes and breaths in stethoscope recordings.

Research software, not a medical device.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stetho import features
    from stetho.analysis.batch import Failure
    from stetho.api import Result, analyze, analyze_many, train
    from stetho.audio.decode import read_audio
    from stetho.audio.recording import Recording
    from stetho.datasets.dataset import Dataset
    from stetho.datasets.load import load_dataset
    from stetho.datasets.simulator.breathing import simulate
    from stetho.errors import InputError, StethoError, UsageError

__version__ = "0.1.0"
__all__ = [
    "Dataset",
    "Failure",
    "InputError",
    "Recording",
    "Result",
    "StethoError",
    "UsageError",
    "analyze",
    "analyze_many",
    "features",
    "load_dataset",
    "read_audio",
    "simulate",
    "train",
]

# Imported on first use, so that each command pays only for the libraries that it needs.
_HOMES = {
    "Dataset": "datasets.dataset",
    "Failure": "analysis.batch",
    "Recording": "audio.recording",
    "load_dataset": "datasets.load",
    "read_audio": "audio.decode",
    "simulate": "datasets.simulator.breathing",
    **dict.fromkeys(["InputError", "StethoError", "UsageError"], "errors"),
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'stetho' has no attribute {name!r}")
    if name == "features":
        return import_module("stetho.features")
    return getattr(import_module(f"stetho.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
