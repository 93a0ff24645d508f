"""Filters that need no SciPy, which is slow to import."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stetho.arrays import Floats

_OUTPUTS_PER_ROW = 128


def highpass(samples: Floats, sample_rate: int, *, cutoff_hz: float) -> Floats:
    """Remove what lies under `cutoff_hz`, without delay; `samples` has shape (samples,).

    The response is -6 dB at the cutoff, under -60 dB below 0.6 times the cutoff, and flat
    above 1.4 times it.
    """
    matrix = _highpass_matrix(cutoff_hz / sample_rate)
    reach = (len(matrix) - _OUTPUTS_PER_ROW) // 2
    spare = -len(samples) % _OUTPUTS_PER_ROW
    # Odd reflection continues an offset or a rumble past the ends, where zeros would click.
    padded = np.pad(samples, (reach, reach + spare), mode="reflect", reflect_type="odd")
    rows = np.ascontiguousarray(sliding_window_view(padded, len(matrix))[::_OUTPUTS_PER_ROW])
    filtered: Floats = (rows @ matrix).ravel()
    return filtered[: len(samples)]


def moving_average(values: Floats, width: int) -> Floats:
    """Average `width` neighbours around each value of a 1-D array, repeating the ends."""
    padded = np.pad(values, (width // 2, (width - 1) // 2), mode="edge")
    return np.convolve(padded, np.full(width, 1 / width), mode="valid")


@cache
def _highpass_matrix(cutoff: float) -> Floats:
    """A Kaiser-windowed filter as a banded matrix: BLAS is several times faster than `convolve`."""
    reach = round(2.5 / cutoff)
    lowpass = np.sinc(2 * cutoff * np.arange(-reach, reach + 1)) * np.kaiser(2 * reach + 1, 6)
    taps = -lowpass / lowpass.sum()
    taps[reach] += 1
    shifts = sliding_window_view(np.pad(taps, _OUTPUTS_PER_ROW - 1), _OUTPUTS_PER_ROW)
    return np.ascontiguousarray(shifts[:, ::-1], dtype=np.float32)
