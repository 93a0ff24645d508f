"""Sounds that are no lung sounds. Each function returns `length` samples of unit power."""

import numpy as np
from numpy.random import Generator

from stetho.arrays import Floats
from stetho.datasets.simulator.sounds import log_uniform, lowpass_noise, unit_power, wander


def noise(rng: Generator, length: int, rate: int) -> Floats:
    """Steady noise: white half of the time, otherwise anything from pink to brown."""
    if rng.random() < 0.5:
        return rng.normal(size=length)
    corner_hz, order = log_uniform(rng, 10, 1000), rng.uniform(0.4, 1.3)
    return lowpass_noise(rng, length, rate, corner_hz=corner_hz, order=order)


def tone(rng: Generator, length: int, rate: int) -> Floats:
    """A steady tone, a hum with overtones, or a slow sweep."""
    pitch_hz = log_uniform(rng, 45, 0.49 * rate)
    sweep = rng.uniform(-1.5, 1.5) if rng.random() < 0.15 else 0
    phase = 2 * np.pi * np.cumsum(pitch_hz * np.exp(np.linspace(0, sweep, length))) / rate
    sound = np.sin(phase)
    if rng.random() < 0.3:
        for multiple in range(2, min(8, int(rate / 2 / pitch_hz))):
            sound += rng.random() / multiple * np.sin(multiple * phase)
    return unit_power(sound)


def speech(rng: Generator, length: int, rate: int) -> Floats:
    """Babble from a source and filter model: voiced syllables, hisses and short pauses."""
    sound = np.zeros(length + rate)
    pitch_hz, syllable_s = log_uniform(rng, 75, 290), rng.uniform(0.09, 0.24)
    tilt, liveliness = rng.uniform(0.3, 1.4), rng.uniform(0.02, 0.16)
    start = 0
    piece: Floats
    while start < length:
        count = int(rate * min(0.6, syllable_s * rng.lognormal(0, 0.4)))
        if rng.random() < 0.2:
            count //= 2
            piece = log_uniform(rng, 0.01, 0.3) * rng.normal(size=count)
        else:
            contour = pitch_hz * np.exp(liveliness * wander(rng, count, 3))
            piece = rng.lognormal(0, 0.4) * _vowel(rng, contour, rate, tilt)
        sound[start : start + count] += piece * np.hanning(count) ** rng.uniform(0.1, 0.7)
        gap_s = rng.choice([-0.015, 0.04, 0.1, 0.35], p=[0.55, 0.25, 0.14, 0.06])
        start += max(1, count + int(rate * gap_s))
    if rng.random() < 0.4:
        room = rng.normal(size=rate // 4) * np.exp(-np.arange(rate // 4) / rate / 0.04)
        room[0] = log_uniform(rng, 5, 40)
        sound = np.fft.irfft(np.fft.rfft(sound) * np.fft.rfft(room, len(sound)))
    return unit_power(sound[:length])


def _vowel(rng: Generator, pitch_hz: Floats, rate: int, tilt: float) -> Floats:
    """The harmonics of a voice, shaped by two gliding formants."""
    multiples = np.arange(1, rate / 2 / pitch_hz.max(), dtype=np.float32)[:, None]
    hz = multiples * pitch_hz.astype(np.float32)
    gain = multiples**-tilt
    for low, high in (260, 850), (850, 2300):
        formant = np.linspace(rng.uniform(low, high), rng.uniform(low, high), len(pitch_hz))
        formant = formant.astype(np.float32)
        ratio = np.square(hz / formant)
        gain = gain / np.sqrt(np.square(1 - ratio) + ratio * (rng.uniform(60, 160) / formant) ** 2)
    phase = (2 * np.pi * np.cumsum(pitch_hz) / rate).astype(np.float32)
    voiced = unit_power((gain * np.sin(multiples * phase)).sum(axis=0))
    return voiced + log_uniform(rng, 0.002, 0.08) * rng.normal(size=len(voiced))


INTERFERENCE = {"noise": noise, "tone": tone, "speech": speech}
