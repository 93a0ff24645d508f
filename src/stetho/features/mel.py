"""Power in mel bands."""

from functools import cache

import numpy as np

from stetho.arrays import Floats
from stetho.signal.stft import power_spectrogram


def mel_edges(low_hz: float, high_hz: float, count: int) -> Floats:
    """Frequencies that are evenly spaced on the HTK mel scale."""
    return np.geomspace(700 + low_hz, 700 + high_hz, count) - 700


@cache
def mel_filters(
    sample_rate: int, *, window: int, bands: int, low_hz: float, high_hz: float
) -> Floats:
    """Triangles of height 1, between `mel_edges`: (window // 2 + 1, bands)."""
    edges = mel_edges(low_hz, high_hz, bands + 2)
    hz = np.fft.rfftfreq(window, 1 / sample_rate)
    triangles = [np.interp(hz, edges[band : band + 3], [0, 1, 0]) for band in range(bands)]
    filters = np.stack(triangles, axis=1).astype(np.float32)
    filters.flags.writeable = False
    return filters


def mel_power(
    samples: Floats,
    sample_rate: int,
    *,
    window: int,
    hop: int,
    bands: int,
    low_hz: float,
    high_hz: float,
) -> Floats:
    """Power by frame and band: (..., samples) -> (..., samples // hop, bands).

    `window` and `hop` count samples. Frame i is centred on the i-th hop, so spectrograms of
    different resolutions line up.

    >>> mel_power(np.ones(4000), 4000, window=256, hop=80, bands=40, low_hz=100, high_hz=1800).shape
    (50, 40)
    """
    overlap = window - hop
    padding = [(0, 0)] * (samples.ndim - 1) + [(overlap // 2, overlap - overlap // 2)]
    power = power_spectrogram(np.pad(samples, padding, mode="reflect"), window=window, hop=hop)
    return power @ mel_filters(
        sample_rate, window=window, bands=bands, low_hz=low_hz, high_hz=high_hz
    )
