"""Changes to a training crop that another patient, room or stethoscope could have made."""

from dataclasses import dataclass

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator

from stetho.arrays import Floats
from stetho.datasets.simulator import sounds
from stetho.datasets.simulator.breathing import simulate
from stetho.datasets.simulator.interference import INTERFERENCE
from stetho.datasets.simulator.sounds import log_uniform
from stetho.pipeline.frames import FINDINGS, OUTPUTS
from stetho.signal.filters import highpass_taps, moving_average
from stetho.signal.stft import hann, power_spectrogram
from stetho.training.detector.targets import Mark, breath_marks, interference_marks


@dataclass(frozen=True, eq=False)
class Clip:
    """One channel of sound with its labels."""

    samples: Floats
    rate: int
    marks: list[Mark]

    def changed(self, samples: Floats, marks: list[Mark] | None = None) -> "Clip":
        return Clip(samples.astype(np.float32, copy=False), self.rate, self.marks + (marks or []))

    @property
    def loudness(self) -> float:
        """The typical amplitude above the heart's band; a few knocks do not move it."""
        taps = highpass_taps(125 / self.rate).astype(np.float32)
        return 1.5 * float(
            np.median(np.abs(sliding_window_view(self.samples, len(taps))[::61] @ taps))
        )


def crop(rng: Generator, clip: Clip, length: int, speed: float) -> Clip:
    """Cut `length` samples at random, played at `speed`; a short clip ends in silence."""
    needed = round(length * speed)
    start = int(rng.integers(max(1, len(clip.samples) - needed)))
    samples = clip.samples[start : start + needed]
    if speed != 1:
        samples = soxr.resample(samples, clip.rate * speed, clip.rate, "MQ")[:length]
    start_s, end_s = start / clip.rate, (start + needed) / clip.rate
    inside = (mark for mark in clip.marks if mark.end_s > start_s and mark.start_s < end_s)
    marks = [mark.moved(start_s, speed) for mark in inside]
    marks += (Mark(output, np.nan, len(samples) / clip.rate) for output in OUTPUTS)
    return Clip(np.pad(samples, (0, length - len(samples))), clip.rate, marks)


def simulated(rng: Generator, length: int, rate: int) -> Clip:
    simulation = simulate(
        duration_s=length / rate,
        sample_rate=rate,
        rate_bpm=log_uniform(rng, 8, 65),
        crackles=0.7 * (rng.random() < 0.3),
        wheezes=0.7 * (rng.random() < 0.3),
        heart_db=rng.uniform(-20, 6),
        noise_db=rng.uniform(-55, -20),
        seed=rng,
    )
    marks = [Mark(output, 0) for output in OUTPUTS]
    marks += (
        Mark(event.label, 1, event.start_s, event.end_s, bag=True, weight=3)
        for event in simulation.events
    )
    for breath in simulation.breaths:
        marks += breath_marks(breath.start_s, breath.end_s)
    return Clip(simulation.recording.samples[0], rate, marks)


def paste(rng: Generator, clip: Clip) -> Clip:
    """Add synthetic crackles or wheezes to most breaths, coloured like the recording itself."""
    length, rate = len(clip.samples), clip.rate
    finding = FINDINGS[rng.integers(len(FINDINGS))]
    sound, gain = {
        "crackle": (sounds.crackles, log_uniform(rng, 7, 20)),
        "wheeze": (sounds.wheeze, log_uniform(rng, 0.6, 4)),
    }[finding]
    added, marks = np.zeros(length, np.float32), []
    in_expiration = rng.random() < (0.7 if finding == "wheeze" else 0.2)
    for mark in clip.marks:
        if mark.output == "breath" and mark.value == (not in_expiration) and rng.random() < 0.8:
            phase_s = mark.end_s - mark.start_s
            start_s = mark.start_s + rng.uniform(0, 0.35) * phase_s
            end_s = start_s + max(0.2, rng.uniform(0.3, 0.65) * phase_s)
            start, stop = round(start_s * rate), round(end_s * rate)
            if start >= 0 and stop <= length:
                added[start:stop] += gain * sound(rng, stop - start, rate)
                marks.append(Mark(finding, 1, start_s, end_s))
    # White noise of unit power puts 3/8 of a Hann window's length into each bin.
    power = np.quantile(power_spectrogram(clip.samples, window=128, hop=256), 0.7, axis=0) / 48
    colour = np.interp(np.fft.rfftfreq(length), np.fft.rfftfreq(128), moving_average(power, 3))
    return clip.changed(clip.samples + _filtered(added, np.sqrt(colour)), marks)


def add_background(rng: Generator, clip: Clip, other: Clip) -> Clip:
    """Mix in a quieter recording that has no findings, for its room and its handling noise."""
    gain = log_uniform(rng, 0.1, 0.6) * clip.loudness / (other.loudness or np.inf)
    return clip.changed(clip.samples + gain * other.samples)


def add_heart(rng: Generator, clip: Clip) -> Clip:
    heart = sounds.heart(rng, len(clip.samples), clip.rate)
    return clip.changed(clip.samples + log_uniform(rng, 0.5, 20) * clip.loudness * heart)


def add_knocks(rng: Generator, clip: Clip) -> Clip:
    knocks = sounds.knocks(rng, len(clip.samples), clip.rate)
    return clip.changed(clip.samples + 18 * clip.loudness * knocks)


def degrade(rng: Generator, clip: Clip) -> Clip:
    """Store the clip badly: in about 8 bits, or as a lossy codec would, without its faint bins."""
    samples = clip.samples
    if rng.random() < 0.6:
        step = float(np.abs(samples).max()) * 2 ** -rng.uniform(7, 9.5) or 1
        return clip.changed(np.round(samples / step) * step)
    window = np.sqrt(hann(256))
    halves = np.pad(samples, (128, 128 + -len(samples) % 128)).reshape(-1, 128)
    spectra = np.fft.rfft(np.hstack([halves[:-1], halves[1:]]) * window)
    sizes = np.abs(spectra)
    spectra *= sizes > log_uniform(rng, 0.002, 0.03) * sizes.max(axis=1, keepdims=True)
    frames = np.fft.irfft(spectra) * window
    return clip.changed((frames[:-1, 128:] + frames[1:, :128]).ravel()[: len(samples)])


def change_device(rng: Generator, clip: Clip) -> Clip:
    """Apply a random frequency response, band limits and noise floor."""
    length = len(clip.samples)
    hz = np.linspace(1, clip.rate / 2, 256)
    decibels = 4 * sounds.wander(rng, len(hz), rng.integers(4, 20).item())
    decibels += rng.uniform(-6, 6) * np.log2(np.maximum(hz, 100) / 300)
    if rng.random() < 0.4:
        decibels -= 10 * np.log10(1 + (rng.uniform(60, 250) / hz) ** rng.uniform(4, 10))
    if rng.random() < 0.4:
        decibels -= 10 * np.log10(1 + (hz / rng.uniform(550, 1600)) ** rng.uniform(6, 30))
    response = np.interp(np.fft.rfftfreq(length, 1 / clip.rate), hz, 10 ** (decibels / 20))
    clip = clip.changed(_filtered(clip.samples, response))
    hiss = log_uniform(rng, 0.001, 0.25) * clip.loudness * rng.standard_normal(length, np.float32)
    return clip.changed(clip.samples + hiss)


def interfere(rng: Generator, clip: Clip) -> Clip:
    """Replace or drown a stretch of the clip, or all of it, with another sound or silence."""
    length, rate = len(clip.samples), clip.rate
    kind = str(rng.choice([*INTERFERENCE, "silence"], p=[0.27, 0.2, 0.45, 0.08]))
    whole = kind != "silence" and rng.random() < 0.45
    count = length if whole else int(rng.uniform(0.15, 0.6) * length)
    start = int(rng.integers(length - count + 1))
    samples = clip.samples.copy()
    if kind == "silence":
        samples[start : start + count] = 0
    else:
        sound = Clip(INTERFERENCE[kind](rng, count, rate).astype(np.float32), rate, [])
        if rng.random() < 0.4:
            sound = change_device(rng, sound)
        elif rng.random() < 0.7:
            sound = sound.changed(
                sound.samples + log_uniform(rng, 1e-5, 0.1) * rng.normal(size=count)
            )
        if kind != "tone" and rng.random() < 0.15:  # As if recorded at half the sample rate.
            halved = soxr.resample(sound.samples, 2, 1)
            sound = sound.changed(np.resize(soxr.resample(halved, 1, 2), count))
        drowned = not whole and rng.random() < 0.4
        gain = log_uniform(rng, 6 if drowned else 0.5, 100) * (clip.loudness or 1)
        stretch = samples[start : start + count]
        stretch[:] = gain * sounds.unit_power(sound.samples) + drowned * stretch
    marks = interference_marks(kind, start / rate, (start + count) / rate)
    return clip.changed(samples, [*marks, Mark("poor", 1)] if whole else marks)


def _filtered(samples: Floats, response: Floats) -> Floats:
    # With a normalisation, NumPy stays in float32.
    spectrum = np.fft.rfft(samples, norm="ortho") * response.astype(np.float32)
    return np.fft.irfft(spectrum, len(samples), norm="ortho")
