"""Matching found events with annotated ones."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from stetho.audio.labels import Span

ONSET_S = 0.2
OVERLAP = 0.3
"""Of the time that either of the two takes."""

Agreement = Callable[[Span, Span], bool]

RULES: dict[str, Agreement] = {
    "onset": lambda a, b: abs(a.start_s - b.start_s) <= ONSET_S,
    "overlap": lambda a, b: a.overlap(b) >= OVERLAP * (a.length + b.length - a.overlap(b)),
}


def matches(truth: Sequence[Span], found: Sequence[Span], agree: Agreement) -> int:
    """The most pairs that agree, with each event in at most one.

    >>> matches([Span(0, 1, "")], [Span(0, 0.5, ""), Span(0.5, 1, "")], RULES["overlap"])
    1
    """
    pairs = np.reshape([agree(a, b) for a in truth for b in found], (len(truth), len(found)))
    return int(pairs[linear_sum_assignment(pairs, maximize=True)].sum())
