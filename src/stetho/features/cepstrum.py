"""Log-mel spectrograms and their cepstral coefficients."""

import numpy as np

from stetho.arrays import Floats
from stetho.features.mel import mel_power


def log_mel(
    samples: Floats, sample_rate: int, *, window: int = 512, hop: int = 256, bands: int = 40
) -> Floats:
    """Decibels in mel bands up to half the sample rate: (..., samples) -> (..., frames, bands)."""
    power = mel_power(
        samples, sample_rate, window=window, hop=hop, bands=bands, low_hz=0, high_hz=sample_rate / 2
    )
    return 10 * np.log10(np.maximum(power, 1e-10))


def mfcc(decibels: Floats, *, coefficients: int = 20) -> Floats:
    """The orthonormal DCT-II of a log-mel spectrogram: (..., bands) -> (..., coefficients).

    >>> mfcc(log_mel(np.ones(8000), 8000)).shape
    (31, 20)
    """
    bands = decibels.shape[-1]
    basis = np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, np.arange(coefficients)))
    cepstrum: Floats = decibels @ (basis / np.linalg.norm(basis, axis=0)).astype(decibels.dtype)
    return cepstrum
