"""The short-time Fourier transform."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stetho.arrays import Floats


def hann(length: int) -> Floats:
    """The periodic Hann window."""
    return np.hanning(length + 1)[:-1].astype(np.float32)


def power_spectrogram(samples: Floats, *, window: int, hop: int) -> Floats:
    """Power in each whole Hann window: (..., samples) -> (..., frames, window // 2 + 1)."""
    frames = sliding_window_view(samples, window, axis=-1)[..., ::hop, :]
    # With no normalisation, NumPy would take a slower path in float64.
    spectrum = np.fft.rfft(frames * (hann(window) * window), norm="forward")
    power: Floats = np.square(spectrum.real) + np.square(spectrum.imag)
    return power
