"""A few numbers that tell stethoscopes, and small chests from large ones, apart."""

import numpy as np

from stetho.analysis.channels import Mix
from stetho.arrays import Floats
from stetho.audio.recording import Audio
from stetho.features.mel import mel_power
from stetho.signal.blocks import Reader, resampled

_RATE, _HOP = 4000, 200
_LONGEST_S = 60
_RHYTHMS_HZ = (0.1, 0.35, 0.7, 1.4, 3.0)


def signature(audio: Audio, mix: Mix, duration_s: float, rate_bpm: float | None) -> Floats:
    """The first minute's usual spectrum, how far it swings and how fast; last, the rate or NaN."""
    sound = Reader(resampled(map(mix, audio.blocks()), audio.sample_rate, _RATE))
    samples = sound.read(0, round(np.clip(duration_s, 1, _LONGEST_S) * _RATE))
    power = mel_power(samples, _RATE, window=256, hop=_HOP, bands=16, low_hz=30, high_hz=1900)
    decibels = 10 * np.log10(power / (power.mean() + 1e-30) + 1e-7)
    low, usual, high = np.quantile(decibels, [0.15, 0.5, 0.85], axis=0)
    breathing = decibels[:, 1:7].mean(axis=1)
    swings = np.square(np.abs(np.fft.rfft(breathing - breathing.mean(), 2048)))
    borders = np.searchsorted(np.fft.rfftfreq(2048, _HOP / _RATE), _RHYTHMS_HZ)
    rhythms = np.add.reduceat(swings, borders) + 1e-9
    ranges = (high - low).reshape(4, -1).mean(axis=1)
    shares = 10 * np.log10(rhythms / rhythms.sum())
    return np.concatenate([usual - usual.mean(), ranges, shares, [rate_bpm or np.nan]])
