"""The detector's task: what it says of each frame, and how frames add up to a stretch."""

from typing import Any, TypeVar

FINDINGS = ("crackle", "wheeze")
INTERFERENCES = ("noise", "tone", "speech")
OUTPUTS = (*FINDINGS, "breath", "poor", *INTERFERENCES)

BREATH_SHARE = 0.4
"""`breath` is true for this first share of each cycle, roughly its inspiration."""

Array = TypeVar("Array", bound=Any)


def pool(probabilities: Array, inside: Any = 1) -> Array:
    """The chance of a finding anywhere along the last axis, for NumPy and PyTorch alike.

    Each frame weighs as much as its own probability, so quiet frames do not dilute a short event.
    """
    weights = probabilities * inside
    pooled: Array = (weights * probabilities).sum(-1) / (weights.sum(-1) + 1e-9)
    return pooled
