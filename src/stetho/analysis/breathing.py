"""Breaths and respiratory rate, from the frame score that is high as each breath begins."""

from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stetho.analysis.track import Track
from stetho.arrays import Floats, Mask
from stetho.audio.labels import Span

_PERIODS_S = (0.65, 10.0)
"""From 92 down to 6 breaths a minute."""
_STEADY_S = 30.0
"""The longest stretch over which the rhythm is taken to be constant."""
_LEAST_RISE = 0.2
_LEAST_COVER = 0.4
"""The share of the clear time that regular breaths must fill for a rate to be given."""


def find_breaths(track: Track, clear: Mask) -> tuple[list[Span], float | None]:
    """The breaths, each from its start to the next one's, and their median rate a minute."""
    score = track.scores["breath"]
    pieces = np.array_split(np.arange(len(score)), np.ceil(track.duration_s / _STEADY_S))
    onsets: list[tuple[int, int]] = []
    for piece in pieces:
        if period := _period(score[piece], clear[piece], track.frame_s):
            near = slice(max(0, piece[0] - period), piece[-1] + period)
            found = near.start + _onsets(score[near], clear[near], period)
            # Two stretches can each claim a breath at their border.
            first = max(piece[0], onsets[-1][0] + period // 2) if onsets else 0
            onsets += ((int(frame), period) for frame in found if first <= frame <= piece[-1])

    breaths, lengths = [], []
    for (start, period), (following, _) in pairwise([*onsets, (np.inf, 0)]):
        regular = following - start < 1.5 * period
        stop = int(following) if regular else start + period
        if not clear[start:stop].all():
            stop, regular = start + int(clear[start:stop].argmin()), False
        breaths.append(Span(*track.seconds(slice(start, stop)), "breath"))
        lengths += [stop - start] if regular else []
    if len(lengths) < 2 or sum(lengths) < _LEAST_COVER * clear.sum():
        return breaths, None
    # The mean of the middle half: as robust as the median, and finer than a whole frame.
    middle = sorted(lengths)[len(lengths) // 4 : len(lengths) - len(lengths) // 4]
    return breaths, 60 / (float(np.mean(middle)) * track.frame_s)


def _period(score: Floats, clear: Mask, frame_s: float) -> int | None:
    """The lag, in frames, at which the score best repeats itself."""
    if not clear.any():
        return None
    centred = (score - score[clear].mean()) * clear
    repeats = np.correlate(centred, centred, "full")[len(score) - 1 :]
    shortest, longest = (round(seconds / frame_s) for seconds in _PERIODS_S)
    lags = np.arange(shortest, min(longest, len(score) - 1))
    peaks = lags[(repeats[lags] > repeats[lags - 1]) & (repeats[lags] >= repeats[lags + 1])]
    peaks = peaks[repeats[peaks] > 0]
    if not len(peaks):
        return None
    # A rhythm also repeats at twice its period, so take the first peak that is nearly the best.
    return int(peaks[repeats[peaks] >= 0.75 * repeats[peaks].max()][0])


def _onsets(score: Floats, clear: Mask, period: int) -> np.ndarray:
    """The frames at which the score rises most, at least about half a period apart."""
    width, apart = max(2, period // 4), round(0.55 * period)
    means = sliding_window_view(np.pad(score, width, mode="edge"), width).mean(axis=1)
    rise = (means[width:-1] - means[: -width - 1]) * clear
    steepest = sliding_window_view(np.pad(rise, apart), 2 * apart + 1).argmax(axis=1) == apart
    return np.flatnonzero(steepest & (rise > _LEAST_RISE))
